package cache

import (
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// An on-demand sidecar takes listeners and clusters by wildcard, which leaves out most of the mesh. So its session
// subscribes in its name: to the listener of each resolve.Demand, and to every cluster that something leads to. The
// sidecar tells of both when it reconnects, so no replica has to remember them.

// maxStrays bounds the listeners that an application gets by scanning its network.
const maxStrays = 256

// meetDemand subscribes to what a spec calls for, and defers a new one until the client has that. It returns nil for a demand that it refuses.
func (s *session) meetDemand(sub *subscription, next resolve.ResourceSpec) resolve.ResourceSpec {
	r, isNew := sub.resolution, sub.spec() == nil && s.deferred[sub] == nil
	switch next := next.(type) {
	case resolve.Demand:
		if isNew && next.Stray {
			if _, met := s.strays[next.Address]; !met && len(s.strays) >= maxStrays {
				return nil
			}
			insert(&s.strays, next.Address)
		}
		if isNew {
			insert(&s.withheld, sub) // If it were told that there is no such cluster yet, it would close the connection.
			s.beginDeferral(sub, &deferredUpdate{until: listening, next: next, deadline: time.Now().Add(2 * maxDeferral)})
		}
		s.subscribeInItsName(xds.Listener, xds.ListenerName(next.Address))
	case resolve.Leading:
		needs := s.needsOf(next)
		for _, cluster := range needs {
			s.subscribeInItsName(xds.Cluster, cluster.String())
		}
		if isNew && r.typ == xds.Listener && r.named && !s.stream.Holds(r.typ, r.name) {
			delete(s.withheld, sub) // The client has none to keep.
			needs = slices.DeleteFunc(needs, func(cluster xds.ClusterName) bool { return s.hasWarm(cluster.String()) })
			if len(needs) > 0 {
				s.beginDeferral(sub, &deferredUpdate{until: prefetched, next: next, needs: needs})
			}
		}
	}
	return next
}

// needsOf returns the clusters of services that a spec leads to, by way of a route table too unless the client asks for that already.
func (s *session) needsOf(spec resolve.Leading) []xds.ClusterName {
	clusters := spec.Clusters()
	if l, _ := spec.(resolve.OutboundListener); l.Routes != "" && s.subscriptions[xds.Route][l.Routes] == nil {
		var table resolve.ResourceSpec
		if shared := s.engine.findResolution(s, resourceKey{l.Routes, xds.Route, true}); shared != nil {
			table = shared.spec
		} else {
			table = s.resolver().Resolve(xds.Route, l.Routes)
		}
		if table, exists := table.(resolve.Leading); exists {
			clusters = append(clusters, table.Clusters()...)
		}
	}
	return slices.DeleteFunc(clusters, func(name xds.ClusterName) bool { return !name.IsOutbound() })
}

// hasWarm reports whether the client has long had a cluster without EDS, which then needs no time to resolve its names.
func (s *session) hasWarm(name string) bool {
	return s.subscriptions[xds.Endpoint][name] == nil && s.stream.Responded(xds.Cluster, name)
}

func (s *session) subscribeInItsName(typ xds.Type, name string) {
	if sub := s.subscriptions[typ][name]; s.wildcard[typ] && (sub == nil || !sub.resolution.named) {
		s.resolve(sub, resourceKey{name, typ, true})
	}
}

// takeLearned is called when a wildcard begins. It keeps what the client has from an earlier stream, on which either wildcard may come first.
func (s *session) takeLearned(typ xds.Type) {
	inTurns(s, s.stream.Held(typ), func(name string) {
		if address, _ := xds.ParseListenerName(name); typ == xds.Cluster || s.resolver().MayDemand(address.Addr()) {
			s.subscribeInItsName(typ, name)
		}
	})
	var waiting []*subscription
	s.inTurn(func() {
		waiting = slices.DeleteFunc(s.allSubscriptions(), func(sub *subscription) bool { return sub.resolution.typ == typ })
	})
	inTurns(s, waiting, (*subscription).resolveAgain)
}

// isForAnyAddress matches the listener of a whole port. To find that there is none takes a look
// at every service on the port, so on-demand sidecars keep that outcome, and share it.
func isForAnyAddress(listener string) bool {
	address, _ := xds.ParseListenerName(listener)
	return address.Addr().IsUnspecified()
}

// isInItsName reports whether only the session asks for a cluster. Such a subscription ends with the cluster.
func (s *session) isInItsName(r *resolution) bool {
	return s.client.OnDemand && r.typ == xds.Cluster && !s.stream.Names(r.typ, r.name)
}

// listens reports whether the client has the listener for a demand, with its routes, or none is to come.
func (s *session) listens(demand resolve.Demand) bool {
	name := xds.ListenerName(demand.Address)
	sub := s.subscriptions[xds.Listener][name]
	if sub == nil || s.deferred[sub] != nil {
		return false
	}
	listener, exists := sub.spec().(resolve.OutboundListener)
	return !exists || s.stream.Responded(xds.Listener, name) && (listener.Routes == "" || s.stream.Responded(xds.Route, listener.Routes))
}
