package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// subscription is one stream's interest in one name, which need not exist yet. It is the
// most numerous thing, so all that can be shared is in its resolution. The engine's mutex guards it.
type subscription struct {
	// session is nil once the subscription has ended.
	session    *session
	resolution *resolution
	// entry is nil while there is no such resource. In a deferral, or to fail closed, it is not that of the resolution.
	entry *cacheEntry
	// These are its places among the resolution's subscribers, and among the entry's.
	inResolution, inEntry int32
}

// resolve works out what a name means to the session, and tells the stream. Sub is nil for a new
// subscription. The caller must call endDueDeferrals once it has resolved all that it means to.
func (s *session) resolve(sub *subscription, key resourceKey) {
	e := s.engine
	if !key.named && !s.wildcard[key.typ] {
		if sub != nil {
			s.stream.Put(key.typ, key.name, nil, time.Time{})
			e.unsubscribe(sub)
		}
		return
	}
	r, isNew := e.resolutionFor(s, sub, key), sub == nil
	if isNew {
		sub = &subscription{session: s}
		s.subscriptions[key.typ][r.name] = sub
	}
	e.setResolution(sub, r)
	// Few sessions need these two, whose large frames would grow the stack of every stream.
	next := r.spec
	if len(s.presumed) > 0 || s.client.IsManaged() {
		next = s.presume(sub)
	}
	if s.rejections != nil {
		next = s.failClosed(r.name, next)
	}
	if isNew {
		s.beginInDoubt(sub, next)
	}
	if s.client.OnDemand {
		next = s.meetDemand(sub, next)
	}
	e.move(sub, s.deferUpdate(sub, next))
}

// resolveAgain is called after a change to a dependency or to the client. The subscription may have ended while it waited in a list.
func (sub *subscription) resolveAgain() {
	if sub != nil && sub.session != nil {
		sub.session.resolve(sub, sub.resolution.resourceKey)
	}
}

// spec returns the one in force, or nil.
func (sub *subscription) spec() resolve.ResourceSpec {
	if sub == nil || sub.entry == nil {
		return nil
	}
	return sub.entry.spec
}

func (sub *subscription) resource() *ads.Resource {
	if sub.entry == nil {
		return nil
	}
	return sub.entry.resource
}

func (e *Engine) setResolution(sub *subscription, r *resolution) {
	if sub.resolution == r {
		return
	}
	if sub.resolution != nil {
		e.leaveResolution(sub)
	}
	sub.resolution, sub.inResolution = r, r.subscribers.add(sub)
	e.countUnknown(sub, 1)
}

func (e *Engine) leaveResolution(sub *subscription) {
	r := sub.resolution
	e.countUnknown(sub, -1)
	r.subscribers.remove(sub.inResolution).inResolution = sub.inResolution
	if len(r.subscribers) == 0 {
		e.forgetResolution(r)
	}
}

// move puts a spec in force, and ends a subscription that nothing asks for any more.
func (e *Engine) move(sub *subscription, spec resolve.ResourceSpec) {
	s, before := sub.session, sub.spec()
	if s.leads != nil {
		s.leads.moveMember(sub, spec)
		return
	}
	ends := spec == nil && !sub.resolution.wanted
	if ends && s.follows != nil && sub.resolution.typ == xds.Cluster {
		s.dropFromSet(sub.resolution.name)
	}
	s.noteDrain(sub, spec)
	e.attach(sub, spec)
	if !s.applyWithholding(sub, before, false) {
		s.stream.Put(sub.resolution.typ, sub.resolution.name, sub.resource(), e.changedAt)
		ends = ends || spec == nil && s.isInItsName(sub.resolution)
	}
	if ends {
		e.unsubscribe(sub)
	}
}

func (e *Engine) unsubscribe(sub *subscription) {
	s := sub.session
	s.endDeferral(sub)
	delete(s.drained, sub)
	delete(s.withheld, sub)
	delete(s.presumed, sub)
	delete(s.subscriptions[sub.resolution.typ], sub.resolution.name)
	e.attach(sub, nil)
	e.leaveResolution(sub)
	sub.session = nil
}
