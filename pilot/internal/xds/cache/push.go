package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Pacing. A host's first change is pushed at once. The next waits for about as
// long as the last push kept the server busy, so a service in constant churn
// takes a bounded share of it, and a small service never waits noticeably.
const (
	pausePerSubscriber = 30 * time.Microsecond
	pausePerByte       = 5 * time.Nanosecond
	maxPause           = 500 * time.Millisecond
)

// pushOrder has clusters first, so that a client knows an endpoint's identity before it connects.
var pushOrder = [...]xds.Type{xds.Cluster, xds.Endpoint}

// pushPaced pushes a stale host's endpoints now or, if it is paused, when the pause ends.
func (e *Engine) pushPaced(h *host) {
	switch wait := time.Until(h.pauseUntil); {
	case h.pushDue || h.staleSince.IsZero():
	case wait <= 0 && (len(h.entries) == 0 || !h.isLarge()):
		e.push(h)
	default:
		h.pushDue = true
		time.AfterFunc(wait, func() { e.locked(func() { e.pushLater(h) }) })
	}
}

func (e *Engine) pushLater(h *host) {
	if h.isLarge() {
		e.pushAside(h)
	} else {
		e.push(h)
	}
	h.pushDue = false
	e.pushPaced(h)
}

// push rebuilds a stale host's entries, and hands those that changed to their subscribers.
func (e *Engine) push(h *host) {
	changed, start := h.staleSince, time.Now()
	if changed.IsZero() {
		return
	}
	h.staleSince = time.Time{}
	h.pushes++
	var pause time.Duration
	for _, typ := range pushOrder {
		for _, entry := range h.entries {
			if entry.typ == typ && e.rebuild(entry) {
				pause += entry.deliver(changed)
			}
		}
	}
	h.pauseAfter(start, pause)
}

// pushAside is push with the mutex free while the resources are built. The host stays stale
// until they are handed out, so that whoever cannot wait for them pushes newer ones in their place.
func (e *Engine) pushAside(h *host) {
	if h.staleSince.IsZero() {
		return
	}
	type job struct {
		entry *cacheEntry
		name  string
		typ   xds.Type
		built
	}
	var jobs []job
	for _, typ := range pushOrder {
		for _, entry := range h.entries {
			if entry.typ == typ {
				jobs = append(jobs, job{entry, entry.name, typ, built{spec: entry.spec, shards: e.shardsOf(entry.spec)}})
			}
		}
	}
	start, pushes, changes := time.Now(), h.pushes, h.changes
	e.unlocked(func() {
		var scratch []byte
		for i, j := range jobs {
			jobs[i].built, scratch = build(scratch, j.typ, j.name, j.spec, j.shards)
		}
	})
	if h.pushes != pushes {
		return
	}
	var pause time.Duration
	for _, j := range jobs {
		if j.entry.spec == j.spec && e.install(j.entry, j.built) { // It may have ended.
			pause += j.entry.deliver(h.staleSince)
		}
	}
	h.staleSince = start
	if h.changes == changes {
		h.staleSince = time.Time{}
	}
	h.pauseAfter(start, pause)
}

func (h *host) pauseAfter(start time.Time, pause time.Duration) {
	if pause > 0 {
		h.pauseUntil = time.Now().Add(min(pause+time.Since(start), maxPause))
	}
}

// deliver hands out a resource that has been rebuilt, and returns about how long the sending will take.
func (entry *cacheEntry) deliver(changed time.Time) time.Duration {
	streams := 0
	for _, sub := range entry.subscribers {
		switch s := sub.session; {
		case s.leads != nil:
			s.leads.put(sub)
			s.leads.publish(entry.typ, changed)
			streams += len(s.leads.followers)
		case !s.applyWithholding(sub, entry.spec, true):
			s.stream.Put(entry.typ, entry.name, entry.resource, changed)
			streams++
		}
	}
	return time.Duration(streams) * (pausePerSubscriber + time.Duration(entry.resource.Size())*pausePerByte)
}
