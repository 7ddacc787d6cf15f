package gen

import (
	"cmp"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	wrrlocalityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

const defaultConnectTimeout = 10 * time.Second

func configureEnvoy(c *clusterv3.Cluster, v resolve.Cluster) {
	if c.GetLoadAssignment() != nil {
		// Envoy's default prefers IPv6 even where it has no route.
		c.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
	}
	envoyConnections(c, v.Policy.ConnectionPool)
	envoyBalancer(c, v.Policy)
	if options := httpOptions(v.HTTP2, v.Policy.ConnectionPool); options != nil {
		c.TypedExtensionProtocolOptions = map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": typed(capDurations(options))}
	}
	c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{}
	if outlier := v.Policy.Outlier; outlier != nil {
		c.OutlierDetection = consecutiveErrorEjection(outlier)
		c.CommonLbConfig.HealthyPanicThreshold = &typev3.Percent{Value: float64(outlier.GetMinHealthPercent())}
	}
	switch {
	case !v.WeighLocalities:
	case c.GetLoadBalancingPolicy() != nil: // Envoy rejects it beside locality_weighted_lb_config.
		c.LoadBalancingPolicy = policies(lbPolicy("wrr_locality", &wrrlocalityv3.WrrLocality{EndpointPickingPolicy: c.GetLoadBalancingPolicy()}))
	default:
		c.CommonLbConfig.LocalityConfigSpecifier = &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig_{
			LocalityWeightedLbConfig: &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig{},
		}
	}
	capDurations(c)
}

func envoyConnections(c *clusterv3.Cluster, pool *networking.ConnectionPoolSettings) {
	tcp, http := pool.GetTcp(), pool.GetHttp()
	c.ConnectTimeout = cmp.Or(tcp.GetConnectTimeout(), durationpb.New(defaultConnectTimeout))
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     limit(tcp.GetMaxConnections()),
		MaxPendingRequests: limit(http.GetHttp1MaxPendingRequests()),
		MaxRequests:        limit(http.GetHttp2MaxRequests()),
		MaxRetries:         limit(http.GetMaxRetries()),
	}}}
	if keepalive := tcp.GetTcpKeepalive(); keepalive != nil {
		c.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: &corev3.TcpKeepalive{
			KeepaliveProbes:   positive(keepalive.GetProbes()),
			KeepaliveTime:     positive(uint32(keepalive.GetTime().GetSeconds())),
			KeepaliveInterval: positive(uint32(keepalive.GetInterval().GetSeconds())),
		}}
	}
}

func envoyBalancer(c *clusterv3.Cluster, policy resolve.Policy) {
	switch settings := policy.LoadBalancer; policy.Balancer(false) {
	case resolve.RingHash:
		ringHash(c, settings.GetConsistentHash())
	case resolve.Maglev:
		c.LbPolicy = clusterv3.Cluster_MAGLEV
		if size := settings.GetConsistentHash().GetMaglev().GetTableSize(); size > 0 {
			c.LbConfig = &clusterv3.Cluster_MaglevLbConfig_{MaglevLbConfig: &clusterv3.Cluster_MaglevLbConfig{TableSize: wrapperspb.UInt64(size)}}
		}
	case resolve.Random:
		c.LbPolicy = clusterv3.Cluster_RANDOM
	case resolve.Utilization:
		c.LoadBalancingPolicy = policies(lbPolicy("client_side_weighted_round_robin", capDurations(utilization(settings.GetBackendUtilization()))))
	case resolve.LeastRequest:
		c.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		if start := slowStart(settings); start != nil {
			c.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{SlowStartConfig: start}}
		}
	case resolve.RoundRobin:
		if start := slowStart(settings); start != nil {
			c.LbConfig = &clusterv3.Cluster_RoundRobinLbConfig_{RoundRobinLbConfig: &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: start}}
		}
	}
}

func slowStart(settings *networking.LoadBalancerSettings) *clusterv3.Cluster_SlowStartConfig {
	warmup := settings.GetWarmup()
	window := cmp.Or(warmup.GetDuration(), settings.GetWarmupDurationSecs())
	if window == nil {
		return nil
	}
	start := &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: window}
	if percent := warmup.GetMinimumPercent(); percent != nil {
		start.MinWeightPercent = &typev3.Percent{Value: percent.GetValue()}
	}
	if aggression := warmup.GetAggression().GetValue(); aggression > 0 {
		start.Aggression = &corev3.RuntimeDouble{DefaultValue: aggression, RuntimeKey: "upstream.slow_start.aggression"}
	}
	return start
}

// httpOptions returns nil where Envoy's default, plain HTTP/1.1, is right.
func httpOptions(http2 bool, pool *networking.ConnectionPoolSettings) *upstreamhttpv3.HttpProtocolOptions {
	http := pool.GetHttp()
	if !http2 && pool == nil {
		return nil
	}
	options := &upstreamhttpv3.HttpProtocolOptions{CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
		IdleTimeout:              cmp.Or(http.GetIdleTimeout(), pool.GetTcp().GetIdleTimeout()),
		MaxConnectionDuration:    pool.GetTcp().GetMaxConnectionDuration(),
		MaxRequestsPerConnection: positive(http.GetMaxRequestsPerConnection()),
	}}
	h1, h2 := &corev3.Http1ProtocolOptions{}, &corev3.Http2ProtocolOptions{MaxConcurrentStreams: positive(http.GetMaxConcurrentStreams())}
	if keepalive := http.GetHttp2KeepAlive(); keepalive.GetTimeout() != nil {
		h2.ConnectionKeepalive = &corev3.KeepaliveSettings{Interval: keepalive.GetInterval(), Timeout: keepalive.GetTimeout()}
	}
	if http.GetUseClientProtocol() {
		options.UpstreamProtocolOptions = &upstreamhttpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
			UseDownstreamProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_UseDownstreamHttpConfig{HttpProtocolOptions: h1, Http2ProtocolOptions: h2},
		}
		return options
	}
	explicit := &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: h1},
	}
	if http2 || http.GetH2UpgradePolicy() == networking.ConnectionPoolSettings_HTTPSettings_UPGRADE {
		explicit.ProtocolConfig = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: h2}
	}
	options.UpstreamProtocolOptions = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: explicit}
	return options
}

func consecutiveErrorEjection(outlier *networking.OutlierDetection) *clusterv3.OutlierDetection {
	detection := ejectionTiming(outlier)
	detection.AlwaysEjectOneHost = wrapperspb.Bool(true)
	if count := outlier.GetConsecutive_5XxErrors(); count != nil {
		detection.Consecutive_5Xx, detection.EnforcingConsecutive_5Xx = enforced(count.GetValue())
	}
	detection.ConsecutiveGatewayFailure, detection.EnforcingConsecutiveGatewayFailure = enforced(gatewayErrors(outlier))
	detection.FailurePercentageThreshold, detection.EnforcingFailurePercentage = enforced(outlier.GetFailurePercentageThreshold().GetValue())
	if detection.SplitExternalLocalOriginErrors = outlier.GetSplitExternalLocalOriginErrors(); detection.SplitExternalLocalOriginErrors {
		detection.ConsecutiveLocalOriginFailure = positive(outlier.GetConsecutiveLocalOriginFailures().GetValue())
		detection.EnforcingLocalOriginSuccessRate = wrapperspb.UInt32(0)
	}
	return detection
}

// enforced returns a threshold and its enforcement percentage. A threshold of zero turns the check off.
func enforced(value uint32) (threshold, percentage *wrapperspb.UInt32Value) {
	return positive(value), wrapperspb.UInt32(min(value, 1) * 100)
}
