package gen

import (
	"cmp"
	"math"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	weightedv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/client_side_weighted_round_robin/v3"
	leastrequestv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/least_request/v3"
	roundrobinv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	wrrlocalityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func configureGRPC(c *clusterv3.Cluster, v resolve.Cluster) {
	// gRPC's own default is 1,024. Java before 1.68.3 takes a larger limit than this for a negative one.
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxRequests: limit(cmp.Or(v.Policy.ConnectionPool.GetHttp().GetHttp2MaxRequests(), math.MaxInt32)),
	}}}
	if v.Sticky {
		c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{OverrideHostStatus: &corev3.HealthStatusSet{
			Statuses: []corev3.HealthStatus{corev3.HealthStatus_UNKNOWN, corev3.HealthStatus_HEALTHY},
		}}
	}
	switch v.Policy.Balancer(true) {
	case resolve.RingHash:
		ringHash(c, v.Policy.LoadBalancer.GetConsistentHash())
	case resolve.LeastRequest:
		c.LoadBalancingPolicy = withinLocalities("least_request", &leastrequestv3.LeastRequest{})
	case resolve.Utilization:
		c.LoadBalancingPolicy = withinLocalities("client_side_weighted_round_robin", utilization(v.Policy.LoadBalancer.GetBackendUtilization()))
	}
}

// limit takes zero to mean none.
func limit(value int32) *wrapperspb.UInt32Value {
	return wrapperspb.UInt32(cmp.Or(uint32(value), math.MaxUint32))
}

func ringHash(c *clusterv3.Cluster, hash *networking.LoadBalancerSettings_ConsistentHashLB) {
	c.LbPolicy = clusterv3.Cluster_RING_HASH
	size := cmp.Or(hash.GetRingHash().GetMinimumRingSize(), hash.GetMinimumRingSize(), 1024) //nolint:staticcheck // Older rules have it.
	c.LbConfig = &clusterv3.Cluster_RingHashLbConfig_{RingHashLbConfig: &clusterv3.Cluster_RingHashLbConfig{
		MinimumRingSize: wrapperspb.UInt64(size), MaximumRingSize: wrapperspb.UInt64(config.MaxRingSize),
	}}
}

// withinLocalities asks for a policy in the form of a preference list, in which
// a client that lacks the policy goes on to round robin instead of rejecting it.
func withinLocalities(name string, policy proto.Message) *clusterv3.LoadBalancingPolicy {
	return policies(lbPolicy("wrr_locality", &wrrlocalityv3.WrrLocality{
		EndpointPickingPolicy: policies(lbPolicy(name, policy), lbPolicy("round_robin", &roundrobinv3.RoundRobin{})),
	}))
}

func policies(list ...*clusterv3.LoadBalancingPolicy_Policy) *clusterv3.LoadBalancingPolicy {
	return &clusterv3.LoadBalancingPolicy{Policies: list}
}

func lbPolicy(name string, policy proto.Message) *clusterv3.LoadBalancingPolicy_Policy {
	return &clusterv3.LoadBalancingPolicy_Policy{TypedExtensionConfig: &corev3.TypedExtensionConfig{
		Name: "envoy.load_balancing_policies." + name, TypedConfig: typed(policy),
	}}
}

func utilization(settings *networking.LoadBalancerSettings_BackendUtilizationLB) *weightedv3.ClientSideWeightedRoundRobin {
	policy := &weightedv3.ClientSideWeightedRoundRobin{
		BlackoutPeriod:                     settings.GetWeightStabilizationPeriod(),
		WeightExpirationPeriod:             settings.GetWeightExpirationPeriod(),
		WeightUpdatePeriod:                 settings.GetWeightUpdatePeriod(),
		MetricNamesForComputingUtilization: settings.GetMetricNamesForComputingUtilization(),
	}
	if percent := settings.GetErrorUtilizationPenaltyPercent(); percent > 0 {
		policy.ErrorUtilizationPenalty = wrapperspb.Float(float32(percent) / 100)
	}
	return policy
}

// positive takes zero to mean unset.
func positive[N int32 | uint32](value N) *wrapperspb.UInt32Value {
	if value <= 0 {
		return nil
	}
	return wrapperspb.UInt32(uint32(value))
}
