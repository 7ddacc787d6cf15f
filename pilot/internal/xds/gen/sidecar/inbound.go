package sidecar

import (
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	originaldstv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/original_dst/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// InboundListener builds virtualInbound.
func InboundListener(v resolve.InboundListener) *listenerv3.Listener {
	l := newListener(xds.VirtualInbound, v.Address, v.SecondIP, corev3.TrafficDirection_INBOUND)
	l.FilterChains = []*listenerv3.FilterChain{loopGuard(xds.InboundPort)}
	chains := inboundChains{InboundListener: v, meshTLS: downstreamTLS(v.TrustDomains, v.Settings), httpGuards: guardHTTPFilters(v.Guard), tcpGuards: guardNetworkFilters(v.Guard)}
	var declared, plaintext []uint16
	serverMaySpeakFirst := false
	for port := range v.Ports.All() {
		l.FilterChains = append(l.FilterChains, chains.of(port)...)
		if port.Protocol != model.Sniffed {
			declared = append(declared, port.Number)
		}
		if port.Protocol != model.Sniffed && port.Mode == ir.PeerDisable {
			plaintext = append(plaintext, port.Number)
		}
		serverMaySpeakFirst = serverMaySpeakFirst || port.Protocol == model.TCP
	}
	l.ListenerFilters = []*listenerv3.ListenerFilter{
		listenerFilter("original_dst", &originaldstv3.OriginalDst{}), exceptOn(plaintext, tlsInspector()), exceptOn(declared, httpInspector()),
	}
	limitSniffing(l, v.Settings, serverMaySpeakFirst)
	return l
}

func exceptOn(ports []uint16, filter *listenerv3.ListenerFilter) *listenerv3.ListenerFilter {
	var rules []*listenerv3.ListenerFilterChainMatchPredicate
	for _, port := range ports {
		rules = append(rules, &listenerv3.ListenerFilterChainMatchPredicate{Rule: &listenerv3.ListenerFilterChainMatchPredicate_DestinationPortRange{
			DestinationPortRange: &typev3.Int32Range{Start: int32(port), End: int32(port) + 1},
		}})
	}
	if len(rules) == 1 {
		filter.FilterDisabled = rules[0]
	} else if len(rules) > 1 {
		filter.FilterDisabled = &listenerv3.ListenerFilterChainMatchPredicate{Rule: &listenerv3.ListenerFilterChainMatchPredicate_OrMatch{
			OrMatch: &listenerv3.ListenerFilterChainMatchPredicate_MatchSet{Rules: rules},
		}}
	}
	return filter
}

// inboundChains holds what the filter chains of all ports share.
type inboundChains struct {
	resolve.InboundListener
	meshTLS    *corev3.TransportSocket
	httpGuards []*hcmv3.HttpFilter
	tcpGuards  []*listenerv3.Filter
}

// of returns the chains of one port. Those for other sidecars are the same under PERMISSIVE and STRICT, so that Envoy keeps their connections through a change.
func (c inboundChains) of(port resolve.InboundPort) (chains []*listenerv3.FilterChain) {
	http, tcp := c.httpFilters(port), c.tcpFilters(port)
	usual := tcp
	if port.Protocol.IsHTTP() {
		usual = http
	}
	add := func(name, transport string, protocols []string, socket *corev3.TransportSocket, filters []*listenerv3.Filter) {
		chains = append(chains, &listenerv3.FilterChain{
			Name:             strconv.Itoa(int(port.Number)) + "-" + name,
			FilterChainMatch: &listenerv3.FilterChainMatch{DestinationPort: common.Positive(uint32(port.Number)), TransportProtocol: transport, ApplicationProtocols: protocols},
			TransportSocket:  socket, Filters: filters,
		})
	}
	sniffed := port.Protocol == model.Sniffed
	if port.Mode != ir.PeerDisable {
		add("mesh", tlsTransport, opaqueALPN, c.meshTLS, usual)
		if sniffed {
			add("mesh-http", tlsTransport, meshHTTPALPN, c.meshTLS, http)
		}
	}
	if port.Mode == ir.PeerStrict {
		// A proxyless client offers only h2.
		add("strict", tlsTransport, nil, c.meshTLS, usual)
		if sniffed {
			add("strict-http", tlsTransport, serverALPN, c.meshTLS, http)
		}
		return chains
	}
	add("plaintext", rawTransport, nil, nil, usual)
	if sniffed {
		add("plaintext-http", rawTransport, plainHTTP, nil, http)
	}
	if !port.Protocol.IsHTTP() {
		add("own-tls", tlsTransport, nil, nil, tcp)
	}
	return chains
}

func (c inboundChains) httpFilters(port resolve.InboundPort) []*listenerv3.Filter {
	if !port.Protocol.MayBeHTTP() {
		return nil
	}
	manager := connectionManager("inbound_"+strconv.Itoa(int(port.Cluster.Port)), port.Routes(c.Guard), c.Settings, slices.Clone(c.httpGuards)...)
	manager.ServerName = "istio-envoy"
	// Envoy removes this header from a request that came without a certificate.
	manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_APPEND_FORWARD
	manager.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{Subject: wrapperspb.Bool(true), Uri: true, Dns: true}
	observeHTTP(manager, c.Telemetry, corev3.TrafficDirection_INBOUND)
	return []*listenerv3.Filter{networkFilterNamed("http_connection_manager", manager)}
}

func (c inboundChains) tcpFilters(port resolve.InboundPort) []*listenerv3.Filter {
	if port.Protocol.IsHTTP() {
		return nil
	}
	proxy := tcpProxy([]resolve.Target{{Cluster: port.Cluster}})
	observeTCP(proxy, c.Telemetry, corev3.TrafficDirection_INBOUND)
	guards := c.tcpGuards
	if port.Protocol == model.Sniffed && c.Guard.NeedsToken() { // A caller can have its requests taken for TCP.
		guards = []*listenerv3.Filter{connectToNothing()}
	}
	return append(slices.Clone(guards), networkFilterNamed("tcp_proxy", proxy))
}
