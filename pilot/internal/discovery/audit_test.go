package discovery

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAuditsTakeABoundedShareAndMissNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		var runs, version, seen atomic.Int64
		job := func() {
			runs.Add(1)
			seen.Store(version.Load())
			time.Sleep(100 * time.Millisecond)
		}
		for range 6000 { // A minute, on the bubble's clock.
			version.Add(1)
			p.request(job)
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Hour)
		if runs.Load() != 7 || seen.Load() != version.Load() {
			t.Errorf("%d runs, the last of which saw version %d of %d; want 7, one every 10.1 s", runs.Load(), seen.Load(), version.Load())
		}
	})
}
