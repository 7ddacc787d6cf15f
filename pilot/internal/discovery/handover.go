package discovery

import (
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// A route change is made before the old way is broken. A client fails calls
// that are routed to a cluster it does not have, so:
//
//   - a route that names new clusters is held until the client has them, and
//   - a cluster that stops existing is held until no route of the client names it.
//
// A held resource is the old variant, whose endpoints stay current.
const (
	// maxHold bounds the wait for a client that does not answer.
	maxHold = 5 * time.Second
	// danglingHold is for a route whose destination is missing, as when kubectl
	// applies a VirtualService just before its DestinationRule.
	danglingHold = 2 * time.Second
	// dnsHold lets a client resolve a new cluster's name, which it does not acknowledge.
	dnsHold = 250 * time.Millisecond
	// drainHold spaces the listeners of a Node server. Each makes its callers reconnect, and
	// one that is still in its handshake when the next comes keeps the old policy for minutes.
	drainHold = time.Second
)

// hold is a subscription that stays on an old variant. The engine's mutex guards it.
type hold struct {
	// next is the variant to move to: a plan.Route, a plan.ServerListener, or nil for a removal.
	next plan.Variant
	// needs holds the clusters that next has and the old route lacks.
	needs               []plan.ClusterName
	notBefore, deadline time.Time
}

// holdBack returns the variant that a subscription gets now, given the one that it should have in the end.
func (s *session) holdBack(sub *subscription, next plan.Variant) plan.Variant {
	if sub.cell == nil || sub.cell.variant == next && s.holds[sub] == nil {
		return next
	}
	if h := s.holds[sub]; h != nil && h.next == next {
		return sub.cell.variant
	}
	s.release(sub)
	now := time.Now()
	h := &hold{next: next, notBefore: now, deadline: now.Add(maxHold)}
	interim := sub.cell.variant
	old, isRoute := interim.(plan.Route)
	switch due := s.drained[sub].Add(drainHold); {
	case now.Before(due) && next != interim && next != nil:
		h.deadline = due
	case isRoute && next != nil && len(s.subscriptions[ads.Cluster]) > 0:
		had := old.Clusters()
		h.needs = slices.DeleteFunc(next.(plan.Route).Clusters(), func(c plan.ClusterName) bool { return slices.Contains(had, c) })
		if len(h.needs) == 0 {
			return next
		}
		if slices.Contains(h.needs, plan.BlackHole) {
			h.notBefore = now.Add(danglingHold)
		}
		// Without a wildcard, a client learns of a cluster only from a route.
		if !s.wildcard[ads.Cluster] {
			old.Warm = model.ListOf(h.needs...)
			interim = old
		}
	case next != nil || sub.meaning.typ != ads.Cluster && sub.meaning.typ != ads.Endpoint || !s.mayRouteTo(sub.meaning.name):
		return next
	}
	if s.holds == nil {
		s.holds = map[*subscription]*hold{}
	}
	s.holds[sub] = h
	s.holding.Store(true)
	return interim
}

// noteDrain must come before a subscription moves to a variant.
func (s *session) noteDrain(sub *subscription, next plan.Variant) {
	if _, serves := next.(plan.ServerListener); serves && s.client.MayLackRBAC && sub.cell != nil && sub.cell.variant != next {
		if s.drained == nil {
			s.drained = map[*subscription]time.Time{}
		}
		s.drained[sub] = time.Now()
	}
}

func (s *session) release(sub *subscription) {
	delete(s.holds, sub)
	s.holding.Store(len(s.holds) > 0)
}

// Answered implements ads.Session.
func (s *session) Answered() {
	if s.holding.Load() {
		s.engine.mu.Lock()
		defer s.engine.mu.Unlock()
		s.settle()
	}
}

// settle ends the holds that have done their job or run out of time.
func (s *session) settle() {
	if len(s.holds) == 0 {
		return
	}
	now := time.Now()
	wakeAt := now.Add(maxHold)
	for sub, h := range s.holds {
		if !s.engine.isCurrent(sub.meaning) {
			continue // It would move to what older rules said. Catching up settles it.
		}
		if now.Before(h.deadline) && !s.ready(sub, h, now) {
			for _, at := range [...]time.Time{h.notBefore, h.deadline} {
				if at.After(now) && at.Before(wakeAt) {
					wakeAt = at
				}
			}
			continue
		}
		s.release(sub)
		s.engine.move(sub, h.next)
	}
	if s.holdTimer != nil {
		s.holdTimer.Stop()
	}
	if len(s.holds) > 0 {
		s.holdTimer = time.AfterFunc(wakeAt.Sub(now), s.Answered)
	}
}

func (s *session) ready(sub *subscription, h *hold, now time.Time) bool {
	if h.next == nil {
		return !s.mayRouteTo(sub.meaning.name)
	}
	if sub.meaning.typ == ads.Listener {
		return false // It waits for its deadline.
	}
	if !s.stream.Acknowledged(ads.Route, sub.meaning.name) {
		return false
	}
	byDNS := false
	for _, cluster := range h.needs {
		name := cluster.String()
		held := s.subscriptions[ads.Cluster][name]
		switch {
		case held == nil && s.wildcard[ads.Cluster] && !s.resolver(currentPlans{s.engine}).InWildcard(ads.Cluster, name):
			// It will never ask for this one.
		case held == nil || held.cell == nil || !s.stream.Acknowledged(ads.Cluster, name):
			return false
		case held.cell.variant.(plan.Cluster).Resolution != model.Static:
			byDNS = true
		case !s.stream.Acknowledged(ads.Endpoint, name):
			return false
		}
	}
	if h.needs = nil; byDNS && h.notBefore.Before(now.Add(dnsHold)) {
		h.notBefore = now.Add(dnsHold)
	}
	return !now.Before(h.notBefore)
}

// mayRouteTo reports whether the client may still use a route to a cluster, or to the aggregate that it is part of.
func (s *session) mayRouteTo(name string) bool {
	cluster, _ := plan.ParseClusterName(name)
	cluster.Member = ""
	for _, sub := range s.subscriptions[ads.Route] {
		if !s.stream.Acknowledged(ads.Route, sub.meaning.name) {
			return true
		}
		if sub.cell == nil {
			continue
		}
		if route, ok := sub.cell.variant.(plan.Route); ok && slices.Contains(route.Clusters(), cluster) {
			return true
		}
	}
	return false
}
