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
	reads []reading
	// firstRead holds reads while there is only one, as there mostly is.
	firstRead [1]reading
	// cell is nil while the name means nothing. index is the place among its subscribers.
	cell  *cell
	index int32
	typ   ads.Type
	// named is false if only the wildcard asks for the resource.
	named bool
	// wanted is false once neither a name nor the wildcard does.
	wanted bool
}

// reading is a subscription's place among a host's readers.
type reading struct {
	host  *host
	index int32
	// current is false during a resolution that has not looked at the host yet.
	current bool
}

func (sub *subscription) readingOf(name string) *reading {
	for i := range sub.reads {
		if sub.reads[i].host.name == name {
			return &sub.reads[i]
		}
	}
	return nil
}

// Plan implements plan.Catalog, and notes the dependency.
func (sub *subscription) Plan(name string) plan.Plan {
	e := sub.session.engine
	if r := sub.readingOf(name); r != nil {
		r.current = true
		return e.planOf(r.host)
	}
	h := e.host(name)
	sub.reads = append(sub.reads, reading{host: h, index: int32(len(h.readers)), current: true})
	h.readers = append(h.readers, sub)
	return e.planOf(h)
}

// resolve works out afresh what a subscription's name means, and tells the stream.
func (e *Engine) resolve(sub *subscription) {
	if sub.session.subscriptions[sub.typ][sub.name] != sub {
		return // It ended while it waited in a list, along with its hold.
	}
	for i := range sub.reads {
		sub.reads[i].current = false
	}
	resolver := sub.session.resolver(sub)
	var variant plan.Variant
	sub.wanted = sub.named || sub.session.wildcard[sub.typ] && resolver.InWildcard(sub.typ, sub.name)
	if sub.wanted {
		variant = sub.session.failClosed(sub.name, resolver.Resolve(sub.typ, sub.name))
	}
	for _, r := range sub.reads {
		if !r.current {
			e.stopReading(r)
		}
	}
	sub.reads = slices.DeleteFunc(sub.reads, func(r reading) bool { return !r.current })
	if sub.named || sub.session.wildcard[sub.typ] {
		variant = sub.session.holdBack(sub, variant)
	}
	e.move(sub, variant)
	sub.session.settle()
}

// move puts a variant in force, and ends a subscription that nothing asks for any more.
func (e *Engine) move(sub *subscription, variant plan.Variant) {
	sub.session.noteDrain(sub, variant)
	e.attach(sub, variant)
	sub.deliver(e.replanCause)
	if variant == nil && !sub.wanted {
		e.unsubscribe(sub)
	}
}

func (e *Engine) unsubscribe(sub *subscription) {
	sub.session.release(sub)
	delete(sub.session.drained, sub)
	e.attach(sub, nil)
	for _, r := range sub.reads {
		e.stopReading(r)
	}
	sub.reads = nil
	delete(sub.session.subscriptions[sub.typ], sub.name)
}

func (e *Engine) stopReading(r reading) {
	h, last := r.host, len(r.host.readers)-1
	moved := h.readers[last]
	h.readers[r.index], moved.readingOf(h.name).index = moved, r.index
	h.readers[last] = nil
	h.readers = h.readers[:last]
	e.releaseHost(h)
}

func (sub *subscription) deliver(changed time.Time) {
	var resource *ads.Resource
	if sub.cell != nil {
		resource = sub.cell.resource
	}
	sub.session.stream.Put(sub.typ, sub.name, resource, changed)
}
