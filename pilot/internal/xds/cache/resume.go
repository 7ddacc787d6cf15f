package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// A route may move while a gRPC client is between two streams. Its first request tells the
// versions that it holds. If this replica has served those, the new stream starts
// from them, and updates are deferred just as on an open one.

const (
	formerNames, formerVersionsPerName = 8192, 4
	// resumeGrace is for a resumed stream's first requests, which come in any order.
	resumeGrace = 500 * time.Millisecond
)

type resourceID struct {
	typ  xds.Type
	name string
}

// formerVersion is a route or a cluster that some client was served, and no longer is.
type formerVersion struct {
	spec    resolve.ResourceSpec
	version ads.Version
}

// formerVersions holds the latest few for each name, the newest first. The engine's mutex guards it.
type formerVersions struct {
	byName *simplelru.LRU[resourceID, []formerVersion]
}

func newFormerVersions() formerVersions {
	byName, _ := simplelru.NewLRU[resourceID, []formerVersion](formerNames, nil) // Only a size below one is an error.
	return formerVersions{byName}
}

func (f formerVersions) of(typ xds.Type, name string) []formerVersion {
	versions, _ := f.byName.Peek(resourceID{typ, name})
	return versions
}

// remember must come before a subscriber leaves an entry.
func (f formerVersions) remember(entry *cacheEntry) {
	cluster, _ := entry.spec.(resolve.Cluster)
	if _, isRoute := entry.spec.(resolve.RouteConfig); !isRoute && !cluster.Proxyless {
		return
	}
	id, latest := resourceID{entry.typ, entry.name}, formerVersion{entry.spec, entry.resource.Version()}
	versions, _ := f.byName.Get(id)
	if !slices.ContainsFunc(versions, func(v formerVersion) bool { return v.version == latest.version }) {
		f.byName.Add(id, append([]formerVersion{latest}, versions[:min(len(versions), formerVersionsPerName-1)]...))
	}
}

// resume ends a resumed stream's first request of a type, before anything of that is sent.
func (s *session) resume(typ xds.Type, clientVersions ads.Resumption) {
	var all []*subscription
	s.inTurn(func() {
		s.resuming = false
		if s.mayWait[typ] || s.client.Proxyless && (typ == xds.Route || typ == xds.Cluster) {
			all = slices.Collect(maps.Values(s.subscriptions[typ]))
		}
	})
	inTurns(s, all, func(sub *subscription) {
		switch _, withheld := s.withheld[sub]; {
		case sub.session == nil:
		case withheld && typ.HasWildcard():
			s.matchClientVersions(sub, clientVersions)
		case withheld && clientVersions.Has(sub.resource().Version()):
			delete(s.withheld, sub)
			sub.resolveAgain()
		case withheld || clientVersions.Has(sub.resource().Version()):
		case s.mayWait[typ] && s.missedTightening(sub, clientVersions):
			s.stopWaiting(typ)
		default:
			s.startFromClientVersion(sub, clientVersions)
		}
	})
}

func (s *session) startFromClientVersion(sub *subscription, clientVersions ads.Resumption) {
	versions := s.engine.former.of(sub.resolution.typ, sub.resolution.name)
	if i := slices.IndexFunc(versions, func(v formerVersion) bool { return clientVersions.Has(v.version) }); i >= 0 {
		s.engine.attach(sub, versions[i].spec)
		sub.resolveAgain()
	}
}

// deferResumedEndpoints lets a gRPC client keep its endpoints for a moment, and reports whether it does so. Their cluster
// may be one that is on its way out, or one with TLS that the client rejected on its last stream and is about to again.
func (s *session) deferResumedEndpoints(sub *subscription, next resolve.ResourceSpec) bool {
	if sub.resolution.typ != xds.Endpoint || !s.client.Proxyless {
		return false
	}
	deferral := &deferredUpdate{until: clusterAnswered, next: next}
	if assignment, _ := next.(resolve.Assignment); !assignment.NeedsTLS {
		deferral.until = unrouted
		if next != nil || len(s.engine.former.of(xds.Cluster, sub.resolution.name)) == 0 {
			return false
		}
	}
	s.beginDeferral(sub, deferral)
	return true
}
