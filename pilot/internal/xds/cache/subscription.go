package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// subscription is one stream's interest in one name, which need not exist yet. It is the
// most numerous thing, so all that can be shared is in its meaning. The engine's mutex guards it.
type subscription struct {
	// session is nil once the subscription has ended.
	session *session
	meaning *meaning
	// cell is nil while the name means nothing. In a hold, or to fail closed, it is not that of the meaning.
	cell *cell
	// These are its places among the subscribers of each.
	inMeaning, inCell int32
}

// ask works out what a name means to the session, and tells the stream. Sub is nil for a new
// subscription. The caller must settle the session once it has asked all that it means to.
func (s *session) ask(sub *subscription, q question) {
	e := s.engine
	if !q.named && !s.wildcard[q.typ] {
		if sub != nil {
			s.stream.Put(q.typ, q.name, nil, time.Time{})
			e.unsubscribe(sub)
		}
		return
	}
	m, isNew := e.meaningFor(s, q), sub == nil
	if isNew {
		sub = &subscription{session: s}
		s.subscriptions[q.typ][m.name] = sub
	}
	e.follow(sub, m)
	next := s.failClosed(m.name, s.presume(sub))
	if isNew {
		s.beginInDoubt(sub, next)
	}
	e.move(sub, s.holdBack(sub, next))
}

// askAgain follows a change to a plan or to the client. The subscription may have ended while it waited in a list.
func (sub *subscription) askAgain() {
	if sub.session != nil {
		sub.session.ask(sub, sub.meaning.question)
	}
}

// variant returns the one in force, or nil.
func (sub *subscription) variant() resolve.Variant {
	if sub == nil || sub.cell == nil {
		return nil
	}
	return sub.cell.variant
}

func (sub *subscription) resource() *ads.Resource {
	if sub.cell == nil {
		return nil
	}
	return sub.cell.resource
}

func (e *Engine) follow(sub *subscription, m *meaning) {
	if sub.meaning == m {
		return
	}
	if sub.meaning != nil {
		e.unfollow(sub)
	}
	sub.meaning, sub.inMeaning = m, m.subscribers.add(sub)
	e.countUnknown(sub, 1)
}

func (e *Engine) unfollow(sub *subscription) {
	m := sub.meaning
	e.countUnknown(sub, -1)
	if m.subscribers.remove(sub.inMeaning).inMeaning = sub.inMeaning; len(m.subscribers) == 0 {
		e.forgetMeaning(m)
	}
}

// move puts a variant in force, and ends a subscription that nothing asks for any more.
func (e *Engine) move(sub *subscription, variant resolve.Variant) {
	s, before := sub.session, sub.variant()
	s.noteDrain(sub, variant)
	e.attach(sub, variant)
	if !s.withholds(sub, before, false) {
		s.stream.Put(sub.meaning.typ, sub.meaning.name, sub.resource(), e.replanCause)
	}
	if variant == nil && !sub.meaning.wanted {
		e.unsubscribe(sub)
	}
}

func (e *Engine) unsubscribe(sub *subscription) {
	s := sub.session
	s.release(sub)
	delete(s.drained, sub)
	delete(s.withheld, sub)
	delete(s.presumed, sub)
	delete(s.subscriptions[sub.meaning.typ], sub.meaning.name)
	e.attach(sub, nil)
	e.unfollow(sub)
	sub.session = nil
}
