package common

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// DiscoverByEDS has the client ask for the cluster's endpoints.
func DiscoverByEDS(c *clusterv3.Cluster, v resolve.Cluster) {
	whole := v.Name.Whole()
	if v.Closed {
		whole = xds.BlackHole
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS}
	c.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: edsSource(v.EDS), ServiceName: whole.String()}
}

func edsSource(source model.EDSSource) *corev3.ConfigSource {
	switch {
	case source.Cluster == "":
		return ADSSource()
	case source.Delta:
		return GRPCSource(source.Cluster, corev3.ApiConfigSource_DELTA_GRPC)
	default:
		return GRPCSource(source.Cluster, corev3.ApiConfigSource_GRPC)
	}
}

// GRPCSource is a discovery service behind a static cluster of an Envoy's bootstrap.
func GRPCSource(cluster string, form corev3.ApiConfigSource_ApiType) *corev3.ConfigSource {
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

// DiscoverByDNS has the client resolve the endpoints' names.
func DiscoverByDNS(c *clusterv3.Cluster, kind clusterv3.Cluster_DiscoveryType, names *endpointv3.ClusterLoadAssignment) {
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: kind}
	c.LoadAssignment = names
}
