package resolve

import (
	"cmp"
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// override is a part of a rule that gives way to another rule.
type override struct {
	loser, winner *config.Object
	field, what   string
}

func (a *auditor) reportOverrides(overrides map[override][]sample, all []sample) {
	for d, clients := range overrides {
		a.warn(d.loser, d.field, nameOf(d.winner)+" also "+d.what+", and comes first", "this one is ignored for "+audience(clients, all))
	}
}

// conflictingRoutes reports VirtualServices for one host, of which a client gets only one.
func (a *auditor) conflictingRoutes(host string) {
	p := a.HostConfig(host)
	named := p.virtualServices.named(host)
	if len(named) < 2 {
		return
	}
	all, overrides := a.samples(nil, p), map[override][]sample{}
	for _, s := range all {
		client := s.client()
		winner, _ := p.virtualServiceFor(client)
		for _, rule := range named {
			if rule.Object == winner.Object || !p.exportsRoutes(rule, s.namespace) || !p.mesh.imports(client, rule.Ref.Namespace, host) {
				continue
			}
			// Overriding another namespace's public rule is what a private one is for.
			if rule.Ref.Namespace != winner.Ref.Namespace && p.exportsRoutes(rule, "") && !p.exportsRoutes(winner, "") {
				continue
			}
			if d := (override{rule.Object, winner.Object, "spec.hosts", "routes " + host}); !slices.Contains(overrides[d], s) {
				overrides[d] = append(overrides[d], s)
			}
		}
	}
	a.reportOverrides(overrides, all)
}

// conflictingPolicies reports what is lost when DestinationRules for one host merge, and those that no client gets.
func (a *auditor) conflictingPolicies(host string) {
	p := a.HostConfig(host)
	all, overrides, used := a.samples(nil, p), map[override][]sample{}, map[*config.Object]bool{}
	var usual []destinationRule
	for _, s := range all {
		rules := p.destinationRulesFor(s.client(), p.serviceNamespace(s.namespace, ""))
		if len(usual) == 0 {
			usual = rules
		}
		// Overriding the namespace's rule is what a selector is for, so only rules of one sort are in conflict.
		var selecting, general merged
		for _, rule := range rules {
			used[rule.Object] = true
			earlier := &general
			if rule.spec.GetWorkloadSelector() != nil {
				earlier = &selecting
			}
			for _, d := range earlier.add(rule) {
				if rule.pattern == host {
					overrides[d] = append(overrides[d], s)
				}
			}
		}
	}
	a.reportOverrides(overrides, all)
	// Past that many, a rule may be meant for clients that are not among the samples.
	if len(all) >= maxSamples {
		return
	}
	for _, rule := range p.destinationRules.named(host) {
		if used[rule.Object] || isWildcard(host) || p.serviceNamespace(rule.Ref.Namespace, "") == "" {
			continue
		}
		cause := "clients look only in their own namespace, the service's and the root, and none of those that would find it may see it"
		if len(usual) > 0 && p.appliesTo(rule, stranger()) {
			cause = nameOf(usual[0].Object) + " also covers " + host + ", and its namespace comes first"
		}
		a.warn(rule.Object, "spec.host", cause, noEffect)
	}
}

// serviceNamespace returns the namespace of the service that a viewer gets or, without one, the best guess.
func (p HostConfig) serviceNamespace(viewer, fallback string) string {
	if service := p.ServiceFor(sample{namespace: viewer}.client()); service != nil {
		return service.Namespace
	}
	return cmp.Or(namespaceOf(p.host), fallback)
}

// merged says which rule has each part, among those that were merged so far.
type merged struct {
	policy  *config.Object
	subsets map[string]*config.Object
}

// add merges a rule, and returns the parts of it that earlier ones have as well.
func (m *merged) add(rule destinationRule) (losses []override) {
	if rule.spec.GetTrafficPolicy() != nil {
		if m.policy = cmp.Or(m.policy, rule.Object); m.policy != rule.Object {
			losses = append(losses, override{rule.Object, m.policy, "spec.trafficPolicy", "has a trafficPolicy for " + rule.pattern})
		}
	}
	if m.subsets == nil {
		m.subsets = make(map[string]*config.Object, len(rule.spec.GetSubsets()))
	}
	for i, subset := range rule.spec.GetSubsets() {
		name := subset.GetName()
		if m.subsets[name] = cmp.Or(m.subsets[name], rule.Object); m.subsets[name] != rule.Object {
			what := fmt.Sprintf("defines subset %q of %s", name, rule.pattern)
			losses = append(losses, override{rule.Object, m.subsets[name], model.ItemPath("spec.subsets", i), what})
		}
	}
	return losses
}

// sidecar reports a Sidecar that not even a client made to fit it gets.
func (a *auditor) sidecar(object *config.Object, spec *networking.Sidecar) {
	rules, selector := a.rules.mesh.sidecars.of(object.Ref.Namespace), spec.GetWorkloadSelector().GetLabels()
	winner := rules.namespaceWide()
	if len(selector) > 0 {
		winner = rules.selecting(sample{object.Ref.Namespace, model.NewLabels(selector)}.client())
	}
	// A selector on topology is one that the sample may not meet.
	if winner.Object != nil && winner.Object != object {
		a.warn(object, "spec.workloadSelector", nameOf(winner.Object)+" covers the same workloads, and comes first", noEffect)
	}
}
