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
	name string
	// host is the host whose endpoints go into the resource, or nil.
	host        *host
	resource    *ads.Resource
	subscribers indexedSet[subscription]
	// inHost is its place among the host's entries.
	inHost int32
	typ    xds.Type
	// reported means that the resource has findings.
	reported bool
}

func (entry *cacheEntry) Key() resolve.ResourceSpec { return entry.spec }

// attach moves a subscription to the entry of spec, which may be nil.
func (e *Engine) attach(sub *subscription, spec resolve.ResourceSpec) {
	old := sub.entry
	if old != nil && old.spec == spec || old == nil && spec == nil {
		return
	}
	if spec == nil {
		e.detach(sub)
		return
	}
	r := sub.resolution
	entry := r.entry
	if entry == nil || len(entry.subscribers) == 0 || entry.spec != spec {
		entry = e.entries.Get(spec)
	}
	isNew := entry == nil
	if isNew { // It comes before the old one goes, so that what they share stays indexed.
		entry = e.newEntry(r.typ, r.name, spec)
	}
	if old != nil {
		e.detach(sub)
	}
	if !isNew && old != nil && entry.host != nil {
		// The old entry may have been newer than a paused one, and no stream may go back in time.
		e.push(entry.host)
	}
	r.entry, sub.entry, sub.inEntry = entry, entry, entry.subscribers.add(sub)
}

func (e *Engine) detach(sub *subscription) {
	entry := sub.entry
	e.former.remember(entry)
	entry.subscribers.remove(sub.inEntry).inEntry = sub.inEntry
	sub.entry = nil
	if len(entry.subscribers) > 0 {
		return
	}
	e.entries.Delete(entry.spec)
	e.leading.remove(entry)
	e.metrics.entries.Dec()
	e.report(entry, nil)
	if entry.host != nil {
		entry.host.entries.remove(entry.inHost).inHost = entry.inHost
		e.releaseHost(entry.host)
	}
	*entry = cacheEntry{} // A resolution may still point to it.
}

func (e *Engine) newEntry(typ xds.Type, name string, spec resolve.ResourceSpec) *cacheEntry {
	entry := &cacheEntry{spec: spec, typ: typ, name: name}
	if service, ok := spec.Reads(); ok {
		entry.host = e.host(service.Host)
		entry.inHost = entry.host.entries.add(entry)
	}
	e.entries.Put(entry)
	e.leading.add(entry)
	e.metrics.entries.Inc()
	e.rebuild(entry)
	return entry
}
