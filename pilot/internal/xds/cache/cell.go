package cache

import (
	"fmt"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// cell is one variant's bytes and subscribers. It lives while someone subscribes.
// The engine's mutex guards it.
type cell struct {
	variant resolve.Variant
	typ     xds.Type
	name    string
	// source is the host whose endpoints go into the resource, or nil.
	source      *host
	resource    *ads.Resource
	subscribers roster[subscription]
	// reported means that the resource has findings.
	reported bool
}

// attach moves a subscription to the cell of variant, which may be nil.
func (e *Engine) attach(sub *subscription, variant resolve.Variant) {
	old := sub.cell
	if old != nil && old.variant == variant || old == nil && variant == nil {
		return
	}
	if old != nil {
		e.detach(sub)
	}
	if variant == nil {
		return
	}
	m := sub.meaning
	c := m.cell
	if c == nil || len(c.subscribers) == 0 || c.variant != variant {
		c = e.cells[variant]
	}
	if c == nil {
		c = e.newCell(m.typ, m.name, variant)
	} else if old != nil && c.source != nil {
		// The old cell may have been newer than a paused one, and no stream may go back in time.
		e.push(c.source)
	}
	m.cell, sub.cell, sub.inCell = c, c, c.subscribers.add(sub)
}

func (e *Engine) detach(sub *subscription) {
	c := sub.cell
	e.former.remember(c)
	c.subscribers.remove(sub.inCell).inCell = sub.inCell
	if sub.cell = nil; len(c.subscribers) > 0 {
		return
	}
	delete(e.cells, c.variant)
	e.metrics.cells.Dec()
	e.report(c, nil)
	if c.source != nil {
		delete(c.source.cells, c)
		e.releaseHost(c.source)
	}
	*c = cell{} // A meaning may still point to it.
}

func (e *Engine) newCell(typ xds.Type, name string, variant resolve.Variant) *cell {
	c := &cell{variant: variant, typ: typ, name: name}
	if service, ok := variant.Reads(); ok {
		c.source = e.host(service.Host)
		insert(&c.source.cells, c)
	}
	e.cells[variant] = c
	e.metrics.cells.Inc()
	e.build(c)
	return c
}

// build encodes a cell's resource, and reports whether it changed. On an error
// the last good one stays, so that one resource cannot harm the rest.
func (e *Engine) build(c *cell) bool {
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

func (e *Engine) encode(c *cell) (resource *ads.Resource, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v", fault)
		}
	}()
	var shards model.EndpointShards
	if service, ok := c.variant.Reads(); ok {
		shards = c.source.shards[service.Namespace]
	}
	encoded, findings, err := gen.Build(e.scratch[:0], c.variant, shards)
	if err != nil {
		return nil, err
	}
	e.report(c, findings)
	e.scratch, resource = encoded, ads.NewResource(c.typ, c.name, encoded)
	cluster, isCluster := c.variant.(resolve.Cluster)
	resource.Warms = isCluster && !cluster.Proxyless
	return resource, nil
}

func (e *Engine) report(c *cell, findings []model.Finding) {
	if c.reported || len(findings) > 0 {
		c.reported = len(findings) > 0
		e.options.Findings.Set(fmt.Sprintf("cell/%p", c), findings...)
	}
}
