package gen

import (
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// maxLeadPeers bounds the parts of its own tier, and those of later ones, in an aggregate that
// is not the whole. Otherwise a service's clusters would grow with the square of its names.
const maxLeadPeers = 4

// partsOf returns a gRPC cluster's parts in the order to try them, or none if it has only IP addresses.
func partsOf(v resolve.Cluster, members []member) []resolve.Part {
	if !slices.ContainsFunc(members, member.named) {
		return nil
	}
	endpoints := make([]resolve.Placed, len(members))
	for i, m := range members {
		endpoints[i] = resolve.Placed{Endpoint: m.origin, Cluster: m.shard.Cluster}
	}
	parts := v.Preference.Parts(endpoints)
	at := slices.IndexFunc(parts, func(part resolve.Part) bool { return part.Name == v.Name.Lead() })
	if at <= 0 {
		return parts
	}
	// Each leader is followed by another of its tier, so that no one part stands in for all.
	end := at
	for end < len(parts) && parts[end].Rank == parts[at].Rank {
		end++
	}
	peers, later := slices.Concat(parts[at:end], parts[:at]), parts[end:]
	return slices.Concat(peers[:min(len(peers), maxLeadPeers)], later[:min(len(later), maxLeadPeers)])
}

// aggregate has the client try each part in turn.
func aggregate(c *clusterv3.Cluster, v resolve.Cluster, parts []resolve.Part) {
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = v.Name.WithPart(part.Name, i == len(parts)-1 && ejects(v.Policy.Outlier)).String()
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
		Name: "envoy.clusters.aggregate", TypedConfig: typed(&aggregatev3.ClusterConfig{Clusters: names}),
	}}
}
