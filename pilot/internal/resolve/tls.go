package resolve

import (
	"cmp"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// MeshTLS says which of a cluster's endpoints are called with the mesh's certificates.
type MeshTLS struct {
	Modes PeerModes
	// Always is set by a BackendPolicy. Otherwise the client follows Modes.
	Always bool
	// Claimed means that some workload claims TLS, so that the endpoints matter even without a PeerAuthentication.
	Claimed bool
	// PerEndpoint means that the client is a sidecar, which calls each endpoint in its own way.
	PerEndpoint bool
}

// Covers reports whether an endpoint is called with mutual TLS.
func (t MeshTLS) Covers(workload *model.Workload, cluster string, port uint16) bool {
	if t.PerEndpoint {
		return t.Modes.takesTLS(workload, cluster, port)
	}
	return t.Always || t != (MeshTLS{}) && workload.TLSClaims() != model.ClaimsPlaintext && t.Modes.Strict(workload, cluster, port)
}

// MeshTLS says which endpoints of a service are called with the mesh's certificates, under a policy.
func (r Resolver) MeshTLS(service *model.DescribedService, policy ir.TrafficPolicy) MeshTLS {
	if policy.TLS.IsSet() || service.MeshExternal || service.Resolution == model.Alias || r.Catalog.Mesh().Config.NoAutoMTLS {
		return MeshTLS{Always: policy.TLS.Get().Mode == ir.MeshTLS}
	}
	if r.Client.IsManaged() && r.Client.SDS() { // A gateway without an agent would wait for certificates that it may never need.
		return MeshTLS{Modes: r.serviceModes(service), PerEndpoint: true}
	}
	return MeshTLS{Modes: r.serviceModes(service), Claimed: service.TLSClaims&model.ClaimsTLS != 0}
}

// Identity says whom a client expects at the other end of TLS.
type Identity struct {
	// Names, if any, are the only subject alternative names accepted.
	Names model.List[string]
	// Otherwise the endpoints' service accounts are, in each of TrustDomains, and so are ExtraNames.
	TrustDomains model.List[string]
	ExtraNames   model.List[string]
}

func (m Mesh) identity(service *model.DescribedService, policy ir.TrafficPolicy) Identity {
	tls, extra := policy.TLS.Get(), service.SubjectAltNames
	if !tls.SubjectAltNames.Empty() {
		return Identity{Names: tls.SubjectAltNames}
	}
	if tls.Mode != ir.SimpleTLS && tls.Mode != ir.MutualTLS {
		return Identity{TrustDomains: m.Config.TrustDomains, ExtraNames: extra}
	}
	// gRPC checks no name unless it is given one.
	if extra.Empty() {
		extra = model.ListOf(cmp.Or(tls.SNI, service.AliasFor, service.Host))
	}
	if service.MeshExternal || service.Resolution == model.Alias {
		return Identity{Names: extra}
	}
	return Identity{TrustDomains: m.Config.TrustDomains, ExtraNames: extra}
}

// TrustDomains returns the mesh's trust domain, and then its aliases.
func (index *ConfigIndex) TrustDomains() []string { return index.Mesh.Config.TrustDomains.Slice() }
