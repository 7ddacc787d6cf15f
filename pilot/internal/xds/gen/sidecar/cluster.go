package sidecar

import (
	"cmp"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	dfpclusterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dynamic_forward_proxy/v3"
	dfpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/dynamic_forward_proxy/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/proxy_protocol/v3"
	rawbufferv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/raw_buffer/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// Cluster builds one port of a service.
func Cluster(v resolve.Cluster, shards model.EndpointShards) *clusterv3.Cluster {
	shards = endpoints.Narrow(v.Backends, shards)
	c := envoy.PlaintextCluster(v, shards)
	switch {
	case v.Resolution == model.Passthrough:
		keepDestination(c, v.TargetPort)
	case v.Resolution == model.DynamicDNS:
		resolveEachHost(c)
	case c.GetLoadAssignment() != nil:
		c.RespectDnsTtl = true //nolint:staticcheck // Its successor is not in the Envoys that Istio's proxies are built on.
		if v.Families == (model.Families{IPv6: true}) {
			c.DnsLookupFamily = clusterv3.Cluster_V6_ONLY
		}
	}
	if c.GetOutlierDetection() != nil {
		c.OutlierDetection.AlwaysEjectOneHost = nil // As in Istio, maxEjectionPercent holds for a small cluster too.
	}
	setUpstreamTLS(c, v, shards)
	if tls := v.Policy.TLS.Get(); v.Resolution == model.DynamicDNS || v.Policy.RequiresTLS() && tls.Mode != ir.MeshTLS && tls.SNI == "" && strings.HasPrefix(v.Name.Host, "*") {
		nameServerByHost(c, !tls.SkipVerify && tls.SubjectAltNames.Empty())
	}
	if v.Policy.ProxyProtocol.IsSet() {
		sendProxyProtocol(c, v.Policy.ProxyProtocol.Get())
	}
	if budget := v.Policy.RetryBudget.Get(); v.Policy.RetryBudget.IsSet() {
		const defaultPercent = 20
		c.GetCircuitBreakers().GetThresholds()[0].RetryBudget = &clusterv3.CircuitBreakers_Thresholds_RetryBudget{
			BudgetPercent: &typev3.Percent{Value: min(max(budget.Percent.Or(defaultPercent), 0), 100)}, MinRetryConcurrency: common.Positive(budget.MinConcurrency),
			BudgetInterval: common.Duration(budget.Interval),
		}
	}
	observeCluster(c, v.Service)
	return c
}

// OwnCluster builds one that stands for no service.
func OwnCluster(v resolve.OwnCluster) *clusterv3.Cluster {
	c := &clusterv3.Cluster{Name: v.Name.String()}
	envoy.SetConnectionPool(c, ir.Some(v.Pool), v.Protocol == model.HTTP2)
	switch {
	case v.Name == xds.BlackHole:
		c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
	case v.Socket != "":
		fixEndpoint(c, &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: v.Socket}}})
	case v.Endpoint.Addr().IsLoopback():
		fixEndpoint(c, socketAddress(v.Endpoint))
	default:
		keepDestination(c, v.Endpoint.Port())
		if v.IsInbound() {
			c.UpstreamBindConfig = uncapturedSource(v.Families)
		}
	}
	observeCluster(c, v.Service)
	return c
}

// provideBalancer is for a kind of cluster that chooses its endpoints itself.
func provideBalancer(c *clusterv3.Cluster) {
	c.LbPolicy, c.LbConfig, c.LoadBalancingPolicy, c.CommonLbConfig, c.EdsClusterConfig = clusterv3.Cluster_CLUSTER_PROVIDED, nil, nil, nil, nil
}

// keepDestination sends each connection to the address that was dialled, and to its port too unless one is given.
func keepDestination(c *clusterv3.Cluster, port uint16) {
	provideBalancer(c)
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_ORIGINAL_DST}
	c.CleanupInterval = durationpb.New(time.Minute) // By default, idle connections are closed every five seconds.
	if port != 0 {
		c.LbConfig = &clusterv3.Cluster_OriginalDstLbConfig_{OriginalDstLbConfig: &clusterv3.Cluster_OriginalDstLbConfig{UpstreamPortOverride: wrapperspb.UInt32(uint32(port))}}
	}
}

// dnsCache must be the same wherever it is named.
func dnsCache() *dfpv3.DnsCacheConfig {
	return &dfpv3.DnsCacheConfig{Name: "dynamic_dns", DnsLookupFamily: clusterv3.Cluster_ALL}
}

func resolveEachHost(c *clusterv3.Cluster) {
	provideBalancer(c)
	c.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
		Name: "envoy.clusters.dynamic_forward_proxy",
		TypedConfig: common.Typed(&dfpclusterv3.ClusterConfig{
			ClusterImplementationSpecifier: &dfpclusterv3.ClusterConfig_DnsCacheConfig{DnsCacheConfig: dnsCache()},
			AllowInsecureClusterOptions:    true, // A rule may name the certificate that it expects.
		}),
	}}
}

// nameServerByHost takes the server's name for TLS from each request.
func nameServerByHost(c *clusterv3.Cluster, verify bool) {
	for name, packed := range c.GetTypedExtensionProtocolOptions() {
		options := &upstreamhttpv3.HttpProtocolOptions{}
		if packed.UnmarshalTo(options) == nil {
			options.UpstreamHttpProtocolOptions = &corev3.UpstreamHttpProtocolOptions{AutoSni: true, AutoSanValidation: verify}
			c.TypedExtensionProtocolOptions[name] = common.Typed(options)
		}
	}
}

func fixEndpoint(c *clusterv3.Cluster, address *corev3.Address) {
	c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
	c.LoadAssignment = &endpointv3.ClusterLoadAssignment{ClusterName: c.GetName(), Endpoints: []*endpointv3.LocalityLbEndpoints{{
		LbEndpoints: []*endpointv3.LbEndpoint{{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}}}},
	}}}
}

// uncapturedSource has connections come from the addresses that the capture rules let pass.
func uncapturedSource(families model.Families) *corev3.BindConfig {
	from := func(ip string) *corev3.SocketAddress {
		return &corev3.SocketAddress{Address: ip, PortSpecifier: &corev3.SocketAddress_PortValue{}}
	}
	switch {
	case families.IPv4 && families.IPv6:
		return &corev3.BindConfig{SourceAddress: from("127.0.0.6"), ExtraSourceAddresses: []*corev3.ExtraSourceAddress{{Address: from("::6")}}}
	case families.IPv6:
		return &corev3.BindConfig{SourceAddress: from("::6")}
	default:
		return &corev3.BindConfig{SourceAddress: from("127.0.0.6")}
	}
}

func sendProxyProtocol(c *clusterv3.Cluster, version uint8) {
	config := &corev3.ProxyProtocolConfig{Version: corev3.ProxyProtocolConfig_V1}
	if version > 1 {
		config.Version = corev3.ProxyProtocolConfig_V2
	}
	named := func(name string, config proto.Message) *corev3.TransportSocket {
		return &corev3.TransportSocket{Name: "envoy.transport_sockets." + name, ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: common.Typed(config)}}
	}
	// The endpoints that have a transport socket of their own go without it, since a sidecar would not know its header.
	inner := cmp.Or(c.GetTransportSocket(), named("raw_buffer", &rawbufferv3.RawBuffer{}))
	c.TransportSocket = named("upstream_proxy_protocol", &proxyprotocolv3.ProxyProtocolUpstreamTransport{Config: config, TransportSocket: inner})
}
