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
// or, as under istiod, mutual TLS for a workload that claims it by its label. A sidecar takes both.
type PeerModes struct {
	// chosen is the oldest rule that is known to select all of the workloads. Where
	// that cannot be told from their labels, rules holds all of the namespace's instead.
	chosen *ir.PeerAuthentication
	rules  *NamespaceRules[*ir.PeerAuthentication]
	// wider is the mode of the namespace, or else of the mesh.
	wider ir.PeerMode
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

// PeerRules returns those of a namespace that count. In the root namespace, Istio ignores a rule that has a selector.
func (index *ConfigIndex) PeerRules(namespace string) *NamespaceRules[*ir.PeerAuthentication] {
	if namespace == index.Mesh.RootNamespace() {
		return nil
	}
	return index.PeerAuthentications.Of(namespace)
}

// PeerModes returns the modes of any workload in a namespace.
func (index *ConfigIndex) PeerModes(namespace string) PeerModes {
	modes := index.Mesh.peerModes(namespace, index.PeerRules(namespace).NamespaceWide().Object)
	modes.rules = index.PeerRules(namespace)
	return modes
}

func (m Mesh) peerModes(namespace string, namespaceWide *ir.PeerAuthentication) PeerModes {
	return PeerModes{wider: cmp.Or(modeOn(namespaceWide, 0), m.peerMode), unread: m.mayLack(ir.UnreadPeerAuthentication, namespace)}
}

// peerModes reads only the rules that can select some workloads, if knows says that they agree in every label of those rules.
func (r Resolver) peerModes(namespace string, workloads Labelled, knows func(label string) bool) PeerModes {
	mesh := r.Catalog.Mesh()
	if namespace == mesh.RootNamespace() {
		return mesh.peerModes(namespace, nil)
	}
	selected := func(selector string) selected[*ir.PeerAuthentication] {
		return r.Catalog.Lookup(Key{SelectedPeersKey, namespace, selector}).(selected[*ir.PeerAuthentication])
	}
	wide := selected("")
	modes := mesh.peerModes(namespace, oldest(wide.rules).Object)
	for shape := range wide.shapes.All() {
		for label := range shape.All() {
			if !knows(label) {
				modes.rules = r.Catalog.Lookup(Key{PeerAuthenticationsKey, namespace, ""}).(*NamespaceRules[*ir.PeerAuthentication])
				return modes
			}
		}
	}
	modes.chosen = selecting(workloads, wide.shapes, func(selector string) []PeerAuthentication { return selected(selector).rules }).Object
	return modes
}

// serviceModes returns the modes of a service's workloads, which as a rule all have the labels of its selector.
func (r Resolver) serviceModes(service *model.DescribedService) PeerModes {
	return r.peerModes(service.Namespace, workloadIn{workload: &model.Workload{Labels: service.Selector}}, func(label string) bool {
		_, selects := service.Selector.Lookup(label)
		return selects && !service.HasUnselected && !model.IsTopologyLabel(label)
	})
}

// Unread reports whether the modes may be others, by a rule that pilotd has never read.
func (p PeerModes) Unread() bool { return p.unread }

// Strict reports whether a workload requires mutual TLS on a port.
func (p PeerModes) Strict(workload *model.Workload, cluster string, port uint16) bool {
	return p.of(workload, cluster).requiresTLS(port, workload.TLSClaims() == model.ClaimsTLS)
}

// Disabled reports whether a workload refuses mutual TLS on a port, even if it has a sidecar.
func (p PeerModes) Disabled(workload *model.Workload, port uint16) bool {
	return !p.of(workload, "").requiresTLS(port, true)
}

// of returns the modes with the rule that selects one workload.
func (p PeerModes) of(workload *model.Workload, cluster string) PeerModes {
	if p.rules != nil {
		p.chosen = p.rules.Selecting(workloadIn{workload, cluster}).Object
	}
	return p
}

// requiresTLS goes by the first mode that is set: the port's, the workload's, the namespace's or the mesh's.
func (p PeerModes) requiresTLS(port uint16, claimsTLS bool) bool {
	mode := cmp.Or(modeOn(p.chosen, port), p.wider)
	return mode == ir.PeerStrict || claimsTLS && mode != ir.PeerDisable
}

// takesTLS reports whether a sidecar calls a workload with mutual TLS. A pod that has no certificate is called without, even under STRICT.
func (p PeerModes) takesTLS(workload *model.Workload, cluster string, port uint16) bool {
	return (workload.OffersTLS() || workload.TLSClaims() == model.ClaimsNothing) && p.of(workload, cluster).requiresTLS(port, workload.OffersTLS())
}

// accepts returns the mode of a sidecar's port. While a rule is unread, that is the strictest.
func (p PeerModes) accepts(port uint16) ir.PeerMode {
	if p.unread {
		return ir.PeerStrict
	}
	return cmp.Or(modeOn(p.chosen, port), p.wider, ir.PeerPermissive)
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
