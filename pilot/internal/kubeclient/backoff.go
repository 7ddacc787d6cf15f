package kubeclient

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	firstBackoff = 50 * time.Millisecond
	// firstBusyBackoff and maxBackoff are those of client-go's reflector.
	firstBusyBackoff = 800 * time.Millisecond
	maxBackoff       = 30 * time.Second
	// maxRetryAfter keeps one wrong header from ending a watch for good.
	maxRetryAfter = 5 * time.Minute
)

// backoff spaces retries. The zero value starts with the shortest pause.
type backoff struct {
	limit time.Duration
}

// next returns the pause after a failure, which may be nil. It is longer each time.
func (b *backoff) next(failure error) time.Duration {
	b.limit = min(max(2*b.limit, firstBackoff), maxBackoff)
	if statusCode(failure) == http.StatusTooManyRequests {
		b.limit = max(b.limit, firstBusyBackoff)
	}
	return max(b.limit+rand.N(b.limit), retryAfter(failure))
}

// retryAfter returns the pause that the server asked for, or 0.
func retryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*statusError](err); ok {
		return min(status.retryAfter, maxRetryAfter)
	}
	return 0
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
