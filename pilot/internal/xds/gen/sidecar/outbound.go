package sidecar

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// OutboundListener builds virtualOutbound, or one of the listeners that it hands connections to.
func OutboundListener(v resolve.OutboundListener) *listenerv3.Listener {
	l := newListener(v.Name, v.Address, v.SecondIP, corev3.TrafficDirection_OUTBOUND)
	if v.Name == xds.VirtualOutbound {
		l.UseOriginalDst, l.FilterChains = wrapperspb.Bool(true), []*listenerv3.FilterChain{loopGuard(xds.OutboundPort)}
	}
	if !v.Binds {
		l.BindToPort = wrapperspb.Bool(false)
	}
	if v.OnlyHTTP {
		l.DefaultFilterChain = outboundHTTPChain(v)
		return l
	}
	l.DefaultFilterChain = &listenerv3.FilterChain{Filters: outboundStream(v.Default, v.Telemetry)}
	for block := range v.Demands.All() {
		l.FilterChains = append(l.FilterChains, demandChain(block), replayGuard(block))
	}
	readsSNI := v.Default.LookupPort != 0
	for rule := range v.Streams.All() {
		l.FilterChains = append(l.FilterChains, &listenerv3.FilterChain{FilterChainMatch: streamMatch(rule), Filters: outboundStream(rule.StreamAction, v.Telemetry)})
		readsSNI = readsSNI || rule.ServerName != ""
	}
	if readsSNI {
		l.ListenerFilters = append(l.ListenerFilters, tlsInspector())
	}
	if v.Routes != "" {
		chain := outboundHTTPChain(v)
		chain.FilterChainMatch = &listenerv3.FilterChainMatch{TransportProtocol: rawTransport, ApplicationProtocols: plainHTTP}
		l.ListenerFilters, l.FilterChains = append(l.ListenerFilters, httpInspector()), append(l.FilterChains, chain)
	}
	if len(l.GetListenerFilters()) > 0 {
		limitSniffing(l, v.Settings, v.ServerMaySpeakFirst)
	}
	return l
}

func streamMatch(rule resolve.StreamRule) *listenerv3.FilterChainMatch {
	match := &listenerv3.FilterChainMatch{}
	if block := rule.Destination; block.IsValid() {
		match.PrefixRanges = []*corev3.CidrRange{{AddressPrefix: block.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))}}
	}
	if rule.ServerName != "" {
		match.ServerNames = []string{rule.ServerName}
	}
	return match
}

func outboundHTTPChain(v resolve.OutboundListener) *listenerv3.FilterChain {
	manager := connectionManager("outbound_"+v.Name, v.Routes, v.Settings,
		httpFilterNamed(envoy.CORSFilter, &corsv3.Cors{}), httpFilterNamed(common.FaultFilter, &faultv3.HTTPFault{}))
	observeHTTP(manager, v.Telemetry, corev3.TrafficDirection_OUTBOUND)
	return &listenerv3.FilterChain{Filters: []*listenerv3.Filter{networkFilterNamed("http_connection_manager", manager)}}
}
