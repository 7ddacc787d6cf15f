package kubeclient

import (
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	firstBackoff = 50 * time.Millisecond
	// firstBusyBackoff and maxBackoff are those of client-go's reflector.
	firstBusyBackoff = 800 * time.Millisecond
	maxBackoff       = 30 * time.Second
	// maxRetryAfter keeps one wrong header from ending a watch for good.
	maxRetryAfter = 5 * time.Minute
)

// backoff adds the API server's wishes to a wait.Backoff. The zero value starts with the shortest pause.
type backoff struct {
	steps wait.Backoff
}

// next returns the pause after a failure, which may be nil. It is longer each time.
func (b *backoff) next(failure error) time.Duration {
	least := firstBackoff
	if statusCode(failure) == http.StatusTooManyRequests {
		least = firstBusyBackoff
	}
	b.steps = wait.Backoff{Duration: max(b.steps.Duration, least), Factor: 2, Jitter: 1, Steps: 1, Cap: maxBackoff}
	return max(b.steps.Step(), retryAfter(failure))
}

// retryAfter returns the pause that the server asked for, or 0.
func retryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*statusError](err); ok {
		return min(status.retryAfter, maxRetryAfter)
	}
	return 0
}
