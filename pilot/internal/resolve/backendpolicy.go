package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// BackendPolicy is an ir.BackendPolicy under its host in full.
type BackendPolicy = HostRule[*IndexedPolicy]

// IndexedPolicy finds a subset without a search.
type IndexedPolicy struct {
	*ir.BackendPolicy
	SubsetsByName map[string]*ir.Subset
}

func indexSubsets(spec *ir.BackendPolicy) *IndexedPolicy {
	indexed := &IndexedPolicy{spec, make(map[string]*ir.Subset, len(spec.Subsets))}
	for i, subset := range slices.Backward(spec.Subsets) {
		indexed.SubsetsByName[subset.Name] = &spec.Subsets[i]
	}
	return indexed
}

// BackendPoliciesFor returns the rules that a client gets for a service, which
// merge in order. They come from the first namespace that has any: the client's,
// the service's, or the root. Within it, only the most specific host counts.
func (p HostConfig) BackendPoliciesFor(client *model.TrackedProxy, serviceNamespace string) []BackendPolicy {
	if len(p.BackendPolicies) == 0 {
		return nil
	}
	root := p.Mesh.RootNamespace()
	rules := p.backendPoliciesIn(client, client.Namespace, func(rule BackendPolicy) bool {
		// Mesh-wide rules come last for the root namespace's clients too.
		meshWide := rule.Ref.Namespace == root && p.AppliesTo(rule, Stranger())
		return !meshWide && client.In(rule.Ref.Namespace)
	})
	for _, namespace := range [...]string{serviceNamespace, root} {
		if len(rules) == 0 {
			rules = p.backendPoliciesIn(client, func() string { return namespace }, func(rule BackendPolicy) bool { return rule.Ref.Namespace == namespace })
		}
	}
	slices.SortStableFunc(rules, func(a, b BackendPolicy) int {
		return model.TrueFirst(a.Spec.Selector.IsSet(), b.Spec.Selector.IsSet())
	})
	return rules
}

// backendPoliciesIn returns the most specific of a namespace's rules that count and apply to the client.
func (p HostConfig) backendPoliciesIn(client *model.TrackedProxy, namespace func() string, counts func(BackendPolicy) bool) (rules []BackendPolicy) {
	for _, set := range p.BackendPolicies {
		for _, rule := range set.including(namespace) {
			if counts(rule) && p.AppliesTo(rule, client) {
				rules = append(rules, rule)
			}
		}
		if len(rules) > 0 {
			break
		}
	}
	return rules
}

// AppliesTo reports whether a policy selects a client, or is exported to it.
func (p HostConfig) AppliesTo(rule BackendPolicy, client *model.TrackedProxy) bool {
	if selector := rule.Spec.Selector; selector.IsSet() {
		return client.In(rule.Ref.Namespace) && client.Matches(selector.Get())
	}
	return client.Sees(exportOr(rule.Spec.ExportTo, p.Mesh.Config.BackendExportTo), rule.Ref.Namespace)
}

// Stranger is a client of no namespace, which gets only the rules that are for everyone.
func Stranger() *model.TrackedProxy { return new(model.Proxy).Track() }

// SubsetOf returns the first subset of a name, or nil.
func SubsetOf(rules []BackendPolicy, name string) *ir.Subset {
	for _, rule := range rules {
		if subset := rule.Spec.SubsetsByName[name]; subset != nil {
			return subset
		}
	}
	return nil
}

// Policy returns the policy for a port and a subset, which may be nil. Of
// several rules, the first that has a policy stands.
func (m Mesh) Policy(rules []BackendPolicy, subset *ir.Subset, port uint16) ir.TrafficPolicy {
	var first *ir.PolicyByPort
	for _, rule := range rules {
		first = cmp.Or(first, rule.Spec.Policy)
	}
	policy := first.Over(ir.TrafficPolicy{}, port)
	if subset != nil {
		policy = subset.Policy.Over(policy, port)
	}
	return policy.Over(m.Config.Policy)
}
