package analysis

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// maxOverlaps bounds the PeerAuthentications that one selector is compared with, for each shape of theirs.
const maxOverlaps = 64

// peerAudit holds what one audit has worked out of the PeerAuthentications.
type peerAudit struct {
	agreeing map[projection]map[string][]resolve.PeerAuthentication
	servers  map[sample]*servers
}

// projection is the selectors of one shape in a namespace, told apart by only some of their keys.
type projection struct {
	namespace     string
	shape, shared resolve.Shape
}

func newPeerAudit() peerAudit {
	return peerAudit{map[projection]map[string][]resolve.PeerAuthentication{}, map[sample]*servers{}}
}

// knowsPeerModes is false for files that have only rules, since a cluster may hold the PeerAuthentications. With services, they are taken for a whole mesh.
func (a *auditor) knowsPeerModes() bool {
	return !a.partial || a.index.PeerAuthentications != nil || !a.services.Empty()
}

// peerAuthentication reports a rule that gives way to an older one, or that Istio ignores.
func (a *auditor) peerAuthentication(spec *ir.PeerAuthentication) {
	const field = "spec.selector"
	object, selector, namespace := spec.Source, spec.Selector, spec.Ref.Namespace
	conflicts := []resolve.PeerAuthentication{a.index.PeerAuthentications.Of(namespace).NamespaceWide()}
	if !selector.Empty() {
		if namespace == a.mesh.RootNamespace() {
			a.warn(model.CodeOverridden, object, field, "in the root namespace, only a PeerAuthentication without a selector counts", noEffect)
			return
		}
		conflicts = a.overlapping(namespace, selector)
	}
	for _, older := range conflicts {
		switch {
		case resolve.ByAge(older.Source, object) >= 0:
			return
		case selector.Contains(older.Selector):
			a.warn(model.CodeOverridden, object, field, older.Name()+" covers the same workloads, and comes first", noEffect)
			return
		default:
			a.warn(model.CodeOverridden, object, field, older.Name()+" covers some of the same workloads, and comes first", "this one is ignored for those")
		}
	}
}

// overlap reports whether two selectors agree on a label and differ on none.
// Those with no label in common are taken to be about different workloads.
func overlap(a, b model.Labels) (shared bool) {
	for key, value := range a.All() {
		if other, both := b.Lookup(key); both && other != value {
			return false
		} else if both {
			shared = true
		}
	}
	return shared
}

// overlapping returns, the oldest first, a namespace's rules that overlap with a selector. Of equal selectors, it takes the one that counts.
func (a *auditor) overlapping(namespace string, selector model.Labels) (found []resolve.PeerAuthentication) {
	rules := a.index.PeerRules(namespace)
	for keys := range rules.SelectorShapes().All() {
		shared := model.ListOf(slices.DeleteFunc(slices.Collect(keys.All()), func(key string) bool { _, both := selector.Lookup(key); return !both })...)
		if key := resolve.SelectorKey(shared, selector.Get); shared == keys {
			same := rules.WithSelector(key)
			found = append(found, same[:min(len(same), 1)]...)
		} else if !shared.Empty() {
			found = append(found, a.project(rules, projection{namespace, keys, shared})[key]...)
		}
	}
	slices.SortFunc(found, resolve.ByAge)
	return found
}

func (a *auditor) project(rules *resolve.NamespaceRules[*ir.PeerAuthentication], p projection) map[string][]resolve.PeerAuthentication {
	byKey := a.peers.agreeing[p]
	if byKey != nil {
		return byKey
	}
	byKey = map[string][]resolve.PeerAuthentication{}
	for rule := range rules.Oldest() {
		if resolve.ShapeOf(rule.Selector) == p.shape {
			if key := resolve.SelectorKey(p.shared, rule.Selector.Get); len(byKey[key]) < maxOverlaps {
				byKey[key] = append(byKey[key], rule)
			}
		}
	}
	a.peers.agreeing[p] = byKey
	return byKey
}

// modes says which sorts of server there are in a group.
// Those that are not disabled take mutual TLS too, if they have sidecars.
type modes struct{ strict, plaintext, disabled bool }

// servers is the workloads that a selector may choose: one with its labels alone, and one for each rule that may
// apply. It goes by selectors and not by endpoints, so that findings do not come and go with pods.
type servers struct {
	peerModes resolve.PeerModes
	workloads []*model.Workload
	// byPort has an entry for each port that a rule names, and one for 0, which stands for the rest.
	byPort map[uint16]*modes
}

func (a *auditor) serversOf(namespace string, selector model.Labels) *servers {
	key := sample{namespace, selector}
	if known := a.peers.servers[key]; known != nil {
		return known
	}
	s := &servers{peerModes: a.index.PeerModes(namespace), workloads: []*model.Workload{{Labels: key.labels}}, byPort: map[uint16]*modes{0: nil}}
	rules := a.overlapping(namespace, selector)
	if selector.Empty() && a.index.PeerRules(namespace) != nil {
		rules = a.index.PeerRules(namespace).All()
	}
	for _, rule := range rules {
		s.workloads = append(s.workloads, &model.Workload{Labels: selector.With(rule.Selector)})
		for port := range rule.Object.Ports {
			s.byPort[port] = nil
		}
	}
	a.peers.servers[key] = s
	return s
}

func (s *servers) on(port uint16) modes {
	if _, named := s.byPort[port]; !named {
		port = 0
	}
	if s.byPort[port] == nil {
		found := &modes{}
		for _, workload := range s.workloads {
			strict := s.peerModes.Strict(workload, "", port)
			*found = modes{found.strict || strict, found.plaintext || !strict, found.disabled || s.peerModes.Disabled(workload, port)}
			if found.strict && found.disabled {
				break
			}
		}
		s.byPort[port] = found
	}
	return *s.byPort[port]
}

func (s *servers) anyPlaintext() bool {
	for port := range s.byPort {
		if s.on(port).plaintext {
			return true
		}
	}
	return false
}

// divider returns the first PeerAuthentication that selects only a part of some workloads, or nil.
func (a *auditor) divider(namespace string, selector model.Labels) *ir.Source {
	for _, rule := range a.overlapping(namespace, selector) {
		if !selector.Contains(rule.Selector) {
			return rule.Source
		}
	}
	return nil
}
