package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// override is a part of a rule that gives way to another rule.
type override struct {
	loser, winner *ir.Source
	field, what   string
}

func (a *auditor) reportOverrides(overrides map[override][]sample, all []sample) {
	for d, clients := range overrides {
		a.warn(model.CodeOverridden, d.loser, d.field, d.winner.Name()+" also "+d.what+", and comes first", "this one is ignored for "+audience(clients, all))
	}
}

// conflictingRoutes reports VirtualServices for one host, of which a client gets only one.
func (a *auditor) conflictingRoutes(host string) {
	hostConfig := a.hostConfig(host)
	named := hostConfig.RouteSets.Named(host)
	if len(named) < 2 {
		return
	}
	all, overrides := a.samples(nil, hostConfig), map[override][]sample{}
	for _, s := range all {
		r := a.resolver(s.client())
		winner, _ := r.RouteSetFor(hostConfig)
		for _, rule := range named {
			if rule.Source == winner.Source || !hostConfig.ExportsRoutes(rule, s.namespace) || !r.Imports(rule.Ref.Namespace, host) {
				continue
			}
			// Overriding another namespace's public rule is what a private one is for.
			if rule.Ref.Namespace != winner.Ref.Namespace && hostConfig.ExportsRoutes(rule, "") && !hostConfig.ExportsRoutes(winner, "") {
				continue
			}
			if d := (override{rule.Source, winner.Source, "spec.hosts", "routes " + host}); !slices.Contains(overrides[d], s) {
				overrides[d] = append(overrides[d], s)
			}
		}
	}
	a.reportOverrides(overrides, all)
}

// conflictingPolicies reports what is lost when DestinationRules for one host merge, and those that no client gets.
func (a *auditor) conflictingPolicies(host string) {
	hostConfig := a.hostConfig(host)
	all, overrides, used := a.samples(nil, hostConfig), map[override][]sample{}, map[*ir.Source]bool{}
	var usual []resolve.BackendPolicy
	for _, s := range all {
		rules := hostConfig.BackendPoliciesFor(s.client(), serviceNamespace(hostConfig, s.namespace, ""))
		if len(usual) == 0 {
			usual = rules
		}
		// Overriding the namespace's rule is what a selector is for, so only rules of one sort are in conflict.
		var selecting, general merged
		for _, rule := range rules {
			used[rule.Source] = true
			earlier := &general
			if rule.Object.Selector.IsSet() {
				earlier = &selecting
			}
			for _, d := range earlier.add(rule) {
				if rule.Pattern == host {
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
	for _, rule := range hostConfig.BackendPolicies.Named(host) {
		if used[rule.Source] || isWildcard(host) || serviceNamespace(hostConfig, rule.Ref.Namespace, "") == "" {
			continue
		}
		cause := "clients look only in their own namespace, the service's and the root, and none of those that would find it may see it"
		if len(usual) > 0 && hostConfig.AppliesTo(rule, resolve.Stranger()) {
			cause = usual[0].Name() + " also covers " + host + ", and its namespace comes first"
		}
		a.warn(model.CodeOverridden, rule.Source, "spec.host", cause, noEffect)
	}
}

// serviceNamespace returns the namespace of the service that a viewer gets or, without one, the best guess.
func serviceNamespace(hostConfig resolve.HostConfig, viewer, fallback string) string {
	if service := hostConfig.ServiceFor(sample{namespace: viewer}.client()); service != nil {
		return service.Namespace
	}
	return cmp.Or(resolve.NamespaceOf(hostConfig.Host), fallback)
}

// merged says which rule has each part, among those that were merged so far.
type merged struct {
	policy  *ir.Source
	subsets map[string]*ir.Source
}

// add merges a rule, and returns the parts of it that earlier ones have as well.
func (m *merged) add(rule resolve.BackendPolicy) (losses []override) {
	if rule.Object.Policy != nil {
		m.policy = cmp.Or(m.policy, rule.Source)
		if m.policy != rule.Source {
			losses = append(losses, override{rule.Source, m.policy, "spec.trafficPolicy", "has a trafficPolicy for " + rule.Pattern})
		}
	}
	if m.subsets == nil {
		m.subsets = make(map[string]*ir.Source, len(rule.Object.Subsets))
	}
	for i, subset := range rule.Object.Subsets {
		name := subset.Name
		m.subsets[name] = cmp.Or(m.subsets[name], rule.Source)
		if m.subsets[name] != rule.Source {
			what := fmt.Sprintf("defines subset %q of %s", name, rule.Pattern)
			losses = append(losses, override{rule.Source, m.subsets[name], model.ItemPath("spec.subsets", i), what})
		}
	}
	return losses
}

// scope reports a Scope that not even a client made to fit it gets.
func (a *auditor) scope(scope *ir.Scope) {
	rules, selector := a.index.Scopes.Of(scope.Ref.Namespace), scope.Selector
	winner := rules.NamespaceWide()
	if !selector.Empty() {
		winner = rules.Selecting(sample{scope.Ref.Namespace, selector}.client())
	}
	// A selector on topology is one that the sample may not meet.
	if winner.Source != nil && winner.Object != scope {
		a.warn(model.CodeOverridden, scope.Source, "spec.workloadSelector", winner.Name()+" covers the same workloads, and comes first", noEffect)
	}
}
