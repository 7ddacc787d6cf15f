package endpoints

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// Summary is what a cluster needs to know of the endpoints that get its traffic.
type Summary struct {
	Any bool
	// Secured means that they, or for a sidecar some of them, are called with the mesh's certificates.
	Secured bool
}

// Summarize looks at the endpoints behind a cluster, DNS names included.
func Summarize(backends resolve.Backends, shards model.EndpointShards) Summary {
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	members := merger{Backends: backends, shards: shards, withNames: true, scratch: work}.members()
	return Summary{Any: len(members) > 0, Secured: slices.ContainsFunc(members, func(m member) bool { return m.secured })}
}

// Count returns the number of addresses that a client gets over EDS.
func Count(v resolve.Cluster, shards model.EndpointShards) (count int) {
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	members := merger{Backends: v.Backends, shards: shards, scratch: work}.members()
	if v.Preference.Get().Distribute.Empty() && v.Backends.Reach.Gateways.Empty() {
		return len(members)
	}
	for _, g := range groupMembers(members, v.Preference.Get(), resolve.ByLocality) {
		count += len(g.members)
	}
	return count
}
