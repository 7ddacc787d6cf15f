package plan

import (
	"cmp"
	"maps"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// knowsPeerModes is false for files without a PeerAuthentication, since a cluster may hold those.
func (a *auditor) knowsPeerModes() bool { return !a.Partial || a.rules.mesh.peerAuthentications != nil }

// peerAuthentication reports a rule that gives way to an older one, or that reaches less far than it seems to.
func (a *auditor) peerAuthentication(object *config.Object, spec *security.PeerAuthentication) {
	labels, namespace := spec.GetSelector().GetMatchLabels(), object.Ref.Namespace
	if len(labels) > 0 && namespace == a.rules.mesh.rootNamespace() {
		a.warn(object, "spec.selector", "only a PeerAuthentication without a selector is mesh-wide", "it applies only to workloads in "+namespace)
	}
	for _, older := range a.rules.mesh.peerAuthentications.in(namespace) {
		others := older.spec.GetSelector().GetMatchLabels()
		switch {
		case older.Object == object:
			return
		case (len(labels) == 0) != (len(others) == 0):
		case model.NewLabels(labels).Contains(model.NewLabels(others)):
			a.warn(object, "spec.selector", nameOf(older.Object)+" covers the same workloads, and comes first", noEffect)
			return
		case overlap(labels, others):
			a.warn(object, "spec.selector", nameOf(older.Object)+" covers some of the same workloads, and comes first", "this one is ignored for those")
		}
	}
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

// modes says which sorts of server there are in a group.
type modes struct{ strict, plaintext bool }

// serverModes goes by selectors and not by endpoints, so that findings do not come and go with pods.
func (a *auditor) serverModes(namespace string, selector map[string]string, port uint16) modes {
	var found modes
	add := func(more map[string]string) {
		labels := map[string]string{}
		maps.Copy(labels, selector)
		maps.Copy(labels, more)
		strict := a.rules.mesh.peerModes(namespace).Strict(&model.Workload{Labels: model.NewLabels(labels)}, "", port)
		found = modes{found.strict || strict, found.plaintext || !strict}
	}
	add(nil)
	for _, rule := range a.rules.mesh.peerAuthentications.in(namespace) {
		if labels := rule.spec.GetSelector().GetMatchLabels(); len(selector) == 0 || overlap(selector, labels) {
			add(labels)
		}
	}
	return found
}

// mismatch is a finding that may hold for many clusters.
type mismatch struct {
	object               *config.Object
	field, cause, effect string
}

// transports reports the clusters whose clients and servers disagree about TLS.
func (a *auditor) transports() {
	if !a.knowsPeerModes() {
		return
	}
	found := map[mismatch][]string{}
	for host, services := range a.Services {
		p := a.rules.Plan(host, services)
		if len(p.destinationRules) == 0 && p.mesh.peerAuthentications == nil {
			continue
		}
		for _, s := range samples(nil, p) {
			if service := p.ServiceFor(s.client()); service != nil && !service.Outside && service.Resolution != model.Alias {
				a.serviceTransports(service, p.destinationRulesFor(s.client(), service.Namespace), found)
			}
		}
	}
	for m, targets := range found {
		slices.Sort(targets)
		a.warn(m.object, m.field, m.cause+": "+some(slices.Compact(targets)), m.effect)
	}
}

func (a *auditor) serviceTransports(service *model.Service, rules []destinationRule, found map[mismatch][]string) {
	subsets := []*networking.Subset{nil}
	for _, rule := range rules {
		subsets = append(subsets, rule.spec.GetSubsets()...)
	}
	for _, subset := range subsets {
		selector := maps.Collect(service.Selector.All())
		maps.Copy(selector, subset.GetLabels())
		for _, port := range service.Ports {
			servers := a.serverModes(service.Namespace, selector, cmp.Or(port.TargetNumber, port.Number))
			if len(selector) == 0 && servers.strict && servers.plaintext {
				continue // Nothing says which of the namespace's workloads these are.
			}
			tls := a.rules.mesh.policy(rules, subset, port.Number).TLS
			m, faulty := tlsMismatch(tls, servers)
			if tls != nil {
				m.object, m.field = placeOfTLS(rules, tls)
			} else if faulty {
				m.object, m.field = a.divider(service.Namespace, selector), "spec.selector"
			}
			if faulty && m.object != nil {
				found[m] = append(found[m], HostPort(service.Host, port.Number))
			}
		}
	}
}

func tlsMismatch(tls *networking.ClientTLSSettings, servers modes) (mismatch, bool) {
	const fail = "calls to those servers fail"
	switch mode := tls.GetMode(); {
	case tls == nil:
		return mismatch{
			cause:  "it leaves only some of the servers behind a port STRICT",
			effect: "while a STRICT one is ready, clients use mutual TLS and leave the plaintext ones out",
		}, servers.strict && servers.plaintext
	case mode == networking.ClientTLSSettings_DISABLE || mode == networking.ClientTLSSettings_SIMPLE:
		return mismatch{cause: "with " + mode.String() + " clients show no certificate, but PeerAuthentication makes servers STRICT", effect: fail}, servers.strict
	default:
		// With MUTUAL, a server may well have TLS of its own.
		return mismatch{cause: "ISTIO_MUTUAL needs STRICT, but PeerAuthentication leaves servers in plaintext", effect: fail},
			servers.plaintext && mode == networking.ClientTLSSettings_ISTIO_MUTUAL
	}
}

// divider returns the first PeerAuthentication that selects only a part of some workloads, or nil.
func (a *auditor) divider(namespace string, selector map[string]string) *config.Object {
	for _, rule := range a.rules.mesh.peerAuthentications.in(namespace) {
		if labels := rule.spec.GetSelector().GetMatchLabels(); overlap(selector, labels) && !model.NewLabels(selector).Contains(model.NewLabels(labels)) {
			return rule.Object
		}
	}
	return nil
}

// placeOfTLS finds the rule and the field that hold the settings.
func placeOfTLS(rules []destinationRule, tls *networking.ClientTLSSettings) (*config.Object, string) {
	for _, rule := range rules {
		policies := map[string]*networking.TrafficPolicy{"spec.trafficPolicy": rule.spec.GetTrafficPolicy()}
		for i, subset := range rule.spec.GetSubsets() {
			policies[config.ItemPath("spec.subsets", i)+".trafficPolicy"] = subset.GetTrafficPolicy()
		}
		for path, policy := range policies {
			if policy.GetTls() == tls {
				return rule.Object, path + ".tls.mode"
			}
			for i, forPort := range policy.GetPortLevelSettings() {
				if forPort.GetTls() == tls {
					return rule.Object, config.ItemPath(path+".portLevelSettings", i) + ".tls.mode"
				}
			}
		}
	}
	return nil, ""
}
