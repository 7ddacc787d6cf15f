package sidecar

import (
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setfilterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/set_filter_state/v3"
	snidfpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/sni_dynamic_forward_proxy/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// outboundStream returns the filters that pass a connection on.
func outboundStream(action resolve.StreamAction, telemetry resolve.Telemetry) (filters []*listenerv3.Filter) {
	if action.Relabels {
		filters = append(filters, offerProtocols(opaqueALPN))
	}
	if action.LookupPort != 0 {
		filters = append(filters, networkFilterNamed("sni_dynamic_forward_proxy", &snidfpv3.FilterConfig{
			DnsCacheConfig: dnsCache(), PortSpecifier: &snidfpv3.FilterConfig_PortValue{PortValue: uint32(action.LookupPort)},
		}))
	}
	proxy := tcpProxy(common.MergeTargets(action.Targets).Slice())
	proxy.IdleTimeout = common.Duration(action.IdleTimeout)
	if action.MaxDuration.Get() >= time.Millisecond {
		proxy.MaxDownstreamConnectionDuration = common.Duration(action.MaxDuration)
	}
	if action.HashesSource {
		proxy.HashPolicy = []*typev3.HashPolicy{{PolicySpecifier: &typev3.HashPolicy_SourceIp_{SourceIp: &typev3.HashPolicy_SourceIp{}}}}
	}
	if tunnel := action.Tunnel.Get(); action.Tunnel.IsSet() {
		// Envoy reads the host as a format.
		target := strings.ReplaceAll(xds.HostPort(tunnel.TargetHost, uint16(tunnel.TargetPort)), "%", "%%")
		proxy.TunnelingConfig = &tcpproxyv3.TcpProxy_TunnelingConfig{Hostname: target, UsePost: strings.EqualFold(tunnel.Protocol, "POST")}
	}
	observeTCP(proxy, telemetry, corev3.TrafficDirection_OUTBOUND)
	return append(filters, networkFilterNamed("tcp_proxy", proxy))
}

func tcpProxyTo(cluster xds.ClusterName) *tcpproxyv3.TcpProxy {
	return &tcpproxyv3.TcpProxy{StatPrefix: cluster.String(), ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: cluster.String()}}
}

func tcpProxy(targets []resolve.Target) *tcpproxyv3.TcpProxy {
	proxy := tcpProxyTo(targets[0].Cluster)
	if len(targets) > 1 {
		weighted := &tcpproxyv3.TcpProxy_WeightedCluster{}
		for _, target := range targets {
			weighted.Clusters = append(weighted.Clusters, &tcpproxyv3.TcpProxy_WeightedCluster_ClusterWeight{Name: target.Cluster.String(), Weight: max(target.Weight, 1)})
		}
		proxy.ClusterSpecifier = &tcpproxyv3.TcpProxy_WeightedClusters{WeightedClusters: weighted}
	}
	return proxy
}

// offerProtocols replaces those that the cluster offers by ALPN, for this connection.
func offerProtocols(protocols []string) *listenerv3.Filter {
	return setFilterState("envoy.network.application_protocols", strings.Join(protocols, ","))
}

// clusterChoice is the filter state that overrules a TCP proxy's cluster.
const clusterChoice = "envoy.tcp_proxy.cluster"

func setFilterState(key, format string) *listenerv3.Filter {
	text := &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: format}}
	return networkFilterNamed("set_filter_state", &setfilterstatev3.Config{OnNewConnection: []*filterstatev3.FilterStateValue{{
		Key: &filterstatev3.FilterStateValue_ObjectKey{ObjectKey: key},
		Value: &filterstatev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: text},
		}},
	}}})
}
