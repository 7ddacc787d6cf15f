package cache

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/smallset"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A sidecar has a listener or a virtual host for every service. To go through those for each
// sidecar, whenever a cluster comes or goes, would cost the square of the mesh.

// leadingIndex holds the listeners and route tables of sidecars and gateways, under each cluster that they lead to.
// A table is held by its groups, most of which its next version has too. The engine's mutex guards it.
type leadingIndex struct {
	pieces  map[clusterHash]smallset.Set[resolve.Leading]
	entries map[resolve.Leading][]*cacheEntry
}

// clusterHash is a seventh the size of a cluster's name. Its seed is random, so nobody can choose two names with the same one.
type clusterHash uint64

var hashSeed = maphash.MakeSeed()

func hashOf(cluster xds.ClusterName) clusterHash {
	return clusterHash(maphash.Comparable(hashSeed, cluster))
}

func newLeadingIndex() leadingIndex {
	return leadingIndex{map[clusterHash]smallset.Set[resolve.Leading]{}, map[resolve.Leading][]*cacheEntry{}}
}

// piecesOf yields nothing for a spec that is for other clients.
func piecesOf(spec resolve.ResourceSpec) iter.Seq[resolve.Leading] {
	return func(yield func(resolve.Leading) bool) {
		switch spec := spec.(type) {
		case resolve.RouteConfig:
		case resolve.OutboundRoutes:
			for group := range spec.Groups.All() {
				if !yield(group) {
					return
				}
			}
		case resolve.Leading:
			yield(spec)
		}
	}
}

// list leaves out two clusters that a sidecar never loses, and to which nearly all lead.
func (x leadingIndex) list(piece resolve.Leading, present bool) {
	for _, cluster := range piece.Clusters() {
		if cluster == xds.Passthrough || cluster == xds.BlackHole {
			continue
		}
		key := hashOf(cluster)
		pieces := x.pieces[key]
		if pieces.Put(piece, present); pieces.Empty() {
			delete(x.pieces, key)
		} else {
			x.pieces[key] = pieces
		}
	}
}

func (x leadingIndex) add(entry *cacheEntry) {
	for piece := range piecesOf(entry.spec) {
		entries := x.entries[piece]
		x.entries[piece] = append(entries, entry)
		if len(entries) == 0 {
			x.list(piece, true)
		}
	}
}

func (x leadingIndex) remove(entry *cacheEntry) {
	for piece := range piecesOf(entry.spec) {
		if rest := slices.DeleteFunc(x.entries[piece], func(other *cacheEntry) bool { return other == entry }); len(rest) > 0 {
			x.entries[piece] = rest
			continue
		}
		delete(x.entries, piece)
		x.list(piece, false)
	}
}

// leads reports whether some entry of those chosen leads to a cluster.
func (x leadingIndex) leads(cluster xds.ClusterName, chosen func(*cacheEntry) bool) bool {
	for piece := range x.pieces[hashOf(cluster)].All() {
		if slices.ContainsFunc(x.entries[piece], chosen) {
			return true
		}
	}
	return false
}

// mayUse reports whether a sidecar has something that leads to a cluster, or has yet to accept what does not.
func (s *session) mayUse(cluster xds.ClusterName) bool {
	holds := func(entry *cacheEntry) bool {
		sub := s.subscriptions[entry.typ][entry.name]
		return sub != nil && sub.entry == entry
	}
	return s.engine.leading.leads(cluster, holds) || !s.stream.Settled(xds.Listener) || !s.stream.Settled(xds.Route)
}

// gain is the clusters that one spec leads to, and another before it did not.
type gain struct {
	from, to resolve.ResourceSpec
	clusters []xds.ClusterName
}

// gained remembers its last answer, which the resolution's other subscribers are about to need. The caller must not change it.
func (e *Engine) gained(sub *subscription, next resolve.Leading) []xds.ClusterName {
	r, old := sub.resolution, sub.entry
	if r.lastGain == nil || r.lastGain.from != old.spec || r.lastGain.to != next {
		isOld := func(entry *cacheEntry) bool { return entry == old }
		clusters := slices.DeleteFunc(newClusters(withoutCommon(old.spec.(resolve.Leading), next)), func(c xds.ClusterName) bool { return e.leading.leads(c, isOld) })
		r.lastGain = &gain{old.spec, next, slices.Clip(clusters)}
	}
	return r.lastGain.clusters
}

// withoutCommon returns the clusters of the pieces in which two specs differ.
func withoutCommon(old, next resolve.Leading) (had, has []xds.ClusterName) {
	gone := setOf(slices.Collect(piecesOf(old)))
	for piece := range piecesOf(next) {
		if !gone[piece] {
			has = append(has, piece.Clusters()...)
		}
		delete(gone, piece)
	}
	for piece := range gone {
		had = append(had, piece.Clusters()...)
	}
	return had, has
}

func newClusters(had, has []xds.ClusterName) []xds.ClusterName {
	old := setOf(had)
	return slices.DeleteFunc(has, func(c xds.ClusterName) bool { return old[c] })
}
