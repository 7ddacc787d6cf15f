// Package probe has health checks, and the means to serve, share and repeat them.
//
// [HTTP], [TCP], [GRPC], [Exec] and [Etcd] make a [Check]. A [Set] serves named
// checks as Kubernetes's API server does, and a [Schedule] repeats one as the
// kubelet does.
package probe

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Check returns nil if what it checks is healthy, and otherwise the cause. It
// should return when its context ends, and be safe for concurrent use.
type Check func(context.Context) error

// grace is how long a check whose time is up may take to name the cause.
const grace = 250 * time.Millisecond

// Within gives check a context that ends after timeout. A check that has not
// returned a moment later fails, and is left to finish by itself.
func Within(timeout time.Duration, check Check) Check {
	late := fmt.Errorf("no result within %s: %w", timeout, context.DeadlineExceeded)
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
		defer cancel()
		result := make(chan error, 1)
		go func() { result <- check(ctx) }()
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
		}
		select {
		case err := <-result:
			if err != nil {
				return err
			}
		case <-time.After(grace):
		}
		return context.Cause(ctx)
	}
}

// Shared bounds the load that callers can put on what check examines. Callers
// that arrive during a run, or less than maxAge after it, get that run's result.
// A run has timeout to finish, and goes on if its callers leave.
func Shared(timeout, maxAge time.Duration, check Check) Check {
	type run struct {
		done    chan struct{}
		err     error
		expires time.Time // zero until done
	}
	var (
		mu     sync.Mutex
		latest *run
	)
	check = Within(timeout, check)
	join := func(ctx context.Context) *run {
		mu.Lock()
		defer mu.Unlock()
		if latest != nil && (latest.expires.IsZero() || time.Now().Before(latest.expires)) {
			return latest
		}
		r := &run{done: make(chan struct{})}
		latest = r
		go func() {
			err := check(context.WithoutCancel(ctx))
			mu.Lock()
			defer mu.Unlock()
			r.err, r.expires = err, time.Now().Add(maxAge)
			close(r.done)
		}()
		return r
	}
	return func(ctx context.Context) error {
		r := join(ctx)
		select {
		case <-r.done:
			return r.err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
