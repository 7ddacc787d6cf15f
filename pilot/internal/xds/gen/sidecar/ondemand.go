package sidecar

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// demandTimeout outlasts the time for which pilotd may wait for the sidecar to take a listener.
const demandTimeout = 15 * time.Second

// demandStats is the name under which all demands count.
const demandStats = "on-demand"

// replaySocket is abstract, and so belongs to the pod's network namespace.
func replaySocket() *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: "@pilotd/replay"}}}
}

// demandChain holds a connection, unread, until its address's Demand has come. Each block
// has a chain of its own, since to change one would drain its connections.
func demandChain(block netip.Prefix) *listenerv3.FilterChain {
	proxy := tcpProxyTo(xds.BlackHole)
	proxy.StatPrefix, proxy.IdleTimeout = demandStats, durationpb.New(0) // The listener that is demanded has the timeouts.
	proxy.OnDemand = &tcpproxyv3.TcpProxy_OnDemand{OdcdsConfig: common.ADSSource(), Timeout: durationpb.New(demandTimeout)}
	return &listenerv3.FilterChain{
		FilterChainMatch: streamMatch(resolve.StreamRule{Destination: block}),
		Filters:          []*listenerv3.Filter{setFilterState(clusterChoice, xds.DemandPrefix+"%DOWNSTREAM_LOCAL_ADDRESS%"), networkFilterNamed("tcp_proxy", proxy)},
	}
}

// replayGuard closes a connection that was replayed and has found no listener of its own, which would otherwise go round again.
func replayGuard(block netip.Prefix) *listenerv3.FilterChain {
	match := streamMatch(resolve.StreamRule{Destination: block})
	// Envoy matches a peer on a Unix socket as if it had this address.
	match.DirectSourcePrefixRanges = []*corev3.CidrRange{{AddressPrefix: "255.255.255.255", PrefixLen: wrapperspb.UInt32(32)}}
	return &listenerv3.FilterChain{FilterChainMatch: match, Filters: []*listenerv3.Filter{networkFilterNamed("tcp_proxy", tcpProxyTo(xds.BlackHole))}}
}

// Demand builds the cluster that brings a connection back into the sidecar, with the addresses that it had.
func Demand(v resolve.Demand) *clusterv3.Cluster {
	c := &clusterv3.Cluster{Name: xds.DemandName(v.Address), AltStatName: demandStats}
	fixEndpoint(c, replaySocket())
	sendProxyProtocol(c, 2)
	return c
}

// ReplayListener builds the listener that takes those connections.
func ReplayListener() *listenerv3.Listener {
	return &listenerv3.Listener{
		Name: xds.Replay, Address: replaySocket(), TrafficDirection: corev3.TrafficDirection_OUTBOUND, UseOriginalDst: wrapperspb.Bool(true),
		ListenerFilters:    []*listenerv3.ListenerFilter{listenerFilter("proxy_protocol", &proxyprotocolv3.ProxyProtocol{})},
		DefaultFilterChain: &listenerv3.FilterChain{Filters: []*listenerv3.Filter{networkFilterNamed("tcp_proxy", tcpProxyTo(xds.BlackHole))}},
	}
}
