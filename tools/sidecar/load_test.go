//go:build interop

package sidecar

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// load repeats calls in the background, for ten minutes at most. One that the application does not answer fails the test.
type load struct {
	t    *testing.T
	made map[string]*atomic.Int64
	stop func()
}

// startLoad waits until each of the named calls is answered, and then repeats them side by side.
func startLoad(t *testing.T, calls map[string]call) *load {
	t.Helper()
	for _, c := range calls {
		expect(t, c, answered)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	var callers sync.WaitGroup
	l := &load{t: t, made: map[string]*atomic.Int64{}, stop: func() { cancel(); callers.Wait() }}
	t.Cleanup(l.stop)
	for name, c := range calls {
		made := &atomic.Int64{}
		l.made[name] = made
		callers.Go(func() {
			for failed := false; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if got := c(); !got.ok() && !failed {
					failed = true // One cause should not flood the report.
					t.Errorf("%s: call %d failed at %s: %s", name, made.Load()+1, time.Now().Format(time.StampMilli), got)
				}
				made.Add(1)
			}
		})
	}
	return l
}

// await waits until each call has been made n more times, to hold a state under load without sleeping.
func (l *load) await(n int64) {
	l.t.Helper()
	want := map[string]int64{}
	for name, made := range l.made {
		want[name] = made.Load() + n
	}
	lab.Eventually(l.t, func() error {
		for name, made := range l.made {
			if made.Load() < want[name] {
				return fmt.Errorf("%s was called %d times, want %d", name, made.Load(), want[name])
			}
		}
		return nil
	})
}
