package sidecar

import (
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// A gateway's callers are strangers. These bound what one that stalls can hold, as Envoy advises for an edge proxy.
const (
	edgeBufferBytes  = 32 << 10
	edgeStreams      = 100
	edgeWindowBytes  = 64 << 10
	handshakeTimeout = 15 * time.Second
	headersTimeout   = time.Minute
)

// GatewayListener builds that of one port. As in Istio, a gateway reports its traffic as a client does.
func GatewayListener(v resolve.GatewayListener) *listenerv3.Listener {
	l := newListener(v.Name, v.Address, v.SecondIP, corev3.TrafficDirection_OUTBOUND)
	l.PerConnectionBufferLimitBytes = wrapperspb.UInt32(edgeBufferBytes)
	if v.ReadsTLS {
		l.ListenerFilters, l.ListenerFiltersTimeout = []*listenerv3.ListenerFilter{tlsInspector()}, durationpb.New(handshakeTimeout)
	}
	httpGuards, tcpGuards := gatewayGuardFilters(v.Guard), guardNetworkFilters(v.Guard)
	for spec := range v.Chains.All() {
		if spec.TLS.Get().Mode == ir.AutoPassthrough {
			l.FilterChains = append(l.FilterChains, crossingChain(v, xds.FromSidecar, tcpGuards), crossingChain(v, xds.FromProxyless, tcpGuards))
			continue
		}
		chain := &listenerv3.FilterChain{FilterChainMatch: streamMatch(resolve.StreamRule{ServerName: spec.ServerName})}
		if spec.Routes == "" {
			chain.Filters = slices.Concat(tcpGuards, outboundStream(spec.Stream, v.Telemetry))
		} else {
			chain.Filters = []*listenerv3.Filter{networkFilterNamed("http_connection_manager", gatewayManager(v, spec, httpGuards))}
		}
		if tls := spec.TLS.Get(); spec.TLS.IsSet() && tls.Mode != ir.PassthroughTLS {
			chain.TransportSocket, chain.TransportSocketConnectTimeout = serverTLS(v, tls, spec.Routes != ""), durationpb.New(handshakeTimeout)
		}
		l.FilterChains = append(l.FilterChains, chain)
	}
	return l
}

func gatewayManager(v resolve.GatewayListener, chain resolve.GatewayChain, guards []*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	own := []*hcmv3.HttpFilter{httpFilterNamed(envoy.CORSFilter, &corsv3.Cors{}), httpFilterNamed(common.FaultFilter, &faultv3.HTTPFault{})}
	manager := connectionManager("outbound_"+v.Name, chain.Routes, v.Settings, slices.Concat(guards, own)...)
	if chain.Scoped {
		routeByScope(manager, chain.Routes)
	}
	manager.ServerName, manager.RequestHeadersTimeout = "istio-envoy", durationpb.New(headersTimeout)
	manager.Http2ProtocolOptions = &corev3.Http2ProtocolOptions{
		MaxConcurrentStreams: wrapperspb.UInt32(edgeStreams), InitialStreamWindowSize: wrapperspb.UInt32(edgeWindowBytes),
	}
	// What a caller says of its own address and certificate counts for nothing.
	manager.UseRemoteAddress, manager.XffNumTrustedHops = wrapperspb.Bool(true), v.Settings.TrustedProxies
	manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_SANITIZE_SET
	manager.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{Subject: wrapperspb.Bool(true), Cert: true, Uri: true, Dns: true}
	observeHTTP(manager, v.Telemetry, corev3.TrafficDirection_OUTBOUND)
	return manager
}

// crossingChain chooses the cluster by server name, so it need not change with the services. The prefix keeps a caller from
// naming any other cluster. A sidecar ends all TLS that offers "istio", while other TLS is checked only under STRICT.
func crossingChain(v resolve.GatewayListener, from xds.Crossing, guards []*listenerv3.Filter) *listenerv3.FilterChain {
	match := &listenerv3.FilterChainMatch{TransportProtocol: tlsTransport}
	if from == xds.FromSidecar {
		match.ApplicationProtocols = opaqueALPN
	}
	proxy := tcpProxy([]resolve.Target{{Cluster: xds.BlackHole}})
	proxy.StatPrefix = "auto_passthrough"
	observeTCP(proxy, v.Telemetry, corev3.TrafficDirection_OUTBOUND)
	choice := setFilterState(clusterChoice, from.Prefix()+"%REQUESTED_SERVER_NAME%")
	return &listenerv3.FilterChain{FilterChainMatch: match, Filters: slices.Concat([]*listenerv3.Filter{choice}, guards, []*listenerv3.Filter{networkFilterNamed("tcp_proxy", proxy)})}
}
