package common

import (
	"cmp"
	"maps"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// Istio's names for a workload's certificate and for the mesh's roots. In gRPC
// they are those of a provider's certificates; in Envoy they name secrets.
const (
	IdentityName = "default"
	RootsName    = "ROOTCA"
)

// ClientTLS returns the settings in force for a cluster, with the server name filled in. The shards have been narrowed.
func ClientTLS(v resolve.Cluster, shards model.EndpointShards) ir.ClientTLS {
	tls := v.Policy.TLS.Get()
	if tls.Mode == ir.MeshTLS || !v.Policy.TLS.IsSet() && followsIntoTLS(v, shards) {
		return ir.ClientTLS{Mode: ir.MeshTLS, SNI: cmp.Or(tls.SNI, v.Name.SNI())} // The mesh's certificates, whatever else is named.
	}
	tls.SNI = cmp.Or(tls.SNI, v.AliasFor, v.Name.Host)
	return tls
}

// followsIntoTLS reports whether the cluster's servers require mutual TLS. While
// it has none it goes by what its selector says of them, so that it does not flap.
func followsIntoTLS(v resolve.Cluster, shards model.EndpointShards) bool {
	if v.Backends.TLS == (resolve.MeshTLS{}) {
		return false
	}
	if summary := endpoints.Summarize(v.Backends, shards); summary.Any {
		return summary.Secured
	}
	service := shards.Service()
	if service == nil {
		return false
	}
	port, _ := service.Port(v.Backends.Port)
	return v.Backends.TLS.Covers(&model.Workload{Labels: service.Selector.With(v.Backends.Subset)}, "", cmp.Or(port.TargetNumber, port.Number))
}

// AcceptedNames is never empty, since that would accept any certificate. It
// counts unready endpoints too, so that a new identity is known before it gets calls.
func AcceptedNames(v resolve.Cluster, shards model.EndpointShards) []ir.TextMatch {
	var names []ir.TextMatch
	for _, name := range slices.AppendSeq(slices.Collect(v.Identity.Names.All()), v.Identity.ExtraNames.All()) {
		names = append(names, ir.TextMatch{Kind: ir.Exact, Value: name})
	}
	accounts := map[string]bool{}
	for _, shard := range shards {
		for _, e := range shard.Endpoints {
			accounts[e.Workload.ServiceAccount] = true
		}
	}
	// Where nothing says who the server is, it must at least be of the service's namespace.
	if len(names) > 0 {
		delete(accounts, "")
	} else if len(accounts) == 0 {
		accounts[""] = true
	}
	for domain := range v.Identity.TrustDomains.All() {
		for _, account := range slices.Sorted(maps.Keys(accounts)) {
			name := ir.TextMatch{Kind: ir.Exact, Value: "spiffe://" + domain + "/ns/" + v.Backends.Service.Namespace + "/sa/" + account}
			if account == "" {
				name.Kind = ir.Prefix
			}
			names = append(names, name)
		}
	}
	return names
}

// TLSSocket wraps a TLS context.
func TLSSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: Typed(context)}}
}
