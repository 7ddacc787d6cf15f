package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Part is some endpoints of an aggregate cluster.
type Part struct {
	Name   string
	Rank   int
	Weight uint64
}

// Placed is an endpoint with its cluster.
type Placed struct {
	*model.Endpoint
	Cluster string
}

// Parts returns the parts in the order to try them: the nearest, and then the heaviest.
// The IP endpoints count as their nearest tier.
func (p Preference) Parts(endpoints []Placed) []Part {
	shares := make([]Share, len(endpoints))
	for i, e := range endpoints {
		shares[i] = Share{e.Workload.Locality, uint64(max(e.Workload.Weight, 1))}
	}
	p.Divide(shares)
	var parts []Part
	places, rank := map[string]int{}, p.Ranking()
	for i, e := range endpoints {
		part := Part{xds.PartOf(e.Address, e.Port), rank(e.Workload, e.Cluster), shares[i].Weight}
		switch at, listed := places[part.Name]; {
		case part.Weight == 0:
		case !listed:
			places[part.Name] = len(parts)
			parts = append(parts, part)
		case part.Rank < parts[at].Rank:
			parts[at] = part
		case part.Rank == parts[at].Rank:
			parts[at].Weight += part.Weight
		}
	}
	slices.SortFunc(parts, func(a, b Part) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.Weight, a.Weight),
			model.TrueFirst(a.Name == xds.IPMember, b.Name == xds.IPMember), cmp.Compare(a.Name, b.Name))
	})
	return parts
}

// firstTier returns the parts that share a cluster's calls. There are none unless it is an aggregate.
func (r Resolver) firstTier(name xds.ClusterName) []Part {
	to, ok := r.Destination(name)
	// Dividing calls at random would take a hash's affinity away.
	if !ok || to.Service.DNSEndpoints == nil || r.Lowering.Policy(to.policy).Algorithm() == ir.RingHash {
		return nil
	}
	backends := r.backends(to)
	var usable []Placed
	for cluster, endpoints := range to.Service.DNSEndpoints {
		for i, e := range endpoints {
			_, direct := backends.Reach.Via(e.Workload.Network, cluster)
			if e.ServicePort == name.Port && e.Health == model.Ready && (direct || e.Hostname == "") && backends.Excludes(e.Workload, cluster) == "" {
				usable = append(usable, Placed{&endpoints[i], cluster})
			}
		}
	}
	parts := r.preference(to).Parts(usable)
	if end := slices.IndexFunc(parts, func(part Part) bool { return part.Rank != parts[0].Rank }); end >= 0 {
		parts = parts[:end]
	}
	return parts[:min(len(parts), model.MaxBalancedNames)]
}

// splitter divides targets among their parts. It keeps each cluster's first tier, for the routes to come.
type splitter struct {
	Resolver
	tiers map[xds.ClusterName][]Part
}

func (s splitter) split(list model.List[Target]) model.List[Target] {
	total, divided := 0.0, false
	for target := range list.All() {
		tier, known := s.tiers[target.Cluster]
		if !known && target.Cluster != xds.BlackHole && s.Client.Proxyless() {
			tier = s.firstTier(target.Cluster)
			s.tiers[target.Cluster] = tier
		}
		total, divided = total+float64(target.Weight), divided || len(tier) > 1
	}
	if !divided {
		return list
	}
	const units = 1e8
	var targets []Target
	for target := range list.All() {
		parts, sum := s.tiers[target.Cluster], 0.0
		if len(parts) == 0 {
			parts = []Part{{Weight: 1}}
		}
		for _, part := range parts {
			sum += float64(part.Weight)
		}
		for i, part := range parts {
			name := target.Cluster
			if i > 0 { // The whole cluster starts with the first.
				name = name.LedBy(part.Name)
			}
			targets = append(targets, Target{Cluster: name, Weight: max(uint32(units*float64(target.Weight)/total*float64(part.Weight)/sum), 1)})
		}
	}
	return model.ListOf(targets...)
}
