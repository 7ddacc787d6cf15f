package cache

import (
	"fmt"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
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
	if sub.entry = nil; len(c.subscribers) > 0 {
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
	e.build(c)
	return c
}

// build encodes an entry's resource, and reports whether it changed. On an error
// the last good one stays, so that one resource cannot harm the rest.
func (e *Engine) build(c *cacheEntry) bool {
	e.metrics.builds[c.typ].Inc()
	resource, err := e.encode(c)
	if err != nil {
		e.metrics.internalErrors.Inc()
		e.options.Log.Error("cannot build a resource", "type", c.typ, "name", c.name, "error", err)
		return false
	}
	if resource.Equal(c.resource) {
		return false
	}
	c.resource = resource
	return true
}

func (e *Engine) encode(c *cacheEntry) (resource *ads.Resource, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v", fault)
		}
	}()
	var shards model.EndpointShards
	if service, ok := c.spec.Reads(); ok {
		shards = c.source.shards[service.Namespace]
	}
	encoded, findings, err := gen.Build(e.scratch[:0], c.spec, shards)
	if err != nil {
		return nil, err
	}
	e.report(c, findings)
	e.scratch, resource = encoded, ads.NewResource(c.typ, c.name, encoded)
	cluster, isCluster := c.spec.(resolve.Cluster)
	resource.Warms = isCluster && !cluster.Proxyless
	return resource, nil
}

func (e *Engine) report(c *cacheEntry, findings []model.Finding) {
	if c.reported || len(findings) > 0 {
		c.reported = len(findings) > 0
		e.options.Findings.Set(fmt.Sprintf("entry/%p", c), findings...)
	}
}

// deliver hands out a resource that has been rebuilt, and returns the number of streams that it may go to.
func (c *cacheEntry) deliver(changed time.Time) (streams int) {
	for _, sub := range c.subscribers {
		switch s := sub.session; {
		case s.leads != nil:
			s.leads.put(sub)
			s.leads.publish(c.typ, changed)
			streams += len(s.leads.followers)
		case !s.withholds(sub, c.spec, true):
			s.stream.Put(c.typ, c.name, c.resource, changed)
			streams++
		}
	}
	return streams
}
