package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// tester makes calls to one real xDS server or sidecar: some that its policies allow, and some that they deny.
type tester struct {
	t        lab.T
	name     string
	conn     *grpc.ClientConn
	policies [2]*policy
	tally    *accessTally
	// inForce holds the newest version of each policy that the server has been seen to have.
	inForce [2]atomic.Int64
	// before holds the version that it was seen to have until then.
	before [2]int64
	// steady is set once the server has no excuse for refusing a call that every version allows.
	steady atomic.Bool
	stop   func()
}

type accessTally struct {
	// allowed calls succeeded, and lockedOut ones should have. denied ones rightly failed.
	allowed, lockedOut, denied atomic.Int64
}

// startServer starts an xDS server, and returns its tester.
func (r *round) startServer(name string, replica *lab.Pilot) *tester {
	server := replica.Serve(r.t, guarded, guardedPort)
	return r.startTester(name, server.Addr(), server.Stop)
}

func (r *round) startTester(name, addr string, stopServer func()) *tester {
	c := &tester{t: r.t, name: name, policies: [2]*policy{&r.filePolicy, &r.clusterPolicy}, tally: &r.access}
	var err error
	c.conn, err = grpc.NewClient(addr, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: stepPause, Multiplier: 1, MaxDelay: stepPause}, MinConnectTimeout: callLimit}))
	lab.Must(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	c.stop = func() {
		cancel()
		<-done
		c.conn.Close()
		stopServer()
	}
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(stepPause) {
			if err := c.try(ctx); err != nil && ctx.Err() == nil {
				c.t.Errorf("%s: %v", name, err)
				time.Sleep(time.Second) // One cause should not flood the report.
			}
		}
	}()
	return c
}

const callLimit = 30 * time.Second

// call shows a key to one policy, and to the other the key that always passes.
func (c *tester) call(ctx context.Context, to int, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, err := echo.Call(metadata.AppendToOutgoingContext(ctx, c.policies[to].header, key, c.policies[1-to].header, alwaysKey), c.conn)
	return err
}

func (c *tester) try(ctx context.Context) error {
	for i, p := range c.policies {
		// A server may be any number of versions behind, so only it can tell which is the new one.
		// It may also skip some, so the old one is the last that it was seen to have. Both deny the key of the one before that.
		for _, key := range []string{neverKey, keyOf(c.before[i] - 1)} {
			if c.call(ctx, i, key) == nil {
				return fmt.Errorf("%w: %s was %s, with version %d in force", errOpened, p.header, key, c.inForce[i].Load())
			}
			c.tally.denied.Add(1)
		}
		if newest := p.version.Load(); newest > c.inForce[i].Load() && c.call(ctx, i, keyOf(newest)) == nil {
			c.before[i] = c.inForce[i].Swap(newest)
		}
	}
	steady := c.steady.Load()
	err := c.call(ctx, 0, alwaysKey)
	if err == nil {
		c.tally.allowed.Add(1)
		return nil
	}
	if c.tally.lockedOut.Add(1); steady {
		return fmt.Errorf("%w: %w", errLockedOut, err)
	}
	return nil
}

// converged returns nil once calls that only the newest policies allow have succeeded.
func (c *tester) converged() error {
	for i, p := range c.policies {
		if have, want := c.inForce[i].Load(), p.version.Load(); have != want {
			return fmt.Errorf("%w: %s has version %d of the policy on %s, want %d", errDiverged, c.name, have, p.header, want)
		}
	}
	if err := c.call(c.t.Context(), 0, alwaysKey); err != nil {
		return fmt.Errorf("%w: %s: %w", errLockedOut, c.name, err)
	}
	return nil
}
