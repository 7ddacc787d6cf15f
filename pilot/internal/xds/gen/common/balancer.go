package common

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	weightedv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/client_side_weighted_round_robin/v3"
	wrrlocalityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// RingHash has a cluster balance by hash, on a ring of at least a size, which may be 0.
func RingHash(c *clusterv3.Cluster, size uint64) {
	const defaultSize = 1024
	c.LbPolicy = clusterv3.Cluster_RING_HASH
	c.LbConfig = &clusterv3.Cluster_RingHashLbConfig_{RingHashLbConfig: &clusterv3.Cluster_RingHashLbConfig{
		MinimumRingSize: wrapperspb.UInt64(cmp.Or(size, defaultSize)), MaximumRingSize: wrapperspb.UInt64(ir.MaxRingSize),
	}}
}

// LBPolicy is one of the load balancing extensions.
func LBPolicy(name string, config proto.Message) *clusterv3.LoadBalancingPolicy_Policy {
	return &clusterv3.LoadBalancingPolicy_Policy{TypedExtensionConfig: &corev3.TypedExtensionConfig{
		Name: "envoy.load_balancing_policies." + name, TypedConfig: Typed(config),
	}}
}

// LBPolicies is a list of which a client takes the first that it has.
func LBPolicies(list ...*clusterv3.LoadBalancingPolicy_Policy) *clusterv3.LoadBalancingPolicy {
	return &clusterv3.LoadBalancingPolicy{Policies: list}
}

// WithinLocalities picks a locality by its weight, and then an endpoint of that by policies.
func WithinLocalities(policies *clusterv3.LoadBalancingPolicy) *clusterv3.LoadBalancingPolicy {
	return LBPolicies(LBPolicy("wrr_locality", &wrrlocalityv3.WrrLocality{EndpointPickingPolicy: policies}))
}

// UtilizationPolicy is the name of the extension that Utilization configures.
const UtilizationPolicy = "client_side_weighted_round_robin"

// Utilization weighs endpoints by the load that they report.
func Utilization(weights ir.UtilizationWeights) *weightedv3.ClientSideWeightedRoundRobin {
	policy := &weightedv3.ClientSideWeightedRoundRobin{
		BlackoutPeriod:                     Duration(weights.Blackout),
		WeightExpirationPeriod:             Duration(weights.Expiration),
		WeightUpdatePeriod:                 Duration(weights.UpdatePeriod),
		MetricNamesForComputingUtilization: weights.Metrics.Slice(),
	}
	if weights.ErrorPenaltyPercent > 0 {
		policy.ErrorUtilizationPenalty = wrapperspb.Float(float32(weights.ErrorPenaltyPercent) / 100)
	}
	return policy
}

// EjectionTiming starts a cluster's outlier detection. The model has no success-rate ejection, which is on unless told.
func EjectionTiming(outlier ir.OutlierDetection) *clusterv3.OutlierDetection {
	return &clusterv3.OutlierDetection{
		Interval:             Duration(outlier.Interval),
		BaseEjectionTime:     Duration(outlier.BaseEjectionTime),
		MaxEjectionPercent:   Positive(outlier.MaxEjectionPercent),
		EnforcingSuccessRate: wrapperspb.UInt32(0),
	}
}
