package discovery

import (
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// subscription is one stream's interest in one name, which need not exist yet.
// The engine's mutex guards it. It is the most numerous thing, so its fields are packed.
type subscription struct {
	session *session
	name    string
	// reads are the hosts whose plans decided the variant.
	reads []*host
	// cell is nil while the name means nothing. index is the place among its subscribers.
	cell  *cell
	index int32
	typ   ads.Type
	// named is false if only the wildcard asks for the resource.
	named bool
	// wanted is false once neither a name nor the wildcard does.
	wanted bool
}

// Plan implements plan.Catalog, and notes the dependency.
func (sub *subscription) Plan(name string) plan.Plan {
	h := sub.session.engine.host(name)
	if !slices.Contains(sub.reads, h) {
		sub.reads = append(sub.reads, h)
		insert(&h.readers, sub)
	}
	return sub.session.engine.planOf(h)
}

// resolve works out afresh what a subscription's name means, and tells the stream.
func (e *Engine) resolve(sub *subscription) {
	if sub.session.subscriptions[sub.typ][sub.name] != sub {
		return // It ended while it waited in a list, along with its hold.
	}
	previous := sub.reads
	sub.reads = nil
	resolver := sub.session.resolver(sub)
	var variant plan.Variant
	sub.wanted = sub.named || sub.session.wildcard[sub.typ] && resolver.InWildcard(sub.typ, sub.name)
	if sub.wanted {
		variant = sub.session.failClosed(sub.name, resolver.Resolve(sub.typ, sub.name))
	}
	for _, h := range previous {
		if !slices.Contains(sub.reads, h) {
			e.stopReading(sub, h)
		}
	}
	if sub.named || sub.session.wildcard[sub.typ] {
		variant = sub.session.holdBack(sub, variant)
	}
	e.move(sub, variant)
	sub.session.settle()
}

// move puts a variant in force, and ends a subscription that nothing asks for any more.
func (e *Engine) move(sub *subscription, variant plan.Variant) {
	e.attach(sub, variant)
	sub.deliver(e.replanCause)
	if variant == nil && !sub.wanted {
		e.unsubscribe(sub)
	}
}

func (e *Engine) unsubscribe(sub *subscription) {
	sub.session.release(sub)
	e.attach(sub, nil)
	for _, h := range sub.reads {
		e.stopReading(sub, h)
	}
	delete(sub.session.subscriptions[sub.typ], sub.name)
}

func (e *Engine) stopReading(sub *subscription, h *host) {
	delete(h.readers, sub)
	e.releaseHost(h)
}

func (sub *subscription) deliver(changed time.Time) {
	var resource *ads.Resource
	if sub.cell != nil {
		resource = sub.cell.resource
	}
	sub.session.stream.Put(sub.typ, sub.name, resource, changed)
}
