package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// Unknown is not empty. pilotd may have to start without a source of endpoints, or without a policy
// whose file it cannot read. A client that was served before knows more than pilotd does then, so what
// is in doubt is withheld from it. Only what a stream has not been told yet can be in doubt.
//
//	unread    a source or a file that has never been read
//	in doubt  a resource that something unread may change; see inDoubt
//	withheld  a subscription in doubt, of which the client is told nothing, so that it keeps what it has
//	mayWait   a type whose first response must hold every resource, and so waits for all that is withheld
//	presumed  a guess at a resource in doubt, served because the client turns out to have it; see presume.go

// ExpectSource notes a source that serving may start without. Until its first complete
// update, any name may be its own. It must be called before that update can come.
func (e *Engine) ExpectSource(key model.ShardKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	insert(&e.unread, key)
}

func (e *Engine) markRead(key model.ShardKey) {
	e.mu.Lock()
	_, wasUnread := e.unread[key]
	delete(e.unread, key)
	e.mu.Unlock()
	if wasUnread {
		e.endDoubt()
	}
}

// servicesMayBeMissing reports whether there may be services or endpoints that the engine does not know of.
func (e *Engine) servicesMayBeMissing() bool {
	return len(e.unread) > 0 || e.current.Index.MayLackTraffic()
}

// endDoubt tells clients what was withheld, if the last of the sources and files has been read.
func (e *Engine) endDoubt() {
	e.mu.Lock()
	if e.servicesMayBeMissing() {
		e.mu.Unlock()
		return
	}
	var concerned []*session
	for _, sessions := range e.sessionsByPod {
		for s := range sessions {
			if len(s.withheld)+len(s.presumed) > 0 || slices.Contains(s.wildcard[:], true) {
				b := e.backlogOf(s, time.Now())
				b.outdated = slices.AppendSeq(slices.AppendSeq(b.outdated, maps.Keys(s.withheld)), maps.Keys(s.presumed))
				concerned = append(concerned, s)
			}
		}
	}
	e.mu.Unlock()
	for _, s := range concerned {
		s.catchUp()
		for typ := range xds.NumTypes {
			s.stream.SetPartial(typ, false)
		}
	}
}

// anyInputUnread reports whether a source, or a file with config of any kind, has never been read.
func (e *Engine) anyInputUnread() bool { return len(e.unread) > 0 || e.current.Index.HasUnread() }

// beginInDoubt must come before a new subscription's first move, which then decides whether to withhold it.
func (s *session) beginInDoubt(sub *subscription, next resolve.ResourceSpec) {
	e := s.engine
	deferred := s.resuming && s.deferResumedEndpoints(sub, next)
	if deferred || (s.resuming || next == nil) && e.anyInputUnread() {
		insert(&s.withheld, sub)
	}
}

// applyWithholding is called after a subscription has moved from a spec. If the client is to keep what it has, it
// tells the stream so and reports true. Otherwise the caller must Put the resource.
// After a change to the endpoints, before is the spec that it has now, and rebuilt is true.
func (s *session) applyWithholding(sub *subscription, before resolve.ResourceSpec, rebuilt bool) bool {
	if len(s.withheld) == 0 && s.mayWait == [xds.NumTypes]bool{} {
		return false
	}
	typ := sub.resolution.typ
	_, untold := s.withheld[sub]
	if s.mayWait[typ] && s.tightens(before, sub.spec(), untold, rebuilt) || untold && s.outdates(before, sub.spec()) {
		s.stopWaiting(typ)
		untold = false
	}
	if !untold || !s.inDoubt(sub) {
		delete(s.withheld, sub)
		return false
	}
	s.stream.Withhold(typ, sub.resolution.name, sub.resource())
	return true
}

// stopWaiting gives the client pilotd's guesses, where doubt held up a whole type.
func (s *session) stopWaiting(typ xds.Type) {
	s.mayWait[typ] = false
	s.stream.StopWaiting(typ)
}

// outdates reports whether a route that is withheld has changed by a rule that could be read. The client cannot
// keep its old one then. For a server whose policy is unread, that means to refuse all calls.
func (s *session) outdates(before, now resolve.ResourceSpec) bool {
	if before == nil || before == now {
		return false
	}
	switch route := now.(type) {
	case resolve.ServerRoute, resolve.InboundRoutes, resolve.OutboundRoutes:
		return true
	case resolve.RouteConfig:
		return !s.engine.servicesMayBeMissing() || !dangles(route)
	default:
		return false
	}
}

func dangles(route resolve.RouteConfig) bool { return slices.Contains(route.Clusters(), xds.BlackHole) }

// tightens reports whether a change to a listener or a cluster may narrow access, and so must not wait for anything.
func (s *session) tightens(before, now resolve.ResourceSpec, untold, rebuilt bool) bool {
	changed := before != nil && (before != now || rebuilt)
	switch v := now.(type) {
	case resolve.ServerListener, resolve.InboundListener, resolve.GatewayListener:
		return changed
	case resolve.Cluster:
		if old, _ := before.(resolve.Cluster); untold {
			return changed && v.Policy.TLS.IsSet() && old.Policy.TLS != v.Policy.TLS
		}
		return changed && gen.UsesTLS(v, s.engine.shardsOf(v))
	default:
		return false
	}
}

func (s *session) inDoubt(sub *subscription) bool {
	e := s.engine
	if s.deferred[sub] != nil {
		return true
	}
	mayHaveMore := e.servicesMayBeMissing()
	if sub.resolution.spec == nil {
		return mayHaveMore && sub.resolution.named
	}
	if !s.resumed[sub.resolution.typ] {
		return false
	}
	switch v := sub.spec().(type) {
	case resolve.ServerListener:
		return v.Unread
	case resolve.ServerRoute:
		return v.Unread
	case resolve.InboundListener:
		return v.Guard.Closed
	case resolve.InboundRoutes:
		return v.Guard.Closed
	case resolve.GatewayListener:
		return v.Guard.Closed || mayHaveMore
	case resolve.OutboundListener, resolve.OutboundRoutes:
		return mayHaveMore
	case resolve.RouteConfig:
		return e.current.Index.MayLackTraffic() || mayHaveMore && dangles(v)
	case resolve.Listener:
		// Without its service, a target that has only a VirtualService and no port gets another route.
		route, _ := s.resolver().Resolve(xds.Route, v.Route.String()).(resolve.RouteConfig)
		return mayHaveMore && dangles(route)
	case resolve.Cluster:
		return e.doubtsTLS(sub.resolution.spec.(resolve.Cluster)) || mayHaveMore && e.lacksEndpoints(v)
	case resolve.Assignment:
		return mayHaveMore && e.lacksEndpoints(v)
	default:
		return false
	}
}

// doubtsTLS reports whether a rule that was never read may give a cluster other TLS.
func (e *Engine) doubtsTLS(v resolve.Cluster) bool {
	return v.Name != xds.BlackHole && (e.current.Index.MayLackTLSRule() || v.Backends.TLS.Modes.Unread() && !gen.UsesTLS(v, e.shardsOf(v)))
}

// lacksEndpoints reports whether a spec is made of endpoints, and has none.
func (e *Engine) lacksEndpoints(spec resolve.ResourceSpec) bool {
	_, readsEndpoints := spec.Reads()
	return readsEndpoints && !gen.HasEndpoints(spec, e.shardsOf(spec))
}
