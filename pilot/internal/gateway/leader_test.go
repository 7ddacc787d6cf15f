package gateway

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestRecountsAreSpacedAndMissNoRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[*unit]()), recounts: map[model.ObjectID]time.Time{}}
		began, written := time.Now(), make(chan []int)
		go func() {
			var seconds []int
			for u, ended := l.queue.Get(); !ended; u, ended = l.queue.Get() {
				seconds = append(seconds, int(time.Since(began).Seconds()))
				l.queue.Done(u)
			}
			written <- seconds
		}()
		parent := &unit{}
		for _, second := range []time.Duration{0, 1, 2, 4, 6, 60, 61, 63} {
			time.Sleep(time.Until(began.Add(second * time.Second)))
			l.recount(parent, 2500)
			if second == 61 {
				l.queue.AddAfter(parent, time.Second) // A retry.
			}
		}
		time.Sleep(time.Minute)
		l.queue.ShutDown()
		if got, want := <-written, []int{0, 5, 10, 60, 62, 65}; !slices.Equal(got, want) {
			t.Errorf("it is written at the seconds %v, want %v", got, want)
		}
	})
}
