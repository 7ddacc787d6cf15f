package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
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

// host is one hostname. It exists while it has shards, or entries that are built from them.
// The engine's mutex guards it.
type host struct {
	name   string
	shards map[string]model.EndpointShards // by namespace
	// entries are those built from shards.
	entries map[*cacheEntry]struct{}

	// staleSince is when shards first changed after entries were built, or zero.
	staleSince time.Time
	pauseUntil time.Time
	// timer is set while a push waits for pauseUntil.
	timer *time.Timer
}

func (e *Engine) host(name string) *host {
	h := e.hosts[name]
	if h == nil {
		h = &host{name: name}
		e.hosts[name] = h
	}
	return h
}

// releaseHost forgets a host that nothing refers to.
func (e *Engine) releaseHost(h *host) {
	if len(h.shards)+len(h.entries) == 0 && e.hosts[h.name] == h {
		delete(e.hosts, h.name)
	}
}

func (h *host) setShards(namespace string, shards model.EndpointShards) {
	if len(shards) == 0 {
		delete(h.shards, namespace)
		return
	}
	if h.shards == nil {
		h.shards = map[string]model.EndpointShards{}
	}
	h.shards[namespace] = shards
}

// pushPaced pushes a host's endpoints now or, if it is paused, when the pause ends.
func (e *Engine) pushPaced(h *host) {
	if h.timer != nil {
		return
	}
	wait := time.Until(h.pauseUntil)
	if wait <= 0 {
		e.push(h)
		return
	}
	h.timer = time.AfterFunc(wait, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		h.timer = nil
		e.push(h)
	})
}

// push rebuilds a stale host's entries, and hands those that changed to their subscribers.
func (e *Engine) push(h *host) {
	changed := h.staleSince
	if changed.IsZero() {
		return
	}
	h.staleSince = time.Time{}
	start := time.Now()
	var pause time.Duration
	// Clusters go first, so that a client knows an endpoint's identity before it connects.
	for _, typ := range [...]xds.Type{xds.Cluster, xds.Endpoint} {
		for c := range h.entries {
			if c.typ != typ || !e.build(c) {
				continue
			}
			pause += time.Duration(c.deliver(changed)) * (pausePerSubscriber + time.Duration(c.resource.Size())*pausePerByte)
		}
	}
	if pause > 0 {
		h.pauseUntil = time.Now().Add(min(pause+time.Since(start), maxPause))
	}
}

// insert adds to a set that may be nil. Most hosts have no subscriber, and so no maps.
func insert[T comparable](set *map[T]struct{}, value T) {
	if *set == nil {
		*set = map[T]struct{}{}
	}
	(*set)[value] = struct{}{}
}
