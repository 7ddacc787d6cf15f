package cache

import (
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// A listener or a cluster in doubt would hold up all others of its stream. But a client that returns tells
// which versions it has, so pilotd can try what it may have had. A guess that fits is served as if it were known.

// presumption is a way to guess what an unread source or rule would make of a name.
type presumption uint8

const (
	// expandedHost and literalHost take it that a service exists, under the first or the last host that a name may stand for.
	expandedHost presumption = iota + 1
	literalHost
	// hadTLS never lets a cluster be plaintext.
	hadTLS
	// hadHosts keeps in a route table the hosts that the client has clusters for. One edit would otherwise take them all away.
	hadHosts
)

// presume returns what a subscription gets in place of its resolution's spec, for as long as that is in doubt.
func (s *session) presume(sub *subscription) resolve.ResourceSpec {
	e, r := s.engine, sub.resolution
	if _, isTable := r.spec.(resolve.OutboundRoutes); isTable {
		return s.presumeHosts(sub)
	}
	how, presumed := s.presumed[sub]
	cluster, isCluster := r.spec.(resolve.Cluster)
	switch {
	case !presumed:
	case how == hadTLS && isCluster && e.doubtsTLS(cluster):
		return e.withTLS(cluster)
	case (how == expandedHost || how == literalHost) && r.spec == nil && e.servicesMayBeMissing():
		return s.resolver().ResolveIfDefined(r.typ, r.name, how == literalHost)
	default:
		delete(s.presumed, sub)
	}
	return r.spec
}

// presumeHosts waits for a table's first change. Until then, the client keeps its own.
func (s *session) presumeHosts(sub *subscription) resolve.ResourceSpec {
	r, changed := sub.resolution, sub.spec() != nil && sub.spec() != sub.resolution.spec
	delete(s.presumed, sub)
	if !changed || !s.resumed[xds.Route] || !s.engine.servicesMayBeMissing() {
		return r.spec
	}
	table := s.resolver().RoutesIfDefined(r.name, append(s.stream.Unconfirmed(xds.Cluster), s.stream.Unconfirmed(xds.Endpoint)...))
	if table == nil {
		return r.spec
	}
	s.setPresumed(sub, hadHosts)
	return table
}

func (s *session) setPresumed(sub *subscription, how presumption) {
	if s.presumed == nil {
		s.presumed = map[*subscription]presumption{}
	}
	s.presumed[sub] = how
}

// withTLS returns the cluster as it is under STRICT or, where the rule that is missing may be any, without endpoints.
func (e *Engine) withTLS(v resolve.Cluster) resolve.Cluster {
	switch {
	case gen.UsesTLS(v, e.shardsOf(v)):
	case v.Backends.TLS.Modes.Unread():
		v.Backends.TLS.Always = true
	default:
		v = v.WithoutEndpoints()
	}
	return v
}

// matchClientVersions ends the doubt about a listener or a cluster if the client turns out to have one of pilotd's guesses.
func (s *session) matchClientVersions(sub *subscription, clientVersions ads.Resumption) {
	var guesses []presumption
	switch cluster, isCluster := sub.resolution.spec.(resolve.Cluster); {
	case sub.resolution.spec == nil:
		guesses = []presumption{expandedHost, literalHost}
	case isCluster && s.engine.doubtsTLS(cluster):
		guesses = []presumption{hadTLS}
	}
	fits := func() bool { return sub.entry != nil && clientVersions.Has(sub.resource().Version()) }
	for ; len(guesses) > 0 && !fits(); guesses = guesses[1:] {
		s.setPresumed(sub, guesses[0])
		s.engine.attach(sub, s.presume(sub))
	}
	if fits() {
		delete(s.withheld, sub)
	} else if s.presumed[sub] != hadTLS { // That one stays, should the wait have to end.
		delete(s.presumed, sub)
		s.engine.attach(sub, sub.resolution.spec)
	}
	sub.resolveAgain()
}

// missedTightening reports whether the client is known to lack what may have narrowed access while it was away.
func (s *session) missedTightening(sub *subscription, clientVersions ads.Resumption) bool {
	switch v := sub.spec().(type) {
	case resolve.ServerListener, resolve.InboundListener, resolve.GatewayListener:
		return !clientVersions.Has(sub.resource().Version())
	case resolve.Cluster:
		return clientVersions.Lacks(sub.resource().Version()) && gen.UsesTLS(v, s.engine.shardsOf(v))
	default:
		return false
	}
}
