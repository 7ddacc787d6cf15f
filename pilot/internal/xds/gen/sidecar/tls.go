package sidecar

import (
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// A sidecar tells the mesh's TLS from an application's own by the protocols that the caller offers, and by those too
// what is inside. Envoy goes by the first that has a chain. None is ever agreed on, since servers list only serverALPN.
var (
	opaqueALPN   = []string{"istio"}
	meshHTTPALPN = []string{"istio-http/1.0", "istio-http/1.1", "istio-h2"}
	serverALPN   = []string{"h2", "http/1.1"}
)

// clientALPN offers h2 itself only where every connection has that, for a proxyless server insists on it.
func clientALPN(v resolve.Cluster) []string {
	switch {
	case v.HTTP2:
		return []string{"istio-h2", "istio", "h2"}
	case v.Protocol.MayBeHTTP():
		return []string{"istio-http/1.1", "istio"}
	default:
		return opaqueALPN
	}
}

// downstreamTLS takes the mesh's certificates that have one of some names or, without any, one of its own or its peers' trust domains.
func downstreamTLS(trustDomains model.List[string], settings ir.SidecarSettings, names ...ir.TextMatch) *corev3.TransportSocket {
	if len(names) == 0 {
		for _, domain := range slices.Concat(trustDomains.Slice(), settings.PeerTrustDomains.Slice()) {
			names = append(names, ir.TextMatch{Kind: ir.Prefix, Value: "spiffe://" + domain + "/"})
		}
	}
	context := envoy.TLSContext(resolve.Cluster{SDS: true}, ir.ClientTLS{Mode: ir.MeshTLS}, names)
	context.AlpnProtocols, context.TlsParams = serverALPN, &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2}
	if settings.OnlyTLS13 {
		context.TlsParams.TlsMinimumProtocolVersion = tlsv3.TlsParameters_TLSv1_3
	}
	return common.TLSSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: context, RequireClientCertificate: wrapperspb.Bool(true)})
}

// setUpstreamTLS gives a cluster its transport sockets.
func setUpstreamTLS(c *clusterv3.Cluster, v resolve.Cluster, shards model.EndpointShards) {
	socket := func(tls ir.ClientTLS, protocols []string) *corev3.TransportSocket {
		context := envoy.TLSContext(v, tls, common.AcceptedNames(v, shards))
		context.TlsParams = &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3}
		if tls.Mode == ir.MeshTLS {
			context.AlpnProtocols = protocols
		} else if strings.HasPrefix(tls.SNI, "*") {
			tls.SNI = "" // The request's host takes its place.
		}
		return common.TLSSocket(&tlsv3.UpstreamTlsContext{Sni: tls.SNI, CommonTlsContext: context})
	}
	if !v.Backends.TLS.PerEndpoint {
		if tls := common.ClientTLS(v, shards); tls.Mode != ir.Plaintext {
			c.TransportSocket = socket(tls, clientALPN(v))
		}
		return
	}
	mesh := ir.ClientTLS{Mode: ir.MeshTLS, SNI: v.Name.SNI()}
	secured := securedTransports(v, shards)
	if v.Resolution == model.Passthrough || v.Resolution == model.DynamicDNS { // Envoy knows no endpoints of these.
		if secured[endpoints.ToSidecar] {
			c.TransportSocket = socket(mesh, clientALPN(v))
		} else if secured[endpoints.ToProxyless] {
			c.TransportSocket = socket(mesh, []string{"h2"})
		}
		return
	}
	match := func(transport string, protocols ...string) {
		c.TransportSocketMatches = append(c.TransportSocketMatches,
			&clusterv3.Cluster_TransportSocketMatch{Name: "tlsMode-" + transport, Match: endpoints.TransportMatch(transport), TransportSocket: socket(mesh, protocols)})
	}
	// An endpoint without a match is called in plaintext, so this one is there before any needs it.
	match(endpoints.ToSidecar, clientALPN(v)...)
	if secured[endpoints.ToProxyless] {
		match(endpoints.ToProxyless, "h2")
	}
}

// securedTransports counts unready endpoints too, so that a cluster has a transport before any gets calls.
// It goes by the selector while there are none.
func securedTransports(v resolve.Cluster, shards model.EndpointShards) map[string]bool {
	transports, empty := map[string]bool{}, true
	for _, shard := range shards {
		for _, e := range shard.Endpoints {
			empty = false
			if transport := endpoints.TransportOf(e.Workload); !transports[transport] && v.Backends.TLS.Covers(e.Workload, shard.Key.Cluster, e.Port) {
				transports[transport] = true
			}
		}
	}
	if empty {
		transports[endpoints.ToSidecar] = common.ClientTLS(v, shards).Mode == ir.MeshTLS
	}
	return transports
}
