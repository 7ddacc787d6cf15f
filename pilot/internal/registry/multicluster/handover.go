package multicluster

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

const (
	// catchUpTime is how long a candidate's watches get to reach the active connection's.
	catchUpTime = time.Second
	catchUpPoll = 10 * time.Millisecond
)

// handover keeps a rotation from taking clients back in time. Two connections run
// at their own pace, so the active one falls silent until the candidate has caught up.
type handover struct {
	candidate *connection
	began     time.Time
	published kubeclient.Progress
	// relisted means that the candidate connected after the silence began, so its listings are new enough.
	relisted bool
}

// mayPromote moves the handover on, and reports whether the candidate can take over now.
func (r *remote) mayPromote(now time.Time) bool {
	if h := r.handover; h != nil && (h.candidate != r.candidate || h.candidate.client.Health().Err != nil) {
		r.handover = nil
		r.active.gate.open()
	}
	switch {
	case r.candidate == nil || !r.candidate.working():
		return false
	case r.active == nil || r.expired:
		return true
	case r.handover == nil:
		r.active.gate.hold()
		r.handover = &handover{candidate: r.candidate, began: now, published: r.active.client.Progress()}
	}
	h := r.handover
	if h.relisted || r.candidate.reached(h.published) {
		return true
	}
	if now.Sub(h.began) >= catchUpTime {
		// A quiet kind gives no event to catch up by, and a rebuilt cluster has versions of its own.
		if fresh, err := r.connect(r.wanted); err == nil {
			r.candidate.close()
			r.candidate, h.candidate, h.relisted = fresh, fresh, true
		}
	}
	time.AfterFunc(catchUpPoll, r.wake)
	return false
}
