package lab

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// behaviour is how a backend treats calls. The zero value answers at once.
type behaviour struct {
	calls atomic.Int64

	mu       sync.Mutex
	delay    time.Duration
	gate     chan struct{}
	code     codes.Code
	failures int
}

// Calls returns how many calls have arrived, whether or not they were answered.
func (b *behaviour) Calls() int { return int(b.calls.Load()) }

// Delay makes every later call take this long.
func (b *behaviour) Delay(delay time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.delay = delay
}

// Fail ends every later call with code. OK makes the backend well again.
func (b *behaviour) Fail(code codes.Code) { b.FailNext(math.MaxInt, code) }

// FailNext ends the next n calls with code.
func (b *behaviour) FailNext(n int, code codes.Code) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures, b.code = n, code
}

// Block keeps later calls waiting until release is called or their client gives up.
func (b *behaviour) Block() (release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	gate := make(chan struct{})
	b.gate = gate
	return sync.OnceFunc(func() { close(gate) })
}

func (b *behaviour) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, answer grpc.UnaryHandler) (any, error) {
	b.mu.Lock()
	delay, gate, code := b.delay, b.gate, codes.OK
	if b.failures > 0 {
		b.failures--
		code = b.code
	}
	b.mu.Unlock()
	b.calls.Add(1)

	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	if code != codes.OK {
		return nil, status.Error(code, "the backend was told to fail")
	}
	return answer(ctx, request)
}
