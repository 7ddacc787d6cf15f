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
	var fragments []xds.Fragment
	if table, isTable := spec.(resolve.OutboundRoutes); isTable {
		scratch, fragments, b.err = gen.BuildTable(scratch[:0], table)
	} else {
		scratch, b.findings, b.err = gen.Build(scratch[:0], spec, shards)
	}
	if b.err == nil {
		cluster, isCluster := spec.(resolve.Cluster)
		b.resource = ads.NewResource(typ, name, scratch, fragments...)
		b.resource.Warms = isCluster && !cluster.Proxyless && !cluster.Closed
	}
	return b, scratch
}

// rebuild brings an entry's resource up to date with the mutex held, and reports whether it changed.
func (e *Engine) rebuild(entry *cacheEntry) bool {
	shards := e.shardsOf(entry.spec)
	if b := e.prepared.built; b.spec == entry.spec && slices.Equal(b.shards, shards) {
		return e.install(entry, b)
	}
	var b built
	b, e.scratch = build(e.scratch, entry.typ, entry.name, entry.spec, shards)
	return e.install(entry, b)
}

// install gives an entry a resource, and reports whether that is another. On an
// error the last good one stays, so that one resource cannot harm the rest.
func (e *Engine) install(entry *cacheEntry, b built) bool {
	e.metrics.builds[entry.typ].Inc()
	if b.err != nil {
		e.metrics.internalErrors.Inc()
		e.options.Log.Error("cannot build a resource", "type", entry.typ, "name", entry.name, "error", b.err)
		return false
	}
	e.report(entry, b.findings)
	if b.resource.Equal(entry.resource) {
		return false
	}
	entry.resource = b.resource
	return true
}

func (e *Engine) report(entry *cacheEntry, findings []model.Finding) {
	if entry.reported || len(findings) > 0 {
		entry.reported = len(findings) > 0
		e.options.Findings.Set(fmt.Sprintf("entry/%p", entry), findings...)
	}
}
