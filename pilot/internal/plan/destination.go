package plan

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

type destinationRule = hostRule[*networking.DestinationRule]

// Policy is the traffic policy in force for one cluster. It points into
// immutable rules, so it is comparable. Any part may be nil.
type Policy struct {
	LoadBalancer   *networking.LoadBalancerSettings
	ConnectionPool *networking.ConnectionPoolSettings
	Outlier        *networking.OutlierDetection
	TLS            *networking.ClientTLSSettings
}

// destinationRulesFor returns the rules that a client gets for a service, which
// merge in order. They come from the first namespace that has any: the client's,
// the service's, or the root. Within it, only the most specific host counts.
func (p Plan) destinationRulesFor(client *model.Client, serviceNamespace string) []destinationRule {
	root := p.mesh.rootNamespace()
	for step, namespace := range [...]string{client.Namespace, serviceNamespace, root} {
		var rules []destinationRule
		for _, rule := range p.destinationRules {
			if rule.Ref.Namespace != namespace || !p.appliesTo(rule, client) || len(rules) > 0 && rule.pattern != rules[0].pattern {
				continue
			}
			// Mesh-wide rules come last for the root namespace's clients too.
			if step == 0 && namespace == root && p.appliesTo(rule, &model.Client{}) {
				continue
			}
			rules = append(rules, rule)
		}
		if len(rules) > 0 {
			slices.SortStableFunc(rules, func(a, b destinationRule) int {
				return model.TrueFirst(a.spec.GetWorkloadSelector() != nil, b.spec.GetWorkloadSelector() != nil)
			})
			return rules
		}
	}
	return nil
}

func (p Plan) appliesTo(rule destinationRule, client *model.Client) bool {
	if selector := rule.spec.GetWorkloadSelector(); selector != nil {
		return rule.Ref.Namespace == client.Namespace && client.Matches(selector.GetMatchLabels(), client.Cluster)
	}
	return exported(rule.spec.GetExportTo(), p.mesh.config.GetDefaultDestinationRuleExportTo(), rule.Ref.Namespace, client.Namespace)
}

// policyOf returns the policy for a port. Of several rules, the first that has a policy stands.
func policyOf(rules []destinationRule, port uint16) Policy {
	for _, rule := range rules {
		if policy := rule.spec.GetTrafficPolicy(); policy != nil {
			return Policy{}.overriddenBy(policy, port)
		}
	}
	return Policy{}
}

// overriddenBy replaces the parts that policy sets. Settings for the port inherit nothing, as Istio specifies.
func (p Policy) overriddenBy(policy *networking.TrafficPolicy, port uint16) Policy {
	for _, forPort := range policy.GetPortLevelSettings() {
		if forPort.GetPort().GetNumber() == uint32(port) {
			return Policy{forPort.GetLoadBalancer(), forPort.GetConnectionPool(), forPort.GetOutlierDetection(), forPort.GetTls()}
		}
	}
	return Policy{
		LoadBalancer:   cmp.Or(policy.GetLoadBalancer(), p.LoadBalancer),
		ConnectionPool: cmp.Or(policy.GetConnectionPool(), p.ConnectionPool),
		Outlier:        cmp.Or(policy.GetOutlierDetection(), p.Outlier),
		TLS:            cmp.Or(policy.GetTls(), p.TLS),
	}
}
