package discovery

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// question is a resource name, and how a client comes to ask for it.
type question struct {
	name string
	typ  ads.Type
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
	variant plan.Variant
	// cell spares subscribers a search for the variant's cell. It may be nil, or have ended.
	cell        *cell
	reads       []reading
	subscribers roster[subscription]
}

// reading is a meaning's place among a host's readers.
type reading struct {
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
	m := &meaning{}
	resolver := s.resolver(notingPlans{e, m})
	if m.wanted = q.named || resolver.InWildcard(q.typ, q.name); m.wanted {
		m.variant = resolver.Resolve(q.typ, q.name)
	}
	traits, ruledOut := resolver.Client.Seen()
	m.meaningKey, m.notFor = meaningKey{q, s.likeness(traits)}, ruledOut
	e.meanings[m.meaningKey] = m
	e.meaningsByTraits[q.typ][m.askers.Traits]++
	return m
}

func (e *Engine) isCurrent(m *meaning) bool {
	for _, r := range m.reads {
		if e.updatePlan(r.host); r.host.revision != r.revision {
			return false
		}
	}
	return true
}

// forgetMeaning follows the last subscriber's leaving.
func (e *Engine) forgetMeaning(m *meaning) {
	if e.meanings[m.meaningKey] == m {
		delete(e.meanings, m.meaningKey)
	}
	e.meaningsByTraits[m.typ][m.askers.Traits]--
	for _, r := range m.reads {
		r.host.readers.remove(r.index).readingOf(r.host.name).index = r.index
		e.releaseHost(r.host)
	}
}

func (m *meaning) readingOf(host string) *reading {
	for i := range m.reads {
		if m.reads[i].host.name == host {
			return &m.reads[i]
		}
	}
	return nil
}

// notingPlans is a plan.Catalog that makes a meaning depend on the hosts that it reads.
type notingPlans struct {
	engine *Engine
	reader *meaning
}

func (c notingPlans) Plan(name string) plan.Plan {
	if r := c.reader.readingOf(name); r != nil {
		return r.host.plan
	}
	h := c.engine.host(name)
	c.engine.updatePlan(h)
	c.reader.reads = append(c.reader.reads, reading{host: h, revision: h.revision, index: h.readers.add(c.reader)})
	return h.plan
}

// currentPlans is a plan.Catalog that notes no dependency. It needs the engine's mutex.
type currentPlans struct {
	engine *Engine
}

func (c currentPlans) Plan(name string) plan.Plan {
	h := c.engine.hosts[name]
	if h == nil {
		return plan.Plan{}
	}
	c.engine.updatePlan(h)
	return h.plan
}
