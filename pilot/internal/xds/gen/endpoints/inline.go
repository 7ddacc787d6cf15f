package endpoints

import (
	"slices"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Inline is the endpoints that decide a cluster's type. EDS cannot carry DNS names, so those go in the cluster itself.
type Inline struct {
	cluster resolve.Cluster
	members []member
}

// InlineOf takes shards that have been narrowed.
func InlineOf(v resolve.Cluster, shards model.EndpointShards) Inline {
	named := func(host string, port uint16) Inline {
		return Inline{v, []member{{Address: model.Address{Hostname: host}, port: port, weight: 1, workload: &model.Workload{}}}}
	}
	switch part := v.Name.Part(); {
	case part == xds.IPMember || v.Resolution == model.Static || v.Resolution == model.Passthrough || v.Resolution == model.DynamicDNS:
		return Inline{}
	case part != "":
		host, port, _ := xds.SplitTarget(part)
		return named(host, port)
	case v.Resolution == model.Alias:
		return named(v.AliasFor, v.Name.Port)
	default:
		return Inline{v, merge(v.Backends, shards)}
	}
}

// Len counts the endpoints.
func (in Inline) Len() int { return len(in.members) }

// HasNames reports whether any is a DNS name.
func (in Inline) HasNames() bool { return slices.ContainsFunc(in.members, member.named) }

// Assignment arranges the endpoints by a preference.
func (in Inline) Assignment(preference resolve.Preference) *endpointv3.ClusterLoadAssignment {
	return decode(appendGroups(nil, in.cluster.Name.String(), groupMembers(in.members, preference, resolve.ByLocality)))
}

// Parts returns a gRPC cluster's parts in the order to try them, or none if it has only IP addresses.
func (in Inline) Parts() []resolve.Part { return partsOf(in.cluster, in.members) }

// maxLeadPeers bounds the parts of its own tier, and those of later ones, in an aggregate that
// is not the whole. Otherwise a service's clusters would grow with the square of its names.
const maxLeadPeers = 4

func partsOf(v resolve.Cluster, members []member) []resolve.Part {
	if !slices.ContainsFunc(members, member.named) {
		return nil
	}
	endpoints := make([]resolve.Placed, len(members))
	for i, m := range members {
		endpoints[i] = resolve.Placed{Endpoint: m.origin, Cluster: m.shard.Cluster}
	}
	parts := v.Preference.Get().Parts(endpoints)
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
