package resolve

import (
	"cmp"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// PeerModes tells which workloads of one namespace require mutual TLS. Servers
// and their clients both ask it, so they agree.
//
// A gRPC server cannot accept TLS and plaintext on one port. So PERMISSIVE means plaintext
// or, as under istiod, mutual TLS for a workload that claims it by its label.
type PeerModes struct {
	// Own holds the namespace's rules.
	Own      *NamespaceRules[*ir.PeerAuthentication]
	meshWide ir.PeerMode
	// unread means that there may be a PeerAuthentication which pilotd has never read.
	unread bool
}

// PeerAuthentication is an ir.PeerAuthentication under its selector.
type PeerAuthentication = WorkloadRule[*ir.PeerAuthentication]

// modeOn returns the mode that a rule, which may be nil, has for a port.
func modeOn(rule *ir.PeerAuthentication, port uint16) ir.PeerMode {
	if rule == nil {
		return ir.PeerUnset
	}
	return cmp.Or(rule.Ports[port], rule.Mode)
}

func (m Mesh) meshWideMode() ir.PeerMode {
	return modeOn(m.PeerAuthentications.Of(m.RootNamespace()).NamespaceWide().Spec, 0)
}

// PeerModes returns those of a namespace.
func (m Mesh) PeerModes(namespace string) PeerModes {
	modes := PeerModes{meshWide: m.meshWideMode(), unread: m.mayLack(ir.UnreadPeerAuthentication, namespace)}
	if namespace != m.RootNamespace() { // There, Istio ignores a rule that has a selector.
		modes.Own = m.PeerAuthentications.Of(namespace)
	}
	return modes
}

// Unread reports whether the modes may be others, by a rule that pilotd has never read.
func (p PeerModes) Unread() bool { return p.unread }

// Strict reports whether a workload requires mutual TLS on a port.
func (p PeerModes) Strict(workload *model.Workload, cluster string, port uint16) bool {
	return requiresTLS(p.mode(workloadIn{workload, cluster}, port), workload.TLSClaims() == model.ClaimsTLS)
}

// strict is Strict for a server that asks for its own listener.
func (p PeerModes) strict(server *model.TrackedProxy, port uint16) bool {
	return requiresTLS(p.mode(server, port), server.Label(model.TLSModeLabel) == "istio")
}

func requiresTLS(mode ir.PeerMode, claimsTLS bool) bool {
	return mode == ir.PeerStrict || claimsTLS && mode != ir.PeerDisable
}

// mode returns the first that is set: the port's, the workload's, the namespace's or the mesh's.
func (p PeerModes) mode(workload Labelled, port uint16) ir.PeerMode {
	return cmp.Or(modeOn(p.Own.Selecting(workload).Spec, port), modeOn(p.Own.NamespaceWide().Spec, port), p.meshWide)
}

// workloadIn is a workload of a cluster, as selectors see it.
type workloadIn struct {
	workload *model.Workload
	cluster  string
}

func (w workloadIn) Label(key string) string { return w.workload.Label(key, w.cluster) }

func (w workloadIn) Matches(selector model.Labels) bool {
	return w.workload.Matches(selector, w.cluster)
}

// MeshTLS says which of a cluster's endpoints are called with the mesh's certificates.
type MeshTLS struct {
	// Always is set by a BackendPolicy. Otherwise the client follows Modes.
	Always bool
	Modes  PeerModes
	// Claimed means that some workload claims TLS, so that the endpoints matter even without a PeerAuthentication.
	Claimed bool
}

// Covers reports whether an endpoint is called with mutual TLS.
func (t MeshTLS) Covers(workload *model.Workload, cluster string, port uint16) bool {
	return t.Always || t != (MeshTLS{}) && workload.TLSClaims() != model.ClaimsPlaintext && t.Modes.Strict(workload, cluster, port)
}

// MeshTLS says which endpoints of a service are called with the mesh's certificates, under a policy.
func (m Mesh) MeshTLS(service *model.Service, policy ir.TrafficPolicy) MeshTLS {
	if policy.TLS.IsSet() || service.MeshExternal || service.Resolution == model.Alias || m.Config.NoAutoMTLS {
		return MeshTLS{Always: policy.TLS.Get().Mode == ir.MeshTLS}
	}
	return MeshTLS{Modes: m.PeerModes(service.Namespace), Claimed: service.TLSClaims&model.ClaimsTLS != 0}
}

// Identity says whom a client expects at the other end of TLS.
type Identity struct {
	// Names, if any, are the only subject alternative names accepted.
	Names model.List[string]
	// Otherwise the endpoints' service accounts are, in each of TrustDomains, and so are ExtraNames.
	TrustDomains model.List[string]
	ExtraNames   model.List[string]
}

func (m Mesh) identity(service *model.Service, policy ir.TrafficPolicy) Identity {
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
func (r *ConfigIndex) TrustDomains() []string { return r.Mesh.Config.TrustDomains.Slice() }
