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
//   - a route that names new clusters is deferred until the client has them,
//   - so is a listener that moves to another route, while the old route names them,
//   - a gateway's listener waits for the routes of its new scopes, and
//   - a cluster, a route or a scope that stops existing is deferred until nothing of the client's names it.
//
// Meanwhile the client keeps the old spec, whose endpoints stay current. deferral_end.go ends deferrals.
const (
	// maxDeferral bounds the wait for a client that does not answer.
	maxDeferral = 5 * time.Second
	// danglingDelay is for a route whose destination is missing, as when kubectl
	// applies a VirtualService just before its DestinationRule.
	danglingDelay = 2 * time.Second
	// dnsDelay lets a client resolve a new cluster's name, which it does not acknowledge.
	dnsDelay = 250 * time.Millisecond
	// pickDelay is for a gRPC call that has chosen a cluster by the old route, and has yet to pick an endpoint.
	// The client mostly ends the wait itself, by unsubscribing.
	pickDelay = time.Second
	// drainDelay spaces the listeners of a grpc-js server. Each makes its callers reconnect, and
	// one that is still in its handshake when the next comes keeps the old policy for minutes.
	drainDelay = time.Second
)

// condition is what ends a deferral before its deadline.
type condition uint8

const (
	// never is for a deferral that only takes time.
	never condition = iota
	// prefetched means that the client has the clusters that it needs.
	prefetched
	// unrouted means that no route names the cluster, and unnamed that no listener of gRPC or of a gateway names the route or the scope.
	unrouted
	unnamed
	// listenersMoved means that the listeners which are leaving a route have their new ones.
	listenersMoved
	// clusterAnswered means that the client has accepted or rejected the cluster of these endpoints.
	clusterAnswered
	// listening means that an on-demand sidecar has the listener that it has asked for.
	listening
)

// deferredUpdate is a subscription that stays on an old spec. The engine's mutex guards it.
type deferredUpdate struct {
	until condition
	// next is the spec to move to, or nil for a removal.
	next resolve.ResourceSpec
	// needs holds the clusters that the client has yet to get, and via is the route that names them. A sidecar needs none.
	needs []xds.ClusterName
	via   string
	// scopes holds those whose routes a gateway has yet to get.
	scopes []string
	// leaving holds the listeners that need this route to stay as it is.
	leaving                    []*subscription
	began, notBefore, deadline time.Time
}

// deferUpdate returns the spec that a subscription gets now, given the one that it should have in the end.
func (s *session) deferUpdate(sub *subscription, next resolve.ResourceSpec) resolve.ResourceSpec {
	old := sub.spec()
	if deferral := s.deferred[sub]; deferral != nil {
		if deferral.next == next || old == nil || deferral.until == listenersMoved {
			deferral.next = next
			if listener, isListener := next.(resolve.GatewayListener); isListener && old == nil {
				deferral.scopes = listener.ScopesSince(resolve.GatewayListener{})
			}
			return old
		}
		s.endDeferral(sub)
	}
	var deferral *deferredUpdate
	var interim resolve.ResourceSpec
	if old == nil && s.client.ScopedRoutes {
		deferral = s.deferralOfNew(next)
	} else if old != nil && old != next {
		deferral, interim = s.deferralFor(sub, next)
	}
	if deferral == nil {
		return next
	}
	deferral.next = next
	s.beginDeferral(sub, deferral)
	return interim
}

// deferralOfNew keeps a port that is added to a running gateway from answering 404. Envoy waits for scopes only at its start.
func (s *session) deferralOfNew(next resolve.ResourceSpec) *deferredUpdate {
	listener, isListener := next.(resolve.GatewayListener)
	if !isListener || s.resuming || !s.stream.Holds(xds.Listener, xds.ScopeKeeper) || s.stream.Holds(xds.Listener, listener.Name) {
		return nil
	}
	return withScopes(nil, listener.ScopesSince(resolve.GatewayListener{}))
}

// deferralFor returns the deferral that a change needs, or nil, and the spec to have meanwhile.
func (s *session) deferralFor(sub *subscription, next resolve.ResourceSpec) (*deferredUpdate, resolve.ResourceSpec) {
	old, typ := sub.spec(), sub.resolution.typ
	switch next := next.(type) {
	case resolve.ServerListener:
		if due := s.drained[sub].Add(drainDelay); time.Now().Before(due) {
			return &deferredUpdate{until: never, deadline: due}, old
		}
	case resolve.RouteConfig:
		return s.prefetch(old.(resolve.RouteConfig), next)
	case resolve.GatewayListener:
		forClusters := awaitClusters(s.engine.gained(sub, next))
		return withScopes(forClusters, next.ScopesSince(old.(resolve.GatewayListener))), old
	case resolve.Leading:
		return awaitClusters(s.engine.gained(sub, next)), old
	case resolve.Listener:
		return s.leaveRoute(sub, next), old
	case nil:
		if typ == xds.Endpoint && s.client.KeepsDeleted {
			return nil, nil // Kept current, they would be emptied.
		}
		if s.client.IsGateway && (typ == xds.Route || typ == xds.ScopedRoute) {
			return &deferredUpdate{until: unnamed, deadline: time.Now().Add(2 * maxDeferral)}, old // Its listener may be deferred first.
		}
		if typ == xds.Route && len(s.subscriptions[xds.Listener]) > 0 {
			return &deferredUpdate{until: unnamed}, old
		}
		if (typ == xds.Cluster || typ == xds.Endpoint) && (s.hasRoutes() || s.awaitsFirst(xds.Route)) {
			return &deferredUpdate{until: unrouted}, old
		}
	}
	return nil, nil
}

