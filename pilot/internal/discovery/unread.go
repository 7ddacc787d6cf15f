package discovery

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/generate"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// Unknown is not empty. pilotd may have to start without a source of endpoints, or without a policy
// whose file it cannot read. A client that was served before knows more than pilotd does then, so what
// is in doubt is withheld from it. Only what a stream has not been told yet can be in doubt.

// ExpectSource notes a source that serving may start without. Until its first complete
// update, any name may be its own. It must be called before that update can come.
func (e *Engine) ExpectSource(key model.ShardKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	insert(&e.unread, key)
}

// markRead tells clients what was withheld, once the last source has been read.
func (e *Engine) markRead(key model.ShardKey) {
	e.mu.Lock()
	_, wasUnread := e.unread[key]
	delete(e.unread, key)
	if !wasUnread || len(e.unread) > 0 {
		e.mu.Unlock()
		return
	}
	var concerned []*session
	for _, sessions := range e.sessionsByPod {
		for s := range sessions {
			if len(s.withheld) > 0 || slices.Contains(s.wildcard[:], true) {
				b := e.backlogOf(s, time.Now())
				b.outdated, concerned = slices.AppendSeq(b.outdated, maps.Keys(s.withheld)), append(concerned, s)
			}
		}
	}
	e.mu.Unlock()
	for _, s := range concerned {
		s.catchUp()
		for typ := range ads.NumTypes {
			s.stream.SetPartial(typ, false)
		}
	}
}

// beginInDoubt must come before a new subscription's first move, which then decides whether to withhold it.
func (s *session) beginInDoubt(sub *subscription, next plan.Variant) {
	e := s.engine
	held := s.resuming && s.holdResumedEndpoints(sub, next)
	if held || (s.resuming || next == nil) && (len(e.unread) > 0 || e.rules.HasUnread()) {
		insert(&s.withheld, sub)
	}
}

// withholds follows a subscription's move from a variant, and reports whether the client is to keep what it has.
func (s *session) withholds(sub *subscription, before plan.Variant) bool {
	typ := sub.meaning.typ
	if s.resumed[typ] && tightens(before, sub.variant()) {
		s.stream.StopWaiting(typ)
		delete(s.withheld, sub)
	}
	if _, untold := s.withheld[sub]; !untold || !s.inDoubt(sub) {
		delete(s.withheld, sub)
		return false
	}
	s.stream.Withhold(typ, sub.meaning.name, sub.resource())
	return true
}

// tightens reports whether a move may narrow access, and so must not wait for anything.
// A server whose policy is unread is then told to refuse all calls, as it cannot keep its old one.
func tightens(before, now plan.Variant) bool {
	changed := before != nil && before != now
	switch v := now.(type) {
	case plan.ServerListener:
		return changed || v.Inline.Restricts() && !v.Unread
	case plan.ServerRoute:
		return changed
	case plan.Cluster:
		return changed && v.Policy.TLS != nil
	default:
		return false
	}
}

func (s *session) inDoubt(sub *subscription) bool {
	e := s.engine
	if s.holds[sub] != nil {
		return true
	}
	mayHaveMore := len(e.unread) > 0
	if sub.cell == nil {
		return mayHaveMore && sub.meaning.named
	}
	if !s.resumed[sub.meaning.typ] {
		return false
	}
	switch v := sub.cell.variant.(type) {
	case plan.ServerListener:
		return v.Unread
	case plan.ServerRoute:
		return v.Unread
	case plan.Route:
		return mayHaveMore && slices.Contains(v.Clusters(), plan.BlackHole)
	case plan.Cluster:
		return v.Backends.TLS.Modes.Unread() && !generate.UsesTLS(v, e.shardsOf(v)) || mayHaveMore && e.lacksEndpoints(v)
	default:
		return mayHaveMore && e.lacksEndpoints(v)
	}
}

// lacksEndpoints reports whether a variant is made of endpoints, and has none.
func (e *Engine) lacksEndpoints(variant plan.Variant) bool {
	_, reads := variant.Reads()
	return reads && !generate.HasEndpoints(variant, e.shardsOf(variant))
}
