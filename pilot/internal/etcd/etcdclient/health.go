package etcdclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/pkg/probe"
)

// Health is probe.Etcd for a process that may start before etcd does. It keeps a
// client while checks pass and life lasts; after a failure it reads the credentials again.
func Health(life context.Context, options Options) probe.Check {
	idle := make(chan *clientv3.Client, 1)
	return func(ctx context.Context) (err error) {
		var client *clientv3.Client
		select {
		case client = <-idle:
		default:
			if client, err = signIn(life, ctx, options); err != nil {
				return err
			}
		}
		if err = probe.Etcd(client)(ctx); err == nil {
			select {
			case idle <- client:
				return nil
			default:
			}
		}
		client.Close()
		return err
	}
}

// signIn tells an etcd that is down from one that refuses the user.
func signIn(life, ctx context.Context, options Options) (*clientv3.Client, error) {
	config, err := options.Config()
	if err != nil {
		return nil, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		// Half of the time is kept for finding out why signing in failed.
		config.DialTimeout = time.Until(deadline) / 2
	}
	client, refusal := Connect(life, config)
	if refusal == nil {
		return client, nil
	}
	config.Username, config.Password = "", ""
	anonymous, err := Connect(life, config)
	if err != nil {
		return nil, err
	}
	defer anonymous.Close()
	if err := probe.Etcd(anonymous)(ctx); errors.Is(err, probe.ErrEtcdUnreachable) || errors.Is(err, probe.ErrEtcdNoQuorum) {
		return nil, err
	}
	return nil, fmt.Errorf("signing in to etcd as %s: %w", options.User, refusal)
}
