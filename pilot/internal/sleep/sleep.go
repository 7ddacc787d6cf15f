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
