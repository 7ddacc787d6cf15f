package cache

import (
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// cacheEntry is one spec's bytes and subscribers. It lives while someone subscribes.
// The engine's mutex guards it.
type cacheEntry struct {
	spec resolve.ResourceSpec
	typ  xds.Type
	name string
	// source is the host whose endpoints go into the resource, or nil.
	source      *host
	resource    *ads.Resource
	subscribers indexedSet[subscription]
	// reported means that the resource has findings.
	reported bool
}

// attach moves a subscription to the entry of spec, which may be nil.
func (e *Engine) attach(sub *subscription, spec resolve.ResourceSpec) {
	old := sub.entry
	if old != nil && old.spec == spec || old == nil && spec == nil {
		return
	}
	if old != nil {
		e.detach(sub)
	}
	if spec == nil {
		return
	}
	m := sub.resolution
	c := m.entry
	if c == nil || len(c.subscribers) == 0 || c.spec != spec {
		c = e.entries[spec]
	}
	if c == nil {
		c = e.newEntry(m.typ, m.name, spec)
	} else if old != nil && c.source != nil {
		// The old entry may have been newer than a paused one, and no stream may go back in time.
		e.push(c.source)
	}
	m.entry, sub.entry, sub.inEntry = c, c, c.subscribers.add(sub)
}

func (e *Engine) detach(sub *subscription) {
	c := sub.entry
	e.former.remember(c)
	c.subscribers.remove(sub.inEntry).inEntry = sub.inEntry
	sub.entry = nil
	if len(c.subscribers) > 0 {
		return
	}
	delete(e.entries, c.spec)
	e.metrics.entries.Dec()
	e.report(c, nil)
	if c.source != nil {
		delete(c.source.entries, c)
		e.releaseHost(c.source)
	}
	*c = cacheEntry{} // A resolution may still point to it.
}

func (e *Engine) newEntry(typ xds.Type, name string, spec resolve.ResourceSpec) *cacheEntry {
	c := &cacheEntry{spec: spec, typ: typ, name: name}
	if service, ok := spec.Reads(); ok {
		c.source = e.host(service.Host)
		insert(&c.source.entries, c)
	}
	e.entries[spec] = c
	e.metrics.entries.Inc()
	e.rebuild(c)
	return c
}
