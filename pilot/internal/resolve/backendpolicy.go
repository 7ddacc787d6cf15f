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
func (hostConfig HostConfig) BackendPoliciesFor(client *model.TrackedProxy, serviceNamespace string) []BackendPolicy {
	if len(hostConfig.BackendPolicies) == 0 {
		return nil
	}
	root := hostConfig.Mesh.RootNamespace()
	rules := hostConfig.backendPoliciesIn(client, client.Namespace, func(rule BackendPolicy) bool {
		// Mesh-wide rules come last for the root namespace's clients too.
		meshWide := rule.Ref.Namespace == root && hostConfig.AppliesTo(rule, Stranger())
		return !meshWide && client.In(rule.Ref.Namespace)
	})
	for _, namespace := range [...]string{serviceNamespace, root} {
		if len(rules) == 0 {
			rules = hostConfig.backendPoliciesIn(client, func() string { return namespace }, func(rule BackendPolicy) bool { return rule.Ref.Namespace == namespace })
		}
	}
	slices.SortStableFunc(rules, func(a, b BackendPolicy) int {
		return model.TrueFirst(a.Object.Selector.IsSet(), b.Object.Selector.IsSet())
	})
	return rules
}

// backendPoliciesIn returns the most specific of a namespace's rules that count and apply to the client.
func (hostConfig HostConfig) backendPoliciesIn(client *model.TrackedProxy, namespace func() string, counts func(BackendPolicy) bool) (rules []BackendPolicy) {
	for _, set := range hostConfig.BackendPolicies {
		for _, rule := range set.including(namespace) {
			if counts(rule) && hostConfig.AppliesTo(rule, client) {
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
func (hostConfig HostConfig) AppliesTo(rule BackendPolicy, client *model.TrackedProxy) bool {
	if selector := rule.Object.Selector; selector.IsSet() {
		return client.In(rule.Ref.Namespace) && client.Matches(selector.Get())
	}
	return client.Sees(exportOr(rule.Object.ExportTo, hostConfig.Mesh.Config.BackendExportTo), rule.Ref.Namespace)
}

// Stranger is a client of no namespace, which gets only the rules that are for everyone.
func Stranger() *model.TrackedProxy { return new(model.Proxy).Track() }

// SubsetOf returns the first subset of a name, or nil.
func SubsetOf(rules []BackendPolicy, name string) *ir.Subset {
	for _, rule := range rules {
		if subset := rule.Object.SubsetsByName[name]; subset != nil {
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
		first = cmp.Or(first, rule.Object.Policy)
	}
	policy := first.Over(ir.TrafficPolicy{}, port)
	if subset != nil {
		policy = subset.Policy.Over(policy, port)
	}
	return policy.Over(m.Config.Policy)
}
