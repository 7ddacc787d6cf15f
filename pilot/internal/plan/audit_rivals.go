package plan

import (
	"cmp"
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// defeat is a part of a rule that gives way to another rule.
type defeat struct {
	loser, winner *config.Object
	field, what   string
}

func (a *auditor) reportDefeats(defeats map[defeat][]sample, all []sample) {
	for d, clients := range defeats {
		a.warn(d.loser, d.field, nameOf(d.winner)+" also "+d.what+", and comes first", "this one is ignored for "+audience(clients, all))
	}
}

// rivalRoutes reports VirtualServices for one host, of which a client gets only one.
func (a *auditor) rivalRoutes(host string) {
	p := a.Plan(host)
	if len(p.virtualServices) < 2 {
		return
	}
	all, defeats := samples(nil, p), map[defeat][]sample{}
	for _, s := range all {
		client := s.client()
		winner, _ := p.virtualServiceFor(client)
		for _, rule := range p.virtualServices {
			if rule.pattern != host || rule.Object == winner.Object || !p.exportsRoutes(rule, s.namespace) || !p.mesh.imports(client, rule.Ref.Namespace, host) {
				continue
			}
			// Overriding another namespace's public rule is what a private one is for.
			if rule.Ref.Namespace != winner.Ref.Namespace && p.exportsRoutes(rule, "") && !p.exportsRoutes(winner, "") {
				continue
			}
			if d := (defeat{rule.Object, winner.Object, "spec.hosts", "routes " + host}); !slices.Contains(defeats[d], s) {
				defeats[d] = append(defeats[d], s)
			}
		}
	}
	a.reportDefeats(defeats, all)
}

// rivalPolicies reports what is lost when DestinationRules for one host merge, and those that no client gets.
func (a *auditor) rivalPolicies(host string) {
	p := a.Plan(host)
	all, defeats, used := samples(nil, p), map[defeat][]sample{}, map[*config.Object]bool{}
	var usual []destinationRule
	for _, s := range all {
		rules := p.destinationRulesFor(s.client(), p.serviceNamespace(s.namespace, ""))
		if len(usual) == 0 {
			usual = rules
		}
		for i, rule := range rules {
			used[rule.Object] = true
			// Overriding the namespace's rule is what a selector is for.
			peers := slices.DeleteFunc(slices.Clone(rules[:i]), func(other destinationRule) bool {
				return (other.spec.GetWorkloadSelector() == nil) != (rule.spec.GetWorkloadSelector() == nil)
			})
			for _, d := range mergeLosses(rule, peers) {
				if rule.pattern == host {
					defeats[d] = append(defeats[d], s)
				}
			}
		}
	}
	a.reportDefeats(defeats, all)
	for _, rule := range p.destinationRules {
		if rule.pattern != host || used[rule.Object] || isWildcard(host) || p.serviceNamespace(rule.Ref.Namespace, "") == "" {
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
func (p Plan) serviceNamespace(viewer, fallback string) string {
	if service := p.ServiceFor(sample{namespace: viewer}.client()); service != nil {
		return service.Namespace
	}
	return cmp.Or(namespaceOf(p.host), fallback)
}

// mergeLosses returns the parts of a rule that earlier ones have as well.
func mergeLosses(rule destinationRule, earlier []destinationRule) []defeat {
	var losses []defeat
	first := slices.IndexFunc(earlier, func(other destinationRule) bool { return other.spec.GetTrafficPolicy() != nil })
	if first >= 0 && rule.spec.GetTrafficPolicy() != nil {
		losses = append(losses, defeat{rule.Object, earlier[first].Object, "spec.trafficPolicy", "has a trafficPolicy for " + rule.pattern})
	}
	for i, subset := range rule.spec.GetSubsets() {
		first := slices.IndexFunc(earlier, func(other destinationRule) bool { return subsetOf([]destinationRule{other}, subset.GetName()) != nil })
		if first >= 0 {
			what := fmt.Sprintf("defines subset %q of %s", subset.GetName(), rule.pattern)
			losses = append(losses, defeat{rule.Object, earlier[first].Object, config.ItemPath("spec.subsets", i), what})
		}
	}
	return losses
}

// sidecar reports a Sidecar that not even a client made to fit it gets.
func (a *auditor) sidecar(object *config.Object, spec *networking.Sidecar) {
	mesh := a.rules.mesh
	winner := mesh.sidecarFor(sample{object.Ref.Namespace, model.NewLabels(spec.GetWorkloadSelector().GetLabels())}.client())
	for _, rule := range mesh.sidecars.in(object.Ref.Namespace) {
		// A selector on topology is one that the sample cannot meet.
		if rule.spec == winner && winner != spec && (spec.GetWorkloadSelector() == nil || winner.GetWorkloadSelector() != nil) {
			a.warn(object, "spec.workloadSelector", nameOf(rule.Object)+" covers the same workloads, and comes first", noEffect)
		}
	}
}
