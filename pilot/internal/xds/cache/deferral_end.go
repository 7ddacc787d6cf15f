package cache

import (
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Answered implements ads.Session.
func (s *session) Answered() {
	if s.deferring.Load() {
		s.engine.mu.Lock()
		defer s.engine.mu.Unlock()
		s.endDueDeferrals()
	}
}

// endDueDeferrals ends the deferrals that have done their job or run out of time.
func (s *session) endDueDeferrals() {
	if len(s.deferred) == 0 {
		return
	}
	// Each step looks at what the one before has left: listeners name routes, and routes name clusters.
	check := deferralCheck{
		session: s, now: time.Now(),
		routesNamed: sync.OnceValue(s.routesNamed), clustersRouted: sync.OnceValues(s.clustersRouted),
	}
	for _, typ := range [...]xds.Type{xds.Listener, xds.ScopedRoute, xds.Route, xds.Cluster, xds.Endpoint} {
		for sub, deferral := range s.deferred {
			// One that is not current would move to what older rules said. Catching up ends it.
			if sub.resolution.typ != typ || !s.engine.isCurrent(sub.resolution) || check.now.Before(deferral.deadline) && !check.met(sub, deferral) {
				continue
			}
			if len(deferral.needs) > 0 && s.mayWait[xds.Cluster] {
				s.stopWaiting(xds.Cluster) // The route is about to name clusters that are held up.
			}
			s.endDeferral(sub)
			if deferral.until == listenersMoved {
				sub.resolveAgain()
			} else {
				s.engine.move(sub, deferral.next)
			}
		}
	}
	s.armDeferralTimer(check.now)
}

// armDeferralTimer sets the timer for the next moment at which time alone could end a deferral.
func (s *session) armDeferralTimer(now time.Time) {
	if s.deferralTimer != nil {
		s.deferralTimer.Stop()
	}
	if len(s.deferred) == 0 {
		return
	}
	wakeAt := now.Add(maxDeferral)
	for _, deferral := range s.deferred {
		for _, at := range [...]time.Time{deferral.notBefore, deferral.began.Add(resumeGrace), deferral.deadline} {
			if at.After(now) && at.Before(wakeAt) {
				wakeAt = at
			}
		}
	}
	s.deferralTimer = time.AfterFunc(wakeAt.Sub(now), s.Answered)
}

// deferralCheck is one look at a session's deferrals. It goes through the routes once, however many deferrals ask.
type deferralCheck struct {
	*session
	now            time.Time
	routesNamed    func() map[string]bool
	clustersRouted func() (clusters map[xds.ClusterName]bool, settled bool)
}

func (c deferralCheck) met(sub *subscription, deferral *deferredUpdate) bool {
	name := sub.resolution.name
	awaits := func(typ xds.Type) bool { return c.awaitsFirst(typ) && c.now.Before(deferral.began.Add(resumeGrace)) }
	switch deferral.until {
	case prefetched:
		return c.prefetched(deferral)
	case unrouted:
		cluster, _ := xds.ParseClusterName(name)
		if c.client.IsManaged() {
			return !c.mayUse(cluster)
		}
		routed, settled := c.clustersRouted()
		if !settled || routed[cluster.Whole()] || awaits(xds.Route) {
			return false
		}
		if c.client.Proxyless && deferral.notBefore.IsZero() {
			deferral.notBefore = c.now.Add(pickDelay)
		}
		return !c.now.Before(deferral.notBefore)
	case listening:
		demand, stands := deferral.next.(resolve.Demand)
		return !stands || c.listens(demand)
	case unnamed:
		return !c.routesNamed()[name] && (!c.client.IsGateway || c.stream.Settled(xds.Listener))
	case listenersMoved:
		return !slices.ContainsFunc(deferral.leaving, c.isLeaving)
	case clusterAnswered:
		return c.stream.Responded(xds.Cluster, name) || c.subscriptions[xds.Cluster][name] == nil && !awaits(xds.Cluster)
	default:
		return false
	}
}

func (c deferralCheck) prefetched(deferral *deferredUpdate) bool {
	if deferral.via != "" && !c.stream.Responded(xds.Route, deferral.via) {
		return false
	}
	if slices.ContainsFunc(deferral.scopes, func(name string) bool { return !c.stream.Responded(xds.Route, name) }) {
		return false
	}
	for ; len(deferral.needs) > 0; deferral.needs = deferral.needs[1:] {
		name := deferral.needs[0].String()
		sub := c.subscriptionTo(xds.Cluster, name)
		cluster, ofService := sub.spec().(resolve.Cluster)
		switch {
		case sub == nil && c.wildcard[xds.Cluster] && !c.resolver().InWildcard(xds.Cluster, name):
			// It will never ask for this one.
		case sub.spec() == nil || !c.stream.Responded(xds.Cluster, name):
			return false
		case !ofService || cluster.Resolution == model.Passthrough || cluster.Resolution == model.DynamicDNS || cluster.Closed:
			// It has no endpoints to wait for.
		case cluster.Resolution != model.Static:
			if resolved := c.now.Add(dnsDelay); deferral.notBefore.Before(resolved) {
				deferral.notBefore = resolved
			}
		case !c.stream.Responded(xds.Endpoint, name):
			return false
		}
	}
	return !c.now.Before(deferral.notBefore)
}

// isLeaving reports whether the client has yet to get the route that a listener leads to.
func (c deferralCheck) isLeaving(sub *subscription) bool {
	listener, exists := sub.spec().(resolve.Listener)
	return exists && (c.deferred[sub] != nil || !c.stream.Responded(xds.Route, listener.Route.String()))
}

func (s *session) routesNamed() map[string]bool {
	names := map[string]bool{}
	for _, sub := range s.subscriptions[xds.Listener] {
		switch listener := sub.spec().(type) {
		case resolve.Listener:
			names[listener.Route.String()] = true
		case resolve.GatewayListener:
			for chain := range listener.Chains.All() {
				for _, name := range chain.RouteNames() {
					names[name] = true
				}
			}
		}
	}
	return names
}

// clustersRouted returns the clusters in the client's routes. Unless those are settled, it may still use others.
func (s *session) clustersRouted() (clusters map[xds.ClusterName]bool, settled bool) {
	clusters = map[xds.ClusterName]bool{}
	for name, sub := range s.subscriptions[xds.Route] {
		if _, withheld := s.withheld[sub]; !withheld && !s.stream.Responded(xds.Route, name) {
			return nil, false
		}
		route, _ := sub.spec().(resolve.RouteConfig)
		for _, cluster := range route.Clusters() {
			clusters[cluster.Whole()] = true
		}
	}
	return clusters, true
}
