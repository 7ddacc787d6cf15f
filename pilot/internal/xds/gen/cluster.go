package gen

import (
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func cluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	shards = narrow(v.Backends, shards)
	c := &clusterv3.Cluster{Name: v.Name.String(), TransportSocket: upstreamTLS(v, shards)}
	members := inlineMembers(v, shards)
	var parts []resolve.Part
	if v.Proxyless && len(members) > 1 {
		parts = partsOf(v, members)
	}
	switch {
	case len(parts) > 0:
		aggregate(c, v, parts)
	case !slices.ContainsFunc(members, member.named) || v.Proxyless && len(members) > 1:
		discoverByEDS(c, v)
	case len(members) == 1 && (v.Proxyless || v.Resolution != model.DNS):
		discoverByDNS(c, clusterv3.Cluster_LOGICAL_DNS, groupMembers(members, resolve.Preference{}, resolve.ByLocality))
	default:
		discoverByDNS(c, clusterv3.Cluster_STRICT_DNS, groupMembers(members, v.Preference, resolve.ByLocality))
	}
	if !v.Proxyless {
		configureEnvoy(c, v)
		return c
	}
	configureGRPC(c, v)
	if len(parts) == 0 {
		c.OutlierDetection = failurePercentageEjection(v, shards)
	}
	return c
}

// inlineMembers returns the endpoints that decide the cluster's type. EDS cannot carry DNS names.
func inlineMembers(v resolve.Cluster, shards model.EndpointShards) []member {
	named := func(host string, port uint16) []member {
		return []member{{Address: model.Address{Hostname: host}, port: port, weight: 1, workload: &model.Workload{}}}
	}
	switch part := v.Name.Part(); {
	case part == xds.IPMember || v.Resolution == model.Static:
		return nil
	case part != "":
		host, port, _ := xds.SplitTarget(part)
		return named(host, port)
	case v.Resolution == model.Alias:
		return named(v.AliasFor, v.Name.Port)
	default:
		return merge(v.Backends, shards)
	}
}

func discoverByEDS(c *clusterv3.Cluster, v resolve.Cluster) {
	whole := v.Name
	if whole.Member = ""; v.Closed {
		whole = xds.BlackHole
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS}
	c.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: edsSource(v.EDS), ServiceName: whole.String()}
}

func edsSource(source model.EDSSource) *corev3.ConfigSource {
	switch {
	case source.Cluster == "":
		return adsSource()
	case source.Delta:
		return grpcSource(source.Cluster, corev3.ApiConfigSource_DELTA_GRPC)
	default:
		return grpcSource(source.Cluster, corev3.ApiConfigSource_GRPC)
	}
}

// grpcSource is a discovery service behind a static cluster of an Envoy's bootstrap.
func grpcSource(cluster string, form corev3.ApiConfigSource_ApiType) *corev3.ConfigSource {
	api := &corev3.ApiConfigSource{
		ApiType:             form,
		TransportApiVersion: corev3.ApiVersion_V3,
		GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
			EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: cluster},
		}}},
		SetNodeOnFirstMessageOnly: true,
	}
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: api},
		ResourceApiVersion:    corev3.ApiVersion_V3,
	}
}

func discoverByDNS(c *clusterv3.Cluster, kind clusterv3.Cluster_DiscoveryType, groups []group) {
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: kind}
	c.LoadAssignment = decode(appendGroups(nil, c.GetName(), groups), &endpointv3.ClusterLoadAssignment{})
}