// hasRoutes reports whether the client holds anything that can lead to a cluster.
func (s *session) hasRoutes() bool {
	return len(s.subscriptions[xds.Route]) > 0 || s.client.IsManaged() && len(s.subscriptions[xds.Listener]) > 0
}

// awaitClusters returns a deferral until the client has some clusters, or nil if there are none.
func awaitClusters(needs []xds.ClusterName) *deferredUpdate {
	if len(needs) == 0 {
		return nil
	}
	deferral := &deferredUpdate{until: prefetched, needs: needs}
	if slices.Contains(deferral.needs, xds.BlackHole) {
		deferral.notBefore = time.Now().Add(danglingDelay)
	}
	return deferral
}

// withScopes adds to a deferral, which may be nil. Envoy has a listener wait for a route table, but not for a scope.
func withScopes(deferral *deferredUpdate, scopes []string) *deferredUpdate {
	if len(scopes) > 0 {
		deferral = cmp.Or(deferral, &deferredUpdate{until: prefetched})
		deferral.scopes = scopes
	}
	return deferral
}

// awaitsFirst reports whether a client that has reconnected has yet to ask for a type again.
func (s *session) awaitsFirst(typ xds.Type) bool {
	return s.client.Proxyless && s.subscriptions[typ] == nil && slices.Contains(s.resumed[:], true)
}

// prefetch returns a deferral if next has clusters that old lacks, and what makes the client fetch those.
func (s *session) prefetch(old, next resolve.RouteConfig) (*deferredUpdate, resolve.RouteConfig) {
	if s.follows == nil && len(s.subscriptions[xds.Cluster]) == 0 && !s.awaitsFirst(xds.Cluster) {
		return nil, old
	}
	deferral := awaitClusters(newClusters(old.Clusters(), next.Clusters()))
	if deferral == nil {
		return nil, old
	}
	deferral.via = old.Name.String()
	// Without a wildcard, a client learns of a cluster only from a route.
	if !s.wildcard[xds.Cluster] {
		old.Prefetch = model.ListOf(deferral.needs...)
	}
	return deferral, old
}

// leaveRoute returns a deferral if a listener's new route has clusters that its old one lacks. The old
// one names them meanwhile, and does not change again until the client has gone over to the new.
func (s *session) leaveRoute(listener *subscription, next resolve.Listener) *deferredUpdate {
	name := listener.spec().(resolve.Listener).Route
	via := s.subscriptions[xds.Route][name.String()]
	old, used := via.spec().(resolve.RouteConfig)
	if !used || name == next.Route {
		return nil
	}
	successor, _ := s.resolver().Resolve(xds.Route, next.Route.String()).(resolve.RouteConfig)
	deferral, interim := s.prefetch(old, successor)
	if deferral == nil {
		return nil
	}
	stay := &deferredUpdate{until: listenersMoved, leaving: []*subscription{listener}, deadline: time.Now().Add(2 * maxDeferral)}
	if earlier := s.deferred[via]; earlier != nil && earlier.until == listenersMoved {
		stay.leaving = append(stay.leaving, earlier.leaving...)
		had := setOf(deferral.needs)
		others := slices.DeleteFunc(slices.Collect(old.Prefetch.All()), func(c xds.ClusterName) bool { return had[c] })
		interim.Prefetch = model.ListOf(slices.AppendSeq(others, interim.Prefetch.All())...)
	}
	s.beginDeferral(via, stay)
	s.engine.move(via, interim)
	return deferral
}

func (s *session) beginDeferral(sub *subscription, deferral *deferredUpdate) {
	deferral.began = time.Now()
	deferral.deadline = cmp.Or(deferral.deadline, deferral.began.Add(maxDeferral))
	if s.deferred == nil {
		s.deferred = map[*subscription]*deferredUpdate{}
	}
	s.deferred[sub] = deferral
	s.deferring.Store(true)
}

// noteDrain must come before a subscription moves to a spec. Of the servers, only grpc-js may lack RBAC.
func (s *session) noteDrain(sub *subscription, next resolve.ResourceSpec) {
	if _, serves := next.(resolve.ServerListener); serves && s.client.MayLackRBAC && sub.entry != nil && sub.entry.spec != next {
		if s.drained == nil {
			s.drained = map[*subscription]time.Time{}
		}
		s.drained[sub] = time.Now()
	}
}

func (s *session) endDeferral(sub *subscription) {
	delete(s.deferred, sub)
	s.deferring.Store(len(s.deferred) > 0)
}
