package envoy

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// Cluster builds a cluster with its policy.
func Cluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	shards = endpoints.Narrow(v.Backends, shards)
	c := PlaintextCluster(v, shards)
	c.TransportSocket = upstreamTLS(v, shards)
	return c
}

// PlaintextCluster is Cluster without a transport socket. The shards have been narrowed.
func PlaintextCluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	c := &clusterv3.Cluster{Name: v.Name.String(), CommonLbConfig: &clusterv3.Cluster_CommonLbConfig{}}
	switch inline := endpoints.InlineOf(v, shards); {
	case v.Closed: // With EDS, Envoy would go on using the version before until endpoints came.
		c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
	case !inline.HasNames():
		common.DiscoverByEDS(c, v)
	case inline.Len() == 1 && v.Resolution != model.DNS:
		common.DiscoverByDNS(c, clusterv3.Cluster_LOGICAL_DNS, inline.Assignment(resolve.Preference{}))
	default:
		common.DiscoverByDNS(c, clusterv3.Cluster_STRICT_DNS, inline.Assignment(v.Preference.Get()))
	}
	if c.GetLoadAssignment() != nil {
		// Envoy's default prefers IPv6 even where it has no route.
		c.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
	}
	SetConnectionPool(c, v.Policy.ConnectionPool, v.HTTP2)
	setBalancer(c, v.Policy.LoadBalancer.Get())
	if outlier := v.Policy.Outlier.Get(); v.Policy.Outlier.IsSet() {
		c.OutlierDetection = consecutiveErrorEjection(outlier)
		c.CommonLbConfig.HealthyPanicThreshold = &typev3.Percent{Value: float64(outlier.MinHealthPercent)}
	}
	switch {
	case !v.WeighLocalities:
	case c.GetLoadBalancingPolicy() != nil: // Envoy rejects it beside locality_weighted_lb_config.
		c.LoadBalancingPolicy = common.WithinLocalities(c.GetLoadBalancingPolicy())
	default:
		c.CommonLbConfig.LocalityConfigSpecifier = &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig_{
			LocalityWeightedLbConfig: &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig{},
		}
	}
	return c
}

func setBalancer(c *clusterv3.Cluster, balancer ir.LoadBalancer) {
	switch start := slowStart(balancer.SlowStart.Get()); balancer.Algorithm {
	case ir.RingHash:
		common.RingHash(c, balancer.MinRingSize)
	case ir.Maglev:
		c.LbPolicy = clusterv3.Cluster_MAGLEV
		if size := balancer.MaglevTableSize; size > 0 {
			c.LbConfig = &clusterv3.Cluster_MaglevLbConfig_{MaglevLbConfig: &clusterv3.Cluster_MaglevLbConfig{TableSize: wrapperspb.UInt64(size)}}
		}
	case ir.Random:
		c.LbPolicy = clusterv3.Cluster_RANDOM
	case ir.Utilization:
		c.LoadBalancingPolicy = common.LBPolicies(common.LBPolicy(common.UtilizationPolicy, common.Utilization(balancer.Utilization.Get())))
	case ir.LeastRequest:
		c.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		if start != nil {
			c.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{SlowStartConfig: start}}
		}
	case ir.RoundRobin, ir.Passthrough: // Nothing intercepts traffic, so there is no dialled address to pass it to.
		if start != nil {
			c.LbConfig = &clusterv3.Cluster_RoundRobinLbConfig_{RoundRobinLbConfig: &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: start}}
		}
	}
}

func slowStart(start ir.SlowStart) *clusterv3.Cluster_SlowStartConfig {
	if !start.Window.IsSet() {
		return nil
	}
	config := &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: common.Duration(start.Window)}
	if start.MinimumPercent.IsSet() {
		config.MinWeightPercent = &typev3.Percent{Value: start.MinimumPercent.Get()}
	}
	if start.Aggression > 0 {
		config.Aggression = &corev3.RuntimeDouble{DefaultValue: start.Aggression, RuntimeKey: "upstream.slow_start.aggression"}
	}
	return config
}

func consecutiveErrorEjection(outlier ir.OutlierDetection) *clusterv3.OutlierDetection {
	detection := common.EjectionTiming(outlier)
	detection.AlwaysEjectOneHost = wrapperspb.Bool(true)
	if outlier.ServerErrors.IsSet() {
		detection.Consecutive_5Xx, detection.EnforcingConsecutive_5Xx = enforced(outlier.ServerErrors.Get())
	}
	detection.ConsecutiveGatewayFailure, detection.EnforcingConsecutiveGatewayFailure = enforced(outlier.GatewayErrors)
	detection.FailurePercentageThreshold, detection.EnforcingFailurePercentage = enforced(outlier.FailurePercent)
	if outlier.SplitLocalOriginErrors {
		detection.SplitExternalLocalOriginErrors = true
		detection.ConsecutiveLocalOriginFailure = common.Positive(outlier.LocalOriginFailures)
		detection.EnforcingLocalOriginSuccessRate = wrapperspb.UInt32(0)
	}
	return detection
}

// enforced returns a threshold and its enforcement percentage. A threshold of zero turns the check off.
func enforced(value uint32) (threshold, percentage *wrapperspb.UInt32Value) {
	return common.Positive(value), wrapperspb.UInt32(min(value, 1) * 100)
}
