package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// question is a resource name, and how a client comes to ask for it.
type question struct {
	name string
	typ  xds.Type
	// named is false if only a wildcard asks.
	named bool
}

type meaningKey struct {
	question
	askers model.Likeness
}

// meaning is what a name resolves to, for all clients that agree in the traits
// which the resolution looked at. It never changes: when a plan that it read
// does, its subscribers move to another. The engine's mutex guards it.
type meaning struct {
	meaningKey
	// notFor holds namespaces whose clients need a meaning of their own, though they are like the askers.
	notFor []string
	// wanted is false if the wildcard that asks does not cover the name.
	wanted bool
	// variant is nil if there is no such resource.
	variant resolve.Variant
	// cell spares subscribers a search for the variant's cell. It may be nil, or have ended.
	cell        *cell
	reads       []reading
	subscribers roster[subscription]
	// checkedAt is the epoch in which it was last found current.
	checkedAt uint64
	// superseded means that a plan it read has changed, and announced that its subscribers are due to be asked again.
	superseded, announced bool
}

// reading is a meaning's place among a host's readers.
type reading struct {
	meaning  *meaning
	host     *host
	revision uint64
	index    int32
}

// meaningFor returns a meaning under the plans in force. The caller must subscribe to it.
func (e *Engine) meaningFor(s *session, q question) *meaning {
	for traits, count := range &e.meaningsByTraits[q.typ] {
		if count == 0 {
			continue
		}
		m := e.meanings[meaningKey{q, s.likeness(model.Traits(traits))}]
		if m != nil && !slices.Contains(m.notFor, s.client.Namespace) && e.isCurrent(m) {
			return m
		}
	}
	m := &meaning{checkedAt: e.epoch}
	e.resolutions++
	e.reads = e.reads[:0]
	resolver := s.resolver(notingPlans{e})
	if m.wanted = q.named || resolver.InWildcard(q.typ, q.name); m.wanted {
		m.variant = resolver.Resolve(q.typ, q.name)
	}
	if resolver.Client.SawNamespace() && e.rules.HasScopes() {
		resolver.Catalog.Plan(resolve.ScopeHost(s.client.Namespace))
	}
	traits, ruledOut := resolver.Client.Seen()
	m.meaningKey, m.notFor = meaningKey{q, s.likeness(traits)}, ruledOut
	m.reads = make([]reading, len(e.reads))
	for i, h := range e.reads {
		m.reads[i] = reading{meaning: m, host: h, revision: h.revision, index: h.readers.add(&m.reads[i])}
	}
	e.meanings[m.meaningKey] = m
	e.meaningsByTraits[q.typ][m.askers.Traits]++
	return m
}

// isCurrent looks at a meaning's hosts once in an epoch.
func (e *Engine) isCurrent(m *meaning) bool {
	if !m.superseded && m.checkedAt != e.epoch {
		m.checkedAt = e.epoch
		m.superseded = slices.ContainsFunc(m.reads, func(r reading) bool {
			e.updatePlan(r.host)
			return r.host.revision != r.revision
		})
	}
	return !m.superseded
}

// forgetMeaning follows the last subscriber's leaving.
func (e *Engine) forgetMeaning(m *meaning) {
	if e.meanings[m.meaningKey] == m {
		delete(e.meanings, m.meaningKey)
	}
	e.meaningsByTraits[m.typ][m.askers.Traits]--
	for _, r := range m.reads {
		r.host.readers.remove(r.index).index = r.index
		e.releaseHost(r.host)
	}
}

// notingPlans is a resolve.Catalog that notes the hosts which the current resolution reads.
type notingPlans struct {
	engine *Engine
}

func (c notingPlans) Plan(name string) resolve.Plan {
	e := c.engine
	h := e.host(name)
	if h.readIn != e.resolutions {
		h.readIn, e.reads = e.resolutions, append(e.reads, h)
		e.updatePlan(h)
	}
	return h.plan
}

// snapshot is the rules and the services of one moment. As a resolve.Catalog it needs no lock.
type snapshot struct {
	rules    *resolve.Rules
	services resolve.Services
}

func (e *Engine) snapshot() snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return snapshot{e.rules, e.services}
}

func (s snapshot) Plan(host string) resolve.Plan { return s.rules.Plan(host, s.services.Of(host)) }

// currentPlans is a resolve.Catalog that notes no dependency. It needs the engine's mutex.
type currentPlans struct {
	engine *Engine
}

func (c currentPlans) Plan(name string) resolve.Plan {
	h := c.engine.hosts[name]
	if h == nil {
		return resolve.Plan{}
	}
	c.engine.updatePlan(h)
	return h.plan
}
