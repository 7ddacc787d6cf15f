package sidecar

import (
	"net/netip"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	httpinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/http_inspector/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// The transport and application protocols that Envoy's inspectors report.
const tlsTransport, rawTransport = "tls", "raw_buffer"

var plainHTTP = []string{"http/1.0", "http/1.1", "h2c"}

// speakFirstTimeout ends the sniffing of a silent connection, on a listener where some server may speak first.
const speakFirstTimeout = time.Second

func newListener(name string, address netip.AddrPort, secondIP netip.Addr, direction corev3.TrafficDirection) *listenerv3.Listener {
	l := &listenerv3.Listener{Name: name, Address: socketAddress(address), TrafficDirection: direction}
	if secondIP.IsValid() {
		l.AdditionalAddresses = []*listenerv3.AdditionalAddress{{Address: socketAddress(netip.AddrPortFrom(secondIP, address.Port()))}}
	}
	return l
}

// limitSniffing lets a silent connection wait for ever, unless the mesh or a server that speaks first needs an end.
func limitSniffing(l *listenerv3.Listener, settings ir.SidecarSettings, serverMaySpeakFirst bool) {
	timeout := settings.SniffTimeout
	if timeout == 0 && serverMaySpeakFirst {
		timeout = speakFirstTimeout
	}
	l.ListenerFiltersTimeout, l.ContinueOnListenerFiltersTimeout = durationpb.New(min(timeout, time.Hour)), true
}

func socketAddress(address netip.AddrPort) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: address.Addr().String(), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(address.Port())},
	}}}
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{Name: "envoy.filters.listener." + name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: common.Typed(config)}}
}

func tlsInspector() *listenerv3.ListenerFilter {
	return listenerFilter("tls_inspector", &tlsinspectorv3.TlsInspector{})
}

func httpInspector() *listenerv3.ListenerFilter {
	return listenerFilter("http_inspector", &httpinspectorv3.HttpInspector{})
}

func networkFilterNamed(name string, config proto.Message) *listenerv3.Filter {
	return &listenerv3.Filter{Name: "envoy.filters.network." + name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: common.Typed(config)}}
}

// loopGuard closes a connection that was made to one of the sidecar's own listeners, which would otherwise be passed on to itself.
func loopGuard(port uint16) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{
		Name: "loop-guard", FilterChainMatch: &listenerv3.FilterChainMatch{DestinationPort: wrapperspb.UInt32(uint32(port))},
		Filters: []*listenerv3.Filter{networkFilterNamed("tcp_proxy", tcpProxyTo(xds.BlackHole))},
	}
}
