package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A sidecar has a listener or a virtual host for every service. To go through those for each
// sidecar, whenever a cluster comes or goes, would cost the square of the mesh.

// leadingIndex holds the entries of sidecars' listeners and route tables, under each cluster that they lead to. The engine's mutex guards it.
type leadingIndex map[xds.ClusterName]map[*cacheEntry]struct{}

// clustersOf returns those of a spec that is for sidecars.
func clustersOf(spec resolve.ResourceSpec) []xds.ClusterName {
	leading, leads := spec.(resolve.Leading)
	if _, ofOneHost := spec.(resolve.RouteConfig); !leads || ofOneHost {
		return nil
	}
	// A sidecar never loses these two, and nearly all lead to one.
	return slices.DeleteFunc(leading.Clusters(), func(name xds.ClusterName) bool { return name == xds.Passthrough || name == xds.BlackHole })
}

func (x leadingIndex) add(entry *cacheEntry) {
	for _, cluster := range clustersOf(entry.spec) {
		entries := x[cluster]
		insert(&entries, entry)
		x[cluster] = entries
	}
}

func (x leadingIndex) remove(entry *cacheEntry) {
	for _, cluster := range clustersOf(entry.spec) {
		delete(x[cluster], entry)
		if len(x[cluster]) == 0 {
			delete(x, cluster)
		}
	}
}

// mayUse reports whether a sidecar has something that leads to a cluster, or has yet to accept what does not.
func (s *session) mayUse(cluster xds.ClusterName) bool {
	for entry := range s.engine.leading[cluster] {
		if sub := s.subscriptions[entry.typ][entry.name]; sub != nil && sub.entry == entry {
			return true
		}
	}
	return !s.stream.Settled(xds.Listener) || !s.stream.Settled(xds.Route)
}

// gain is the clusters that one spec leads to, and another before it did not.
type gain struct {
	from, to resolve.Leading
	clusters []xds.ClusterName
}

// gained remembers its last answer, which the resolution's other subscribers are about to need. The caller must not change it.
func (r *resolution) gained(from, to resolve.Leading) []xds.ClusterName {
	if r.lastGain == nil || r.lastGain.from != from || r.lastGain.to != to {
		r.lastGain = &gain{from, to, newClusters(from, to)}
	}
	return r.lastGain.clusters
}

func newClusters(old, next resolve.Leading) []xds.ClusterName {
	had := setOf(old.Clusters())
	return slices.Clip(slices.DeleteFunc(next.Clusters(), func(c xds.ClusterName) bool { return had[c] }))
}
