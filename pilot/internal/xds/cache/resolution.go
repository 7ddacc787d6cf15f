package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// resourceKey is a resource name, and how a client comes to ask for it.
type resourceKey struct {
	name string
	typ  xds.Type
	// named is false if only a wildcard asks.
	named bool
}

type resolutionKey struct {
	resourceKey
	proxyKey model.ProxyKey
}

// resolution is what a name resolves to, for all clients that agree in the attributes
// which the resolver looked at. It never changes: when a dependency does,
// its subscribers move to another. The engine's mutex guards it.
type resolution struct {
	resolutionKey
	// notFor holds namespaces whose clients need a resolution of their own, though they have the same key.
	notFor []string
	// spec is nil if there is no such resource.
	spec resolve.ResourceSpec
	// entry spares subscribers a search for the spec's entry. It may be nil, or have ended.
	entry *cacheEntry
	// edges is in order of key.
	edges       []edge
	subscribers indexedSet[subscription]
	lastGain    *gain
	// composition is nil unless it has parts, or is one.
	composition *composition
	// checkedAt is the epoch in which it was last found current.
	checkedAt uint64
	// wanted is false if the wildcard that asks does not cover the name.
	wanted bool
	// superseded means that a dependency has changed, so it takes no new subscriber.
	superseded bool
	// invalidated means that its subscribers have been put down to be resolved again.
	invalidated bool
}

func (r *resolution) Key() resolutionKey { return r.resolutionKey }

// draft is a resolution that the engine does not know yet, with the config that it read.
type draft struct {
	*resolution
	read resolve.Recorder
	// keptFrom, unless nil, has its other parts.
	newParts []draft
	keptFrom *resolution
}

// newDraft needs no lock.
func newDraft(snapshot resolve.Snapshot, client *model.Proxy, key resourceKey, kept keptParts) draft {
	catalog := snapshot.Record()
	resolver := resolverFor(client, catalog)
	r := &resolution{wanted: key.named || resolver.InWildcard(key.typ, key.name)}
	d := draft{resolution: r, read: catalog, keptFrom: kept.from}
	if kept.from != nil {
		resolver.Client.Recall(kept.from.proxyKey.AttributeMask, kept.from.notFor)
	}
	if r.wanted {
		if key.typ == xds.Route && client.IsManaged() {
			resolver.Parts = d.partsOf(snapshot, kept, client.IsGateway)
		}
		r.spec = resolver.Resolve(key.typ, key.name)
		r.wanted = key.named || r.spec != nil || !resolver.CoversWhatExists(key.typ) || client.OnDemand && isForAnyAddress(key.name)
	}
	mask, ruledOut := resolver.Client.Seen()
	r.resolutionKey, r.notFor = resolutionKey{key, client.ProxyKey(mask)}, ruledOut
	return d
}

func resolverFor(client *model.Proxy, catalog resolve.Catalog) resolve.Resolver {
	return resolve.Resolver{Catalog: catalog, Client: client.Track(), Lowering: gen.LoweringFor(client.Proxyless)}
}

// resolver reads the config in force, and leaves no dependency on it.
func (s *session) resolver() resolve.Resolver { return resolverFor(&s.client, &s.engine.current) }

// resolutionFor returns a resolution under the config in force. The caller must move sub, which may be nil, to it.
func (e *Engine) resolutionFor(s *session, sub *subscription, key resourceKey) *resolution {
	if r := e.findResolution(s, key); r != nil {
		return r
	}
	d := e.prepared.draft
	if e.prepared.session != s || d.resolution == nil || d.resourceKey != key || d.keptFrom != nil && len(d.keptFrom.subscribers) == 0 {
		d = newDraft(e.current, &s.client, key, s.keptParts(sub))
	}
	e.prepared.draft = draft{}
	d.checkedAt = e.epoch
	e.dependOn(d.resolution, d.read)
	e.adoptParts(d)
	e.resolutions.Put(d.resolution)
	e.resolutionsByMask[key.typ][d.proxyKey.AttributeMask]++
	return d.resolution
}

// findResolution returns one that is current and holds for the session's client, or nil.
func (e *Engine) findResolution(s *session, key resourceKey) *resolution {
	for mask, count := range &e.resolutionsByMask[key.typ] {
		if count == 0 {
			continue
		}
		r := e.resolutions.Get(resolutionKey{key, s.proxyKey(model.AttributeMask(mask))})
		if r != nil && !slices.Contains(r.notFor, s.client.Namespace) && e.isCurrent(r) {
			return r
		}
	}
	return nil
}

// fits reports whether what was worked out for some clients holds for the session's.
func (s *session) fits(key model.ProxyKey, notFor []string) bool {
	return key == s.proxyKey(key.AttributeMask) && !slices.Contains(notFor, s.client.Namespace)
}

// isCurrent looks at a resolution's dependencies once in an epoch.
func (e *Engine) isCurrent(r *resolution) bool {
	if !r.superseded && r.checkedAt != e.epoch {
		r.checkedAt = e.epoch
		r.superseded = slices.ContainsFunc(r.edges, e.hasChanged)
		for _, part := range r.parts() {
			r.superseded = r.superseded || !e.isPartCurrent(part)
		}
	}
	return !r.superseded
}

// forgetResolution is called when the last subscriber has left.
func (e *Engine) forgetResolution(r *resolution) {
	if e.resolutions.Get(r.resolutionKey) == r {
		e.resolutions.Delete(r.resolutionKey)
	}
	e.resolutionsByMask[r.typ][r.proxyKey.AttributeMask]--
	e.dropEdges(r)
	e.releaseParts(r)
}
