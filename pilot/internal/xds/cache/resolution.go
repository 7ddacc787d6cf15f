package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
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
	proxies model.ProxyKey
}

// resolution is what a name resolves to, for all clients that agree in the attributes
// which the resolution looked at. It never changes: when a config that it read
// does, its subscribers move to another. The engine's mutex guards it.
type resolution struct {
	resolutionKey
	// notFor holds namespaces whose clients need a resolution of their own, though they are like the askers.
	notFor []string
	// wanted is false if the wildcard that asks does not cover the name.
	wanted bool
	// spec is nil if there is no such resource.
	spec resolve.ResourceSpec
	// entry spares subscribers a search for the spec's entry. It may be nil, or have ended.
	entry        *cacheEntry
	dependencies []dependency
	subscribers  indexedSet[subscription]
	// checkedAt is the epoch in which it was last found current.
	checkedAt uint64
	// superseded means that a config it read has changed, and announced that its subscribers are due to be asked again.
	superseded, invalidated bool
}

// dependency is a resolution's place among a host's dependents.
type dependency struct {
	resolution *resolution
	host       *host
	revision   uint64
	index      int32
}

// resolutionFor returns a resolution under the configs in force. The caller must subscribe to it.
func (e *Engine) resolutionFor(s *session, q resourceKey) *resolution {
	for mask, count := range &e.resolutionsByMask[q.typ] {
		if count == 0 {
			continue
		}
		m := e.resolutions[resolutionKey{q, s.proxyKey(model.AttributeMask(mask))}]
		if m != nil && !slices.Contains(m.notFor, s.client.Namespace) && e.isCurrent(m) {
			return m
		}
	}
	m := &resolution{checkedAt: e.epoch}
	e.resolveCount++
	e.dependencies = e.dependencies[:0]
	resolver := s.resolver(trackingCatalog{e})
	if m.wanted = q.named || resolver.InWildcard(q.typ, q.name); m.wanted {
		m.spec = resolver.Resolve(q.typ, q.name)
	}
	if resolver.Client.SawNamespace() && e.rules.HasScopes() {
		resolver.Catalog.HostConfig(resolve.ScopeHost(s.client.Namespace))
	}
	mask, ruledOut := resolver.Client.Seen()
	m.resolutionKey, m.notFor = resolutionKey{q, s.proxyKey(mask)}, ruledOut
	m.dependencies = make([]dependency, len(e.dependencies))
	for i, h := range e.dependencies {
		m.dependencies[i] = dependency{resolution: m, host: h, revision: h.revision, index: h.dependents.add(&m.dependencies[i])}
	}
	e.resolutions[m.resolutionKey] = m
	e.resolutionsByMask[q.typ][m.proxies.AttributeMask]++
	return m
}

// isCurrent looks at a resolution's hosts once in an epoch.
func (e *Engine) isCurrent(m *resolution) bool {
	if !m.superseded && m.checkedAt != e.epoch {
		m.checkedAt = e.epoch
		m.superseded = slices.ContainsFunc(m.dependencies, func(r dependency) bool {
			e.updateConfig(r.host)
			return r.host.revision != r.revision
		})
	}
	return !m.superseded
}

// forgetResolution follows the last subscriber's leaving.
func (e *Engine) forgetResolution(m *resolution) {
	if e.resolutions[m.resolutionKey] == m {
		delete(e.resolutions, m.resolutionKey)
	}
	e.resolutionsByMask[m.typ][m.proxies.AttributeMask]--
	for _, r := range m.dependencies {
		r.host.dependents.remove(r.index).index = r.index
		e.releaseHost(r.host)
	}
}

// trackingCatalog is a resolve.Catalog that notes the hosts which the current resolution reads.
type trackingCatalog struct {
	engine *Engine
}

func (c trackingCatalog) HostConfig(name string) resolve.HostConfig {
	e := c.engine
	h := e.host(name)
	if h.readIn != e.resolveCount {
		h.readIn, e.dependencies = e.resolveCount, append(e.dependencies, h)
		e.updateConfig(h)
	}
	return h.config
}

func (e *Engine) snapshot() resolve.Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return resolve.Snapshot{Index: e.rules, Services: e.services}
}

// currentCatalog is a resolve.Catalog that notes no dependency. It needs the engine's mutex.
type currentCatalog struct {
	engine *Engine
}

func (c currentCatalog) HostConfig(name string) resolve.HostConfig {
	h := c.engine.hosts[name]
	if h == nil {
		return c.engine.rules.HostConfig(name, nil)
	}
	c.engine.updateConfig(h)
	return h.config
}
