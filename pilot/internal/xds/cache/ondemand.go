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

// meetDemand subscribes to what a spec calls for, and defers a new one until the client has that.
func (s *session) meetDemand(sub *subscription, next resolve.ResourceSpec) {
	isNew := sub.spec() == nil && s.deferred[sub] == nil
	switch next := next.(type) {
	case resolve.Demand:
		if isNew {
			insert(&s.withheld, sub) // If it were told that there is no such cluster yet, it would close the connection.
			s.beginDeferral(sub, &deferredUpdate{until: listening, next: next, deadline: time.Now().Add(2 * maxDeferral)})
		}
		s.takeDemandedListener(next)
	case resolve.Leading:
		needs := s.resolver().Needs(next)
		for _, cluster := range needs {
			s.subscribeInItsName(xds.Cluster, cluster.String())
		}
		// A listener that a first response lacked would be removed.
		if r := sub.resolution; isNew && r.typ == xds.Listener && r.named && !s.resuming {
			needs = slices.DeleteFunc(needs, func(cluster xds.ClusterName) bool { return s.hasWarm(cluster.String()) })
			if len(needs) > 0 {
				s.beginDeferral(sub, &deferredUpdate{until: prefetched, next: next, needs: needs})
			}
		}
	}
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

func (s *session) takeDemandedListener(demand resolve.Demand) {
	s.subscribeInItsName(xds.Listener, xds.ListenerName(demand.Address))
}

// takeLearned is called when a wildcard begins. It keeps what the client has from an earlier stream.
func (s *session) takeLearned(typ xds.Type) {
	if typ == xds.Cluster {
		inTurns(s, s.stream.Held(typ), func(name string) { s.subscribeInItsName(typ, name) })
		return
	}
	var all []*subscription
	s.inTurn(func() { all = s.allSubscriptions() })
	inTurns(s, all, func(sub *subscription) {
		if address, isDemand := xds.ParseDemandName(sub.resolution.name); isDemand {
			s.takeDemandedListener(resolve.Demand{Address: address})
		}
	})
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
