package resolve

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// PeerModes tells which workloads of one namespace require mutual TLS. Servers
// and their clients both ask it, so they agree.
//
// A gRPC server cannot accept TLS and plaintext on one port. So PERMISSIVE means plaintext
// or, as under istiod, mutual TLS for a workload that claims it by its label.
type PeerModes struct {
	own      *namespaceRules[*security.PeerAuthentication]
	meshWide peerMode
	// unread means that there may be a PeerAuthentication which pilotd has never read.
	unread bool
}

type (
	peerMode           = security.PeerAuthentication_MutualTLS_Mode
	peerAuthentication = workloadRule[*security.PeerAuthentication]
)

func (m mesh) meshWideMode() peerMode {
	return m.peerAuthentications.of(m.rootNamespace()).namespaceWide().spec.GetMtls().GetMode()
}

func (m mesh) peerModes(namespace string) PeerModes {
	modes := PeerModes{meshWide: m.meshWideMode(), unread: m.mayLack(config.PeerAuthentication, namespace)}
	if namespace != m.rootNamespace() { // There, Istio ignores a rule that has a selector.
		modes.own = m.peerAuthentications.of(namespace)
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

func requiresTLS(mode peerMode, claimsTLS bool) bool {
	return mode == security.PeerAuthentication_MutualTLS_STRICT || claimsTLS && mode != security.PeerAuthentication_MutualTLS_DISABLE
}

// mode returns the first that is set: the port's, the workload's, the namespace's or the mesh's.
func (p PeerModes) mode(workload labelled, port uint16) peerMode {
	own := p.own.selecting(workload).spec
	return cmp.Or(own.GetPortLevelMtls()[uint32(port)].GetMode(), own.GetMtls().GetMode(), p.own.namespaceWide().spec.GetMtls().GetMode(), p.meshWide)
}

// workloadIn is a workload of a cluster, as selectors see it.
type workloadIn struct {
	workload *model.Workload
	cluster  string
}

func (w workloadIn) Label(key string) string { return w.workload.Label(key, w.cluster) }

func (w workloadIn) Matches(selector map[string]string) bool {
	return w.workload.Matches(selector, w.cluster)
}

// MeshTLS says which of a cluster's endpoints are called with the mesh's certificates.
type MeshTLS struct {
	// Always is set by a DestinationRule. Otherwise the client follows Modes.
	Always bool
	Modes  PeerModes
	// Claimed means that some workload claims TLS, so that the endpoints matter even without a PeerAuthentication.
	Claimed bool
}

// Covers reports whether an endpoint is called with mutual TLS.
func (t MeshTLS) Covers(workload *model.Workload, cluster string, port uint16) bool {
	return t.Always || t != (MeshTLS{}) && workload.TLSClaims() != model.ClaimsPlaintext && t.Modes.Strict(workload, cluster, port)
}

func (m mesh) meshTLS(service *model.Service, policy Policy) MeshTLS {
	auto := m.config.GetEnableAutoMtls()
	if policy.TLS != nil || service.MeshExternal || service.Resolution == model.Alias || auto != nil && !auto.GetValue() {
		return MeshTLS{Always: policy.TLS.GetMode() == networking.ClientTLSSettings_ISTIO_MUTUAL}
	}
	return MeshTLS{Modes: m.peerModes(service.Namespace), Claimed: service.TLSClaims&model.ClaimsTLS != 0}
}

// Identity says whom a client expects at the other end of TLS.
type Identity struct {
	// Names, if any, are the only subject alternative names accepted.
	Names model.List[string]
	// Otherwise the endpoints' service accounts are, in each of TrustDomains, and so are ExtraNames.
	TrustDomains model.List[string]
	ExtraNames   model.List[string]
}

func (m mesh) identity(service *model.Service, policy Policy) Identity {
	if names := policy.TLS.GetSubjectAltNames(); len(names) > 0 {
		return Identity{Names: model.ListOf(names...)}
	}
	mode, extra := policy.TLS.GetMode(), service.SubjectAltNames
	if mode != networking.ClientTLSSettings_SIMPLE && mode != networking.ClientTLSSettings_MUTUAL {
		return Identity{TrustDomains: m.trustDomains(), ExtraNames: extra}
	}
	// gRPC checks no name unless it is given one.
	if extra.Empty() {
		extra = model.ListOf(cmp.Or(policy.TLS.GetSni(), service.AliasFor, service.Host))
	}
	if service.MeshExternal || service.Resolution == model.Alias {
		return Identity{Names: extra}
	}
	return Identity{TrustDomains: m.trustDomains(), ExtraNames: extra}
}

// DefaultTrustDomain is Istio's. In a policy it stands for the mesh's own, whatever that is.
const DefaultTrustDomain = "cluster.local"

// TrustDomains returns the mesh's trust domain, and then its aliases.
func (r *ConfigIndex) TrustDomains() []string { return slices.Collect(r.mesh.trustDomains().All()) }

func (m mesh) trustDomains() model.List[string] {
	own := cmp.Or(m.config.GetTrustDomain(), DefaultTrustDomain)
	return model.ListOf(append([]string{own}, m.config.GetTrustDomainAliases()...)...)
}
