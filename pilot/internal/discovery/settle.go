package discovery

import (
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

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
	// Each step looks at what the one before has left: listeners name routes, and routes name clusters.
	check := holdCheck{
		session: s, now: time.Now(),
		routesNamed: sync.OnceValue(s.routesNamed), clustersRouted: sync.OnceValues(s.clustersRouted),
	}
	for _, typ := range [...]ads.Type{ads.Listener, ads.Route, ads.Cluster, ads.Endpoint} {
		for sub, h := range s.holds {
			// One that is not current would move to what older rules said. Catching up settles it.
			if sub.meaning.typ != typ || !s.engine.isCurrent(sub.meaning) || check.now.Before(h.deadline) && !check.met(sub, h) {
				continue
			}
			if len(h.needs) > 0 && s.mayWait[ads.Cluster] {
				s.stopWaiting(ads.Cluster) // The route is about to name clusters that are held up.
			}
			if s.release(sub); h.until == succeeded {
				sub.askAgain()
			} else {
				s.engine.move(sub, h.next)
			}
		}
	}
	s.settleLater(check.now)
}

// settleLater sets the timer for the next moment at which time alone could end a hold.
func (s *session) settleLater(now time.Time) {
	if s.holdTimer != nil {
		s.holdTimer.Stop()
	}
	if len(s.holds) == 0 {
		return
	}
	wakeAt := now.Add(maxHold)
	for _, h := range s.holds {
		for _, at := range [...]time.Time{h.notBefore, h.began.Add(resumeGrace), h.deadline} {
			if at.After(now) && at.Before(wakeAt) {
				wakeAt = at
			}
		}
	}
	s.holdTimer = time.AfterFunc(wakeAt.Sub(now), s.Answered)
}

// holdCheck is one look at a session's holds. It goes through the routes once, however many holds ask.
type holdCheck struct {
	*session
	now            time.Time
	routesNamed    func() map[string]bool
	clustersRouted func() (clusters map[plan.ClusterName]bool, settled bool)
}

func (c holdCheck) met(sub *subscription, h *hold) bool {
	name := sub.meaning.name
	awaits := func(typ ads.Type) bool { return c.awaitsFirst(typ) && c.now.Before(h.began.Add(resumeGrace)) }
	switch h.until {
	case warmed:
		return c.warmed(h)
	case unrouted:
		cluster, _ := plan.ParseClusterName(name)
		routed, settled := c.clustersRouted()
		return settled && !routed[cluster.Whole()] && !awaits(ads.Route)
	case unnamed:
		return !c.routesNamed()[name]
	case succeeded:
		return !slices.ContainsFunc(h.leaving, c.isLeaving)
	case clusterAnswered:
		return c.stream.Acknowledged(ads.Cluster, name) || c.subscriptions[ads.Cluster][name] == nil && !awaits(ads.Cluster)
	default:
		return false
	}
}

func (c holdCheck) warmed(h *hold) bool {
	if !c.stream.Acknowledged(ads.Route, h.via) {
		return false
	}
	for ; len(h.needs) > 0; h.needs = h.needs[1:] {
		name := h.needs[0].String()
		held := c.subscriptions[ads.Cluster][name]
		cluster, exists := held.variant().(plan.Cluster)
		switch {
		case held == nil && c.wildcard[ads.Cluster] && !c.resolver(currentPlans{c.engine}).InWildcard(ads.Cluster, name):
			// It will never ask for this one.
		case !exists || !c.stream.Acknowledged(ads.Cluster, name):
			return false
		case cluster.Resolution != model.Static:
			if resolved := c.now.Add(dnsHold); h.notBefore.Before(resolved) {
				h.notBefore = resolved
			}
		case !c.stream.Acknowledged(ads.Endpoint, name):
			return false
		}
	}
	return !c.now.Before(h.notBefore)
}

// isLeaving reports whether the client has yet to get the route that a listener leads to.
func (c holdCheck) isLeaving(sub *subscription) bool {
	listener, exists := sub.variant().(plan.Listener)
	return exists && (c.holds[sub] != nil || !c.stream.Acknowledged(ads.Route, listener.Route.String()))
}

func (s *session) routesNamed() map[string]bool {
	names := map[string]bool{}
	for _, sub := range s.subscriptions[ads.Listener] {
		if listener, ok := sub.variant().(plan.Listener); ok {
			names[listener.Route.String()] = true
		}
	}
	return names
}

// clustersRouted returns the clusters in the client's routes. Unless those are settled, it may still use others.
func (s *session) clustersRouted() (clusters map[plan.ClusterName]bool, settled bool) {
	clusters = map[plan.ClusterName]bool{}
	for name, sub := range s.subscriptions[ads.Route] {
		if _, withheld := s.withheld[sub]; !withheld && !s.stream.Acknowledged(ads.Route, name) {
			return nil, false
		}
		route, _ := sub.variant().(plan.Route)
		for _, cluster := range route.Clusters() {
			clusters[cluster.Whole()] = true
		}
	}
	return clusters, true
}
