package register

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"
)

var errSuperseded = errors.New("another registration with the same id holds the key")

// claim is a key, and the lease that holds it. Its methods are called one at a
// time, except for watch, which reads only what never changes.
type claim struct {
	client     *clientv3.Client
	renewer    *renewer
	key, value string
	ttlSeconds int64
	// interval is the time between renewals.
	interval time.Duration

	lease clientv3.LeaseID
	// granted has every lease so far, since a restore can bring an old one back.
	granted map[clientv3.LeaseID]bool
	// written is false until the first write, the only one that displaces another holder.
	written bool
}

func newClaim(client *clientv3.Client, config Config) (*claim, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	value, err := config.value()
	if err != nil {
		return nil, err
	}
	ttl := cmp.Or(config.TTL, DefaultTTL)
	return &claim{
		client:     client,
		renewer:    useRenewer(client),
		key:        config.key(),
		value:      value,
		ttlSeconds: int64(math.Ceil(ttl.Seconds())),
		interval:   min(ttl/3, longestInterval),
		granted:    map[clientv3.LeaseID]bool{},
	}, nil
}

// assert makes sure of a live lease, and then that the key is under it. It takes
// nothing from the last round on trust, so every kind of loss has the same cure.
func (c *claim) assert(ctx context.Context) error {
	for _, step := range []func(context.Context) error{c.renew, c.write} {
		// The timeout leaves time to try another member before the lease ends.
		ctx, cancel := context.WithTimeout(ctx, max(c.interval/2, shortestStep))
		err := step(clientv3.WithRequireLeader(ctx))
		cancel()
		if err != nil {
			if c.redial() {
				return fmt.Errorf("etcd is unreachable at %q: %w", c.client.Endpoints(), err)
			}
			return err
		}
	}
	return nil
}

func (c *claim) renew(ctx context.Context) error {
	if c.lease != clientv3.NoLease {
		err := c.renewer.renew(ctx, c.lease)
		if err == nil {
			return nil
		}
		if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return fmt.Errorf("renew the lease: %w", err)
		}
	}
	grant, err := c.client.Grant(ctx, c.ttlSeconds)
	if err != nil {
		return fmt.Errorf("get a lease: %w", err)
	}
	c.lease, c.granted[grant.ID] = grant.ID, true
	return nil
}

func (c *claim) write(ctx context.Context) error {
	current, err := c.client.Get(ctx, c.key)
	if err != nil {
		return fmt.Errorf("read the key: %w", err)
	}
	var revision int64
	if len(current.Kvs) > 0 {
		kv := current.Kvs[0]
		holder := clientv3.LeaseID(kv.Lease)
		if holder == c.lease && string(kv.Value) == c.value {
			c.written = true
			return nil
		}
		if c.written && holder != clientv3.NoLease && !c.granted[holder] {
			return errSuperseded
		}
		revision = kv.ModRevision
	}
	result, err := c.client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(c.key), "=", revision)).
		Then(clientv3.OpPut(c.key, c.value, clientv3.WithLease(c.lease))).
		Commit()
	if err != nil {
		return fmt.Errorf("write the key: %w", err)
	}
	if !result.Succeeded {
		return errors.New("write the key: another writer changed it meanwhile")
	}
	c.written = true
	return nil
}

// redial reports whether the client has failed to connect, and if so has it try
// again now. Left alone, gRPC waits up to two minutes after a long outage.
func (c *claim) redial() bool {
	conn := c.client.ActiveConnection()
	if conn == nil || conn.GetState() != connectivity.TransientFailure {
		return false
	}
	conn.ResetConnectBackoff()
	return true
}

// watch signals when the key may have been deleted. It only hastens the next
// assert, so it does no harm that a watch misses events after a restore.
func (c *claim) watch(ctx context.Context, touched chan<- struct{}) {
	for ctx.Err() == nil {
		for response := range c.client.Watch(ctx, c.key, clientv3.WithFilterPut()) {
			if len(response.Events) == 0 {
				continue
			}
			select {
			case touched <- struct{}{}:
			default:
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(c.interval):
		}
	}
}

// release revokes the lease and never deletes by name: that spares a key which
// a successor has taken over, and voids a write that is still on its way.
func (c *claim) release() (err error) {
	if c.lease == clientv3.NoLease {
		return nil
	}
	if c.client.Ctx().Err() != nil {
		return errClientClosed
	}
	// Each attempt goes to the next member, in case one of them hangs.
	for range 3 {
		c.redial()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		_, err = c.client.Revoke(ctx, c.lease)
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) {
			cancel()
			return nil
		}
		<-ctx.Done() // a client that fails fast needs the time to reconnect
		cancel()
	}
	return err
}
