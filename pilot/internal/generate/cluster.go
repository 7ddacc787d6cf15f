package generate

import (
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

func cluster(v plan.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	c := &clusterv3.Cluster{Name: v.Name.String(), TransportSocket: upstreamTLS(v, shards)}
	members := inlineMembers(v, shards)
	hasName := slices.ContainsFunc(members, func(m member) bool { return m.Hostname != "" })
	switch {
	case !hasName:
		discoverByEDS(c, v)
	case len(members) == 1 && (v.Proxyless || v.Resolution != model.DNS):
		discoverByDNS(c, clusterv3.Cluster_LOGICAL_DNS, members)
	case v.Proxyless:
		aggregate(c, v.Name, members)
	default:
		discoverByDNS(c, clusterv3.Cluster_STRICT_DNS, members)
	}
	if v.Proxyless {
		configureGRPC(c, v)
	} else {
		configureEnvoy(c, v)
	}
	return c
}

// inlineMembers returns the endpoints that decide the cluster's type. EDS cannot carry DNS names.
func inlineMembers(v plan.Cluster, shards model.EndpointShards) []member {
	named := func(host string, port uint16) []member {
		return []member{{Address: model.Address{Hostname: host}, port: port, weight: 1, workload: &model.Workload{}}}
	}
	switch {
	case v.Name.Member == plan.IPMember || v.Resolution == model.Static:
		return nil
	case v.Name.Member != "":
		host, port, _ := plan.SplitTarget(v.Name.Member)
		return named(host, port)
	case v.Resolution == model.Alias:
		return named(v.AliasFor, v.Name.Port)
	default:
		return merge(v.Backends, shards)
	}
}

func discoverByEDS(c *clusterv3.Cluster, v plan.Cluster) {
	whole := v.Name
	if whole.Member = ""; v.Closed {
		whole = plan.BlackHole
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS}
	c.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: edsSource(v.EDS), ServiceName: whole.String()}
}

func edsSource(source model.EDSSource) *corev3.ConfigSource {
	if source.Cluster == "" {
		return adsSource()
	}
	api := &corev3.ApiConfigSource{
		ApiType:             corev3.ApiConfigSource_GRPC,
		TransportApiVersion: corev3.ApiVersion_V3,
		GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
			EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: source.Cluster},
		}}},
		SetNodeOnFirstMessageOnly: true,
	}
	if source.Delta {
		api.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: api},
		ResourceApiVersion:    corev3.ApiVersion_V3,
	}
}

func discoverByDNS(c *clusterv3.Cluster, kind clusterv3.Cluster_DiscoveryType, members []member) {
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: kind}
	groups := groupMembers(members, plan.Preference{}, plan.ByLocality)
	c.LoadAssignment = decode(appendGroups(nil, c.GetName(), groups), &endpointv3.ClusterLoadAssignment{})
}

// aggregate is the nearest that gRPC has to a cluster of several DNS names: it
// tries the IP endpoints, then each name in turn.
func aggregate(c *clusterv3.Cluster, name plan.ClusterName, members []member) {
	var parts []string
	if slices.ContainsFunc(members, func(m member) bool { return m.Hostname == "" }) {
		name.Member = plan.IPMember
		parts = append(parts, name.String())
	}
	for _, m := range members {
		if m.Hostname != "" {
			name.Member = plan.HostPort(m.Hostname, m.port)
			parts = append(parts, name.String())
		}
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
		Name: "envoy.clusters.aggregate", TypedConfig: typed(&aggregatev3.ClusterConfig{Clusters: parts}),
	}}
}
