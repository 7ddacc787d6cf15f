package cache

import (
	"cmp"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A change is made before the old way is broken. A client fails calls that are
// routed to a cluster it does not have, so:
//
//   - a route that names new clusters is held until the client has them,
//   - so is a listener that moves to another route, while the old route names them, and
//   - a cluster or a route that stops existing is held until nothing of the client's names it.
//
// A held resource is the old spec, whose endpoints stay current.
const (
	// maxDeferral bounds the wait for a client that does not answer.
	maxDeferral = 5 * time.Second
	// danglingDelay is for a route whose destination is missing, as when kubectl
	// applies a VirtualService just before its DestinationRule.
	danglingDelay = 2 * time.Second
	// dnsDelay lets a client resolve a new cluster's name, which it does not acknowledge.
	dnsDelay = 250 * time.Millisecond
	// drainDelay spaces the listeners of a Node server. Each makes its callers reconnect, and
	// one that is still in its handshake when the next comes keeps the old policy for minutes.
	drainDelay = time.Second
)

// condition is what ends a deferral before its deadline.
type condition uint8

const (
	// never is for a deferral that only takes time.
	never condition = iota
	// warmed means that the client has the clusters that it needs.
	warmed
	// unrouted means that no route names the cluster, and unnamed that no listener names the route.
	unrouted
	unnamed
	// succeeded means that the listeners which are leaving a route have their new ones.
	succeeded
	// clusterAnswered means that the client has accepted or rejected the cluster of these endpoints.
	clusterAnswered
)

// deferredUpdate is a subscription that stays on an old spec. The engine's mutex guards it.
type deferredUpdate struct {
	until condition
	// next is the spec to move to, or nil for a removal.
	next resolve.ResourceSpec
	// needs holds the clusters that the client has yet to get, and via is the route that names them.
	needs []xds.ClusterName
	via   string
	// leaving holds the listeners that need this route to stay as it is.
	leaving                    []*subscription
	began, notBefore, deadline time.Time
}

// deferUpdate returns the spec that a subscription gets now, given the one that it should have in the end.
func (s *session) deferUpdate(sub *subscription, next resolve.ResourceSpec) resolve.ResourceSpec {
	old := sub.spec()
	if h := s.deferred[sub]; h != nil {
		if h.next == next || old == nil || h.until == succeeded {
			h.next = next
			return old
		}
		s.release(sub)
	}
	if old == nil || old == next {
		return next
	}
	h, interim := s.deferralFor(sub, next)
	if h == nil {
		return next
	}
	h.next = next
	s.beginDeferral(sub, h)
	return interim
}

// deferralFor returns the deferral that a change needs, or nil, and the spec to have meanwhile.
func (s *session) deferralFor(sub *subscription, next resolve.ResourceSpec) (*deferredUpdate, resolve.ResourceSpec) {
	old, typ := sub.spec(), sub.resolution.typ
	switch next := next.(type) {
	case resolve.ServerListener:
		if due := s.drained[sub].Add(drainDelay); time.Now().Before(due) {
			return &deferredUpdate{until: never, deadline: due}, old
		}
	case resolve.Route:
		return s.warm(old.(resolve.Route), next)
	case resolve.Listener:
		return s.leaveRoute(sub, next), old
	case nil:
		if typ == xds.Route && len(s.subscriptions[xds.Listener]) > 0 {
			return &deferredUpdate{until: unnamed}, old
		}
		if (typ == xds.Cluster || typ == xds.Endpoint) && (len(s.subscriptions[xds.Route]) > 0 || s.awaitsFirst(xds.Route)) {
			return &deferredUpdate{until: unrouted}, old
		}
	}
	return nil, nil
}

// awaitsFirst reports whether a client that has reconnected has yet to ask for a type again.
func (s *session) awaitsFirst(typ xds.Type) bool {
	return s.client.Proxyless && s.subscriptions[typ] == nil && slices.Contains(s.resumed[:], true)
}

// warm returns a deferral if next has clusters that old lacks, and what makes the client fetch those.
func (s *session) warm(old, next resolve.Route) (*deferredUpdate, resolve.Route) {
	if len(s.subscriptions[xds.Cluster]) == 0 && !s.awaitsFirst(xds.Cluster) {
		return nil, old
	}
	had := setOf(old.Clusters())
	h := &deferredUpdate{until: warmed, via: old.Name.String()}
	h.needs = slices.DeleteFunc(next.Clusters(), func(c xds.ClusterName) bool { return had[c] })
	if len(h.needs) == 0 {
		return nil, old
	}
	if slices.Contains(h.needs, xds.BlackHole) {
		h.notBefore = time.Now().Add(danglingDelay)
	}
	// Without a wildcard, a client learns of a cluster only from a route.
	if !s.wildcard[xds.Cluster] {
		old.Warm = model.ListOf(h.needs...)
	}
	return h, old
}

// leaveRoute returns a deferral if a listener's new route has clusters that its old one lacks. The old
// one names them meanwhile, and does not change again until the client has gone over to the new.
func (s *session) leaveRoute(listener *subscription, next resolve.Listener) *deferredUpdate {
	name := listener.spec().(resolve.Listener).Route
	via := s.subscriptions[xds.Route][name.String()]
	old, used := via.spec().(resolve.Route)
	if !used || name == next.Route {
		return nil
	}
	successor, _ := s.resolver().Resolve(xds.Route, next.Route.String()).(resolve.Route)
	h, interim := s.warm(old, successor)
	if h == nil {
		return nil
	}
	stay := &deferredUpdate{until: succeeded, leaving: []*subscription{listener}, deadline: time.Now().Add(2 * maxDeferral)}
	if earlier := s.deferred[via]; earlier != nil && earlier.until == succeeded {
		stay.leaving = append(stay.leaving, earlier.leaving...)
		had := setOf(h.needs)
		others := slices.DeleteFunc(slices.Collect(old.Warm.All()), func(c xds.ClusterName) bool { return had[c] })
		interim.Warm = model.ListOf(slices.AppendSeq(others, interim.Warm.All())...)
	}
	s.beginDeferral(via, stay)
	s.engine.move(via, interim)
	return h
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (s *session) beginDeferral(sub *subscription, h *deferredUpdate) {
	h.began = time.Now()
	h.deadline = cmp.Or(h.deadline, h.began.Add(maxDeferral))
	if s.deferred == nil {
		s.deferred = map[*subscription]*deferredUpdate{}
	}
	s.deferred[sub] = h
	s.deferring.Store(true)
}

// noteDrain must come before a subscription moves to a spec.
func (s *session) noteDrain(sub *subscription, next resolve.ResourceSpec) {
	if _, serves := next.(resolve.ServerListener); serves && s.client.MayLackRBAC && sub.entry != nil && sub.entry.spec != next {
		if s.drained == nil {
			s.drained = map[*subscription]time.Time{}
		}
		s.drained[sub] = time.Now()
	}
}

func (s *session) release(sub *subscription) {
	delete(s.deferred, sub)
	s.deferring.Store(len(s.deferred) > 0)
}
