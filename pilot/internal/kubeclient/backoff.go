package kubeclient

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 3 * time.Second
)

// backoff spaces retries. The zero value starts with the shortest pause.
type backoff struct {
	limit time.Duration
}

// wait pauses for longer each time, and reports whether ctx is still live.
func (b *backoff) wait(ctx context.Context) bool {
	b.limit = min(max(2*b.limit, firstBackoff), maxBackoff)
	return sleep(ctx, b.limit/2+rand.N(b.limit/2))
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
