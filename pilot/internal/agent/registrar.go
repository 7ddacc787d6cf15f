package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
	"github.com/pilotd/pilotd/pkg/probe"
	"github.com/pilotd/pilotd/pkg/register"
)

// registrar keeps the workload in etcd for as long as its probe passes, and pilotd does not refuse it.
type registrar struct {
	etcd      clientv3.Config
	endpoints []register.Config
	check     probe.Check
	schedule  probe.Schedule
	log       *slog.Logger
	// certificates is nil if the workload gets none.
	certificates *certRotator

	held []*register.Registration
}

func newRegistrar(options Registration, workload Workload, log *slog.Logger) (_ *registrar, err error) {
	r := &registrar{schedule: options.Probe.Schedule, log: log}
	if r.endpoints, err = options.endpoints(workload); err != nil {
		return nil, err
	}
	if r.check, err = options.Probe.check(r.endpoints); err != nil {
		return nil, err
	}
	if r.etcd, err = options.Etcd.Config(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *registrar) run(ctx context.Context) error {
	// The end of ctx cuts a wait for etcd short, but a connected client must outlive it to deregister.
	clientCtx, closeClient := context.WithCancel(context.Background())
	defer closeClient()
	connected := context.AfterFunc(ctx, closeClient)
	client := r.connect(clientCtx)
	connected()
	if client == nil {
		return nil
	}
	defer client.Close()
	defer r.leave()

	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var failure error
	r.schedule.Run(ctx, r.checkAfterStanding(ctx), func(verdict error) {
		if verdict != nil {
			r.log.Warn("the workload fails its probe", "err", verdict)
			r.leave()
			return
		}
		r.log.Info("the workload passes its probe")
		failure = r.join(client)
		if failure != nil {
			abort()
		}
	})
	return failure
}

// checkAfterStanding waits for pilotd's first answer, and returns the probe that heeds it.
func (r *registrar) checkAfterStanding(ctx context.Context) probe.Check {
	if r.certificates == nil {
		return r.check
	}
	select {
	case <-r.certificates.settled:
	case <-ctx.Done():
	}
	return func(ctx context.Context) error {
		if err := r.certificates.standing.err(); err != nil {
			return err
		}
		return r.check(ctx)
	}
}

// connect tries until etcd lets the client in. It returns nil if ctx ends first.
func (r *registrar) connect(ctx context.Context) *clientv3.Client {
	for logged := ""; ; {
		client, err := etcdclient.Connect(ctx, r.etcd)
		if err == nil {
			return client
		}
		if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			r.log.Warn("cannot connect to etcd; still trying", "endpoints", r.etcd.Endpoints, "err", err)
		}
		if !sleep.For(ctx, time.Second) {
			return nil
		}
	}
}

func (r *registrar) join(client *clientv3.Client) error {
	for _, endpoint := range r.endpoints {
		endpoint.Logger = r.log
		registration, err := register.Start(client, endpoint)
		if err != nil {
			return err
		}
		r.held = append(r.held, registration)
	}
	return nil
}

// leave closes the registrations together, so that an unreachable etcd costs one wait.
func (r *registrar) leave() {
	var closing sync.WaitGroup
	for _, registration := range r.held {
		closing.Go(func() {
			if err := registration.Close(); err != nil {
				r.log.Warn("cannot deregister", "err", err)
			}
		})
	}
	closing.Wait()
	r.held = nil
}
