package grpc

import (
	"cmp"
	"math"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	leastrequestv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/least_request/v3"
	roundrobinv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// Cluster builds a cluster whose policy has been lowered.
func Cluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	shards = endpoints.Narrow(v.Backends, shards)
	c := &clusterv3.Cluster{Name: v.Name.String(), TransportSocket: upstreamTLS(v, shards)}
	inline := endpoints.InlineOf(v, shards)
	var parts []resolve.Part
	if inline.Len() > 1 {
		parts = inline.Parts()
	}
	switch {
	case len(parts) > 0:
		aggregate(c, v, parts)
	case inline.Len() == 1 && inline.HasNames():
		common.DiscoverByDNS(c, clusterv3.Cluster_LOGICAL_DNS, inline.Assignment(resolve.Preference{}))
	default:
		common.DiscoverByEDS(c, v)
	}
	if len(parts) == 0 {
		c.OutlierDetection = failurePercentageEjection(v, shards)
	}
	if len(parts) == 0 && v.ReportsLoad {
		c.LrsServer = &corev3.ConfigSource{ConfigSourceSpecifier: &corev3.ConfigSource_Self{Self: &corev3.SelfConfigSource{}}}
	}
	// gRPC's own default is 1,024. Java before 1.68.3 takes a larger limit than this for a negative one.
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxRequests: wrapperspb.UInt32(cmp.Or(v.Policy.ConnectionPool.Get().HTTP.MaxRequests, math.MaxInt32)),
	}}}
	if v.Sticky {
		c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{OverrideHostStatus: &corev3.HealthStatusSet{
			Statuses: []corev3.HealthStatus{corev3.HealthStatus_UNKNOWN, corev3.HealthStatus_HEALTHY},
		}}
	}
	switch balancer := v.Policy.LoadBalancer.Get(); balancer.Algorithm {
	case ir.RingHash:
		common.RingHash(c, balancer.MinRingSize)
	case ir.LeastRequest:
		c.LoadBalancingPolicy = orRoundRobin("least_request", &leastrequestv3.LeastRequest{})
	case ir.Utilization:
		c.LoadBalancingPolicy = orRoundRobin(common.UtilizationPolicy, common.Utilization(balancer.Utilization.Get()))
	}
	return c
}

// orRoundRobin asks for a policy in the form of a preference list, in which
// a client that lacks the policy goes on to round robin instead of rejecting it.
func orRoundRobin(name string, policy proto.Message) *clusterv3.LoadBalancingPolicy {
	return common.WithinLocalities(common.LBPolicies(common.LBPolicy(name, policy), common.LBPolicy("round_robin", &roundrobinv3.RoundRobin{})))
}

// aggregate has the client try each part in turn.
func aggregate(c *clusterv3.Cluster, v resolve.Cluster, parts []resolve.Part) {
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = v.Name.WithPart(part.Name, i == len(parts)-1 && ejects(v.Policy.Outlier.Get())).String()
	}
	c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
		Name: "envoy.clusters.aggregate", TypedConfig: common.Typed(&aggregatev3.ClusterConfig{Clusters: names}),
	}}
}
