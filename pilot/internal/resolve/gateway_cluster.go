package resolve

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// isBackend reports whether a gateway's routes may lead to a host. It has the clusters of no other.
func (r Resolver) isBackend(host string) bool {
	isLedTo := func(name string) bool {
		return slices.ContainsFunc(r.backendConfig(name).gateways, func(gateway string) bool {
			return gateway == "" || len(r.gatewaysUnder(gatewayNamed(gateway))) > 0
		})
	}
	return isLedTo(host) || slices.ContainsFunc(r.aliasesOf(host), isLedTo)
}

func (r Resolver) backendConfig(host string) backendConfig {
	return r.Catalog.Lookup(Key{Kind: BackendKey, Name: host}).(backendConfig)
}

// applyBackendTLS puts the oldest policy for the port in force, or else the oldest for the whole service.
func (r Resolver) applyBackendTLS(to *Destination) {
	policies := r.backendConfig(to.Service.Host).policies
	for _, name := range []string{to.port.Name, ""} {
		for _, policy := range policies {
			if !slices.Contains(policy.Ports, ir.NamedPort{Host: to.Service.Host, Name: name}) {
				continue
			}
			tls := policy.TLS
			for _, gateway := range slices.Backward(r.Gateways()) {
				if gateway.ClientCertificate != "" {
					tls.Mode, tls.Credential = ir.MutualTLS, gateway.ClientCertificate
				}
			}
			to.policy.TLS, to.closed = ir.Some(tls), policy.Closed
			return
		}
	}
}

// withSecretNames turns the credentials of a BackendPolicy into the names that a gateway asks pilotd for.
func withSecretNames(policy ir.Optional[ir.ClientTLS]) ir.Optional[ir.ClientTLS] {
	tls := policy.Get()
	if !tls.NamesSecret() {
		return policy
	}
	if tls.CACredential != "" {
		tls.CACredential = ir.SecretScheme + tls.CACredential + ir.RootsSuffix
	}
	if tls.Credential != "" {
		tls.Credential = ir.SecretScheme + tls.Credential
	}
	return ir.Some(tls)
}

// crossings returns the ways in which an east-west gateway passes callers from other networks on to a port.
func (r Resolver) crossings(service *model.DescribedService, port model.Port) []xds.Crossing {
	if !r.Client.IsGateway() || !r.Catalog.Mesh().hasAutoPassthrough || service.Resolution != model.Static || service.MeshExternal || port.Speaks() == model.UDP {
		return nil
	}
	exposes := func(server ir.Server) bool {
		return isAutoPassthrough(server) && slices.ContainsFunc(server.Hosts, func(own ir.ServerHost) bool {
			return (own.Namespace == "*" || own.Namespace == service.Namespace) && matchHost(own.Host, service.Host)
		})
	}
	switch {
	case !slices.ContainsFunc(r.gatewaysUnder(autoPassthroughGateways), func(g *ir.Gateway) bool { return slices.ContainsFunc(g.Servers, exposes) }):
		return nil
	case port.Speaks() == model.HTTP2 || port.Speaks() == model.Sniffed:
		return []xds.Crossing{xds.FromSidecar, xds.FromProxyless}
	default:
		return []xds.Crossing{xds.FromSidecar}
	}
}

// crossingResource passes bytes on, only to endpoints on the gateway's network that will check the caller's certificate.
func (r Resolver) crossingResource(typ xds.Type, name xds.ClusterName) ResourceSpec {
	to, ok := r.Destination(name)
	if !ok || to.hostname != "" || !slices.Contains(r.crossings(to.Service, to.port), name.Crossing) {
		return nil
	}
	if typ == xds.Cluster {
		return Cluster{Name: name, EDS: r.Client.EDS(), Sidecar: true, Service: to.Service.ServiceKey, Protocol: model.TCP}
	}
	backends := r.backends(to)
	backends.TLS = MeshTLS{Modes: r.serviceModes(to.Service), PerEndpoint: name.Crossing == xds.FromSidecar}
	backends.OnlySecured, backends.Reach.SNI = true, false
	return Assignment{Name: name, Backends: backends, Layout: ByLocality}
}
