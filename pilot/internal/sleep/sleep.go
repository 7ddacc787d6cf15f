// Package sleep waits for as long as a context lets it.
package sleep

import (
	"context"
	"time"
)

// For reports whether ctx has outlived the pause.
func For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

var started = time.Now()

// NextTick returns the time until a period's next multiple. Periodic jobs that go by it wake an idle process once, and not once each.
func NextTick(period time.Duration) time.Duration {
	return period - (time.Since(started)%period+period)%period // A test's clock may be before the start.
}
