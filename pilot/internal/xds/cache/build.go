package cache

import (
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// built is a spec's resource as of some shards, or why there is none.
type built struct {
	spec     resolve.ResourceSpec
	shards   model.EndpointShards
	resource *ads.Resource
	findings []model.Finding
	err      error
}

// build needs no lock. It may use scratch, which it returns.
func build(scratch []byte, typ xds.Type, name string, spec resolve.ResourceSpec, shards model.EndpointShards) (b built, _ []byte) {
	b = built{spec: spec, shards: shards}
	defer func() {
		if fault := recover(); fault != nil {
			b.err = fmt.Errorf("panic: %v", fault)
		}
	}()
	scratch, b.findings, b.err = gen.Build(scratch[:0], spec, shards)
	if b.err == nil {
		cluster, isCluster := spec.(resolve.Cluster)
		b.resource = ads.NewResource(typ, name, scratch)
		b.resource.Warms = isCluster && !cluster.Proxyless
	}
	return b, scratch
}

// rebuild brings an entry's resource up to date with the mutex held, and reports whether it changed.
func (e *Engine) rebuild(c *cacheEntry) bool {
	shards := e.shardsOf(c.spec)
	if b := e.prepared.built; b.spec == c.spec && slices.Equal(b.shards, shards) {
		return e.install(c, b)
	}
	var b built
	b, e.scratch = build(e.scratch, c.typ, c.name, c.spec, shards)
	return e.install(c, b)
}

// install gives an entry a resource, and reports whether that is another. On an
// error the last good one stays, so that one resource cannot harm the rest.
func (e *Engine) install(c *cacheEntry, b built) bool {
	e.metrics.builds[c.typ].Inc()
	if b.err != nil {
		e.metrics.internalErrors.Inc()
		e.options.Log.Error("cannot build a resource", "type", c.typ, "name", c.name, "error", b.err)
		return false
	}
	e.report(c, b.findings)
	if b.resource.Equal(c.resource) {
		return false
	}
	c.resource = b.resource
	return true
}

func (e *Engine) report(c *cacheEntry, findings []model.Finding) {
	if c.reported || len(findings) > 0 {
		c.reported = len(findings) > 0
		e.options.Findings.Set(fmt.Sprintf("entry/%p", c), findings...)
	}
}
