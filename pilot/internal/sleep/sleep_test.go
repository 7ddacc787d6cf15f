package sleep

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPeriodicJobsWakeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(NextTick(3 * time.Second))
		if got := NextTick(3 * time.Second); got != 3*time.Second {
			t.Errorf("at a tick, the next is in %s", got)
		}
		time.Sleep(2200 * time.Millisecond)
		if often, seldom := NextTick(time.Second), NextTick(3*time.Second); often != 800*time.Millisecond || seldom != often {
			t.Errorf("the next ticks are in %s and %s, want both in 800ms", often, seldom)
		}
	})
}
