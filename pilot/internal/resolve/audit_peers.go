package resolve

import (
	"maps"
	"slices"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxOverlaps bounds the PeerAuthentications that one selector is compared with, for each shape of theirs.
const maxOverlaps = 64

// peerAudit holds what one audit has worked out of the PeerAuthentications.
type peerAudit struct {
	agreeing map[projection]map[string][]peerAuthentication
	servers  map[sample]*servers
}

// projection is the selectors of one shape in a namespace, told apart by only some of their keys.
type projection struct {
	namespace     string
	shape, shared shape
}

func newPeerAudit() peerAudit {
	return peerAudit{map[projection]map[string][]peerAuthentication{}, map[sample]*servers{}}
}

// knowsPeerModes is false for files without a PeerAuthentication, since a cluster may hold those.
func (a *auditor) knowsPeerModes() bool { return !a.Partial || a.rules.mesh.peerAuthentications != nil }

// peerAuthentication reports a rule that gives way to an older one, or that Istio ignores.
func (a *auditor) peerAuthentication(object *config.Object, spec *security.PeerAuthentication) {
	const field = "spec.selector"
	selector, namespace := spec.GetSelector().GetMatchLabels(), object.Ref.Namespace
	conflicts := []peerAuthentication{a.rules.mesh.peerAuthentications.of(namespace).namespaceWide()}
	if len(selector) > 0 {
		if namespace == a.rules.mesh.rootNamespace() {
			a.warn(object, field, "in the root namespace, only a PeerAuthentication without a selector counts", noEffect)
			return
		}
		conflicts = a.overlapping(namespace, selector)
	}
	for _, older := range conflicts {
		switch {
		case byAge(older, peerAuthentication{Object: object}) >= 0:
			return
		case hasAll(selector, older.selector):
			a.warn(object, field, nameOf(older.Object)+" covers the same workloads, and comes first", noEffect)
			return
		default:
			a.warn(object, field, nameOf(older.Object)+" covers some of the same workloads, and comes first", "this one is ignored for those")
		}
	}
}

func hasAll(labels, selector map[string]string) bool {
	for key, want := range selector {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// overlap reports whether two selectors agree on a label and differ on none.
// Those with no label in common are taken to be about different workloads.
func overlap(a, b map[string]string) (shared bool) {
	for key, value := range a {
		if other, both := b[key]; both && other != value {
			return false
		} else if both {
			shared = true
		}
	}
	return shared
}

// overlapping returns, the oldest first, a namespace's rules that overlap with a selector. Of equal selectors, it takes the one that counts.
func (a *auditor) overlapping(namespace string, selector map[string]string) (found []peerAuthentication) {
	rules := a.rules.mesh.peerModes(namespace).own
	for keys := range rules.selectorShapes().All() {
		shared := model.ListOf(slices.DeleteFunc(slices.Collect(keys.All()), func(key string) bool { _, both := selector[key]; return !both })...)
		if key := selectorKey(shared, valuesOf(selector)); shared == keys {
			same := rules.withSelector(key)
			found = append(found, same[:min(len(same), 1)]...)
		} else if !shared.Empty() {
			found = append(found, a.project(rules, projection{namespace, keys, shared})[key]...)
		}
	}
	slices.SortFunc(found, byAge)
	return found
}

func (a *auditor) project(rules *namespaceRules[*security.PeerAuthentication], p projection) map[string][]peerAuthentication {
	byKey := a.peers.agreeing[p]
	if byKey != nil {
		return byKey
	}
	byKey = map[string][]peerAuthentication{}
	for same := range rules.bySelector.under("") {
		if rule := same[0]; shapeOf(rule.selector) == p.shape {
			if key := selectorKey(p.shared, valuesOf(rule.selector)); len(byKey[key]) < maxOverlaps {
				byKey[key] = append(byKey[key], rule)
			}
		}
	}
	a.peers.agreeing[p] = byKey
	return byKey
}

// modes says which sorts of server there are in a group.
type modes struct{ strict, plaintext bool }

// servers is the workloads that a selector may choose: one with its labels alone, and one for each rule that may
// apply. It goes by selectors and not by endpoints, so that findings do not come and go with pods.
type servers struct {
	peerModes PeerModes
	workloads []*model.Workload
	// byPort has an entry for each port that a rule names, and one for 0, which stands for the rest.
	byPort map[uint16]*modes
}

func (a *auditor) serversOf(namespace string, selector map[string]string) *servers {
	key := sample{namespace, model.NewLabels(selector)}
	if known := a.peers.servers[key]; known != nil {
		return known
	}
	s := &servers{peerModes: a.rules.mesh.peerModes(namespace), workloads: []*model.Workload{{Labels: key.labels}}, byPort: map[uint16]*modes{0: nil}}
	rules := a.overlapping(namespace, selector)
	if len(selector) == 0 && s.peerModes.own != nil {
		rules = s.peerModes.own.all()
	}
	for _, rule := range rules {
		labels := maps.Collect(key.labels.All())
		maps.Copy(labels, rule.selector)
		s.workloads = append(s.workloads, &model.Workload{Labels: model.NewLabels(labels)})
		for port := range rule.spec.GetPortLevelMtls() {
			s.byPort[uint16(port)] = nil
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
			if *found = (modes{found.strict || strict, found.plaintext || !strict}); found.strict && found.plaintext {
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
func (a *auditor) divider(namespace string, selector map[string]string) *config.Object {
	for _, rule := range a.overlapping(namespace, selector) {
		if !hasAll(selector, rule.selector) {
			return rule.Object
		}
	}
	return nil
}
