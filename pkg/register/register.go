// Package register adds a process to a pilotd service through etcd, and keeps
// it there for as long as the process lives.
//
// The endpoint is a key under /pilotd/v1/endpoints/, held by a lease, with the
// value that etcd's naming/endpoints package writes. It is written again
// whenever it is lost: to an outage, a revoked lease, a deletion or a restore.
package register

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// retryInterval is the longest pause after a failure.
	retryInterval = time.Second
	// shortestStep is the least time that a request gets.
	shortestStep = time.Second
	// longestInterval bounds how long a loss that no watch reports goes unnoticed.
	longestInterval = 10 * time.Second
)

var (
	errPending      = errors.New("etcd has not answered yet")
	errClosed       = errors.New("the registration is closed")
	errClientClosed = errors.New("the etcd client is closed")
)

// Registration is an endpoint that is being kept in etcd. Its methods are safe
// for concurrent use.
type Registration struct {
	claim *claim
	log   *slog.Logger
	close func() error

	mu      sync.Mutex
	err     error
	changed chan struct{} // closed and replaced when err changes
}

// Start registers an endpoint in the background until [Registration.Close].
// It does not wait for etcd, and fails only for bad arguments. Call it once the
// process is ready to serve. The client must stay open until Close returns.
// Registrations that share a client renew their leases on one stream.
func Start(client *clientv3.Client, config Config) (*Registration, error) {
	if client == nil {
		return nil, errors.New("register: the etcd client is nil")
	}
	claim, err := newClaim(client, config)
	if err != nil {
		return nil, fmt.Errorf("register: %w", err)
	}
	r := &Registration{
		claim:   claim,
		log:     cmp.Or(config.Logger, slog.Default()).With("key", claim.key),
		err:     errPending,
		changed: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(client.Ctx())
	touched := make(chan struct{}, 1)
	var running sync.WaitGroup
	running.Go(func() { claim.watch(ctx, touched) })
	running.Go(func() { r.keep(ctx, touched) })
	r.close = sync.OnceValue(func() error {
		cancel()
		running.Wait()
		claim.renewer.leave()
		r.setState(errClosed)
		if err := claim.release(); err != nil {
			return fmt.Errorf("deregister %s: %w; it expires with its lease", claim.key, err)
		}
		r.log.Info("deregistered from etcd")
		return nil
	})
	return r, nil
}

// Key returns the endpoint's key in etcd.
func (r *Registration) Key() string { return r.claim.key }

// Err returns nil if the last check found the endpoint in etcd, and else why it
// did not. Checks come at least three times per TTL.
func (r *Registration) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Wait blocks until the endpoint is in etcd. If ctx ends first it returns an
// error with the last cause, and the registration goes on trying.
func (r *Registration) Wait(ctx context.Context) error {
	for {
		r.mu.Lock()
		err, changed := r.err, r.changed
		r.mu.Unlock()
		if err == nil || errors.Is(err, errClosed) || errors.Is(err, errClientClosed) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%w before %s was registered: %w", ctx.Err(), r.claim.key, err)
		}
	}
}

// Close removes the endpoint at once. If etcd does not confirm that within three
// seconds, Close returns an error and the endpoint expires with its lease.
// Later calls return the same result.
func (r *Registration) Close() error { return r.close() }

func (r *Registration) keep(ctx context.Context, touched <-chan struct{}) {
	for ctx.Err() == nil {
		began, pause := time.Now(), r.claim.interval
		err := r.claim.assert(ctx)
		if ctx.Err() != nil {
			break
		}
		r.report(err)
		if err != nil {
			// The jitter keeps a fleet from returning to a recovered etcd in step.
			pause = min(pause, retryInterval)
			pause -= rand.N(pause / 2)
		}
		select {
		case <-ctx.Done():
		case <-touched:
		case <-time.After(pause - time.Since(began)): // time lost to a hung member comes out of the lease
		}
	}
	if r.claim.client.Ctx().Err() != nil {
		r.setState(errClientClosed)
	}
}

// report records the result of a check, and logs it unless it repeats the last.
func (r *Registration) report(err error) {
	switch last := r.Err(); {
	case err == nil && last != nil:
		r.log.Info("registered in etcd")
	case err != nil && (last == nil || last.Error() != err.Error()):
		r.log.Warn("cannot confirm the registration in etcd; still trying", "err", err)
	}
	r.setState(err)
}

func (r *Registration) setState(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	close(r.changed)
	r.changed = make(chan struct{})
}
