package resolve

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

type destinationRule = hostRule[*indexedDestinationRule]

// indexedDestinationRule finds a subset without a search.
type indexedDestinationRule struct {
	*networking.DestinationRule
	subsets map[string]*networking.Subset
}

func indexSubsets(spec *networking.DestinationRule) *indexedDestinationRule {
	indexed := &indexedDestinationRule{spec, make(map[string]*networking.Subset, len(spec.GetSubsets()))}
	for _, subset := range slices.Backward(spec.GetSubsets()) {
		indexed.subsets[subset.GetName()] = subset
	}
	return indexed
}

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
func (p HostConfig) destinationRulesFor(client *model.TrackedProxy, serviceNamespace string) []destinationRule {
	if len(p.destinationRules) == 0 {
		return nil
	}
	root := p.mesh.rootNamespace()
	rules := p.destinationRulesIn(client, client.Namespace, func(rule destinationRule) bool {
		// Mesh-wide rules come last for the root namespace's clients too.
		meshWide := rule.Ref.Namespace == root && p.appliesTo(rule, stranger())
		return !meshWide && client.In(rule.Ref.Namespace)
	})
	for _, namespace := range [...]string{serviceNamespace, root} {
		if len(rules) == 0 {
			rules = p.destinationRulesIn(client, func() string { return namespace }, func(rule destinationRule) bool { return rule.Ref.Namespace == namespace })
		}
	}
	slices.SortStableFunc(rules, func(a, b destinationRule) int {
		return model.TrueFirst(a.spec.GetWorkloadSelector() != nil, b.spec.GetWorkloadSelector() != nil)
	})
	return rules
}

// destinationRulesIn returns the most specific of a namespace's rules that count and apply to the client.
func (p HostConfig) destinationRulesIn(client *model.TrackedProxy, namespace func() string, counts func(destinationRule) bool) (rules []destinationRule) {
	for _, set := range p.destinationRules {
		for _, rule := range set.including(namespace) {
			if counts(rule) && p.appliesTo(rule, client) {
				rules = append(rules, rule)
			}
		}
		if len(rules) > 0 {
			break
		}
	}
	return rules
}

func (p HostConfig) appliesTo(rule destinationRule, client *model.TrackedProxy) bool {
	if selector := rule.spec.GetWorkloadSelector(); selector != nil {
		return client.In(rule.Ref.Namespace) && client.Matches(selector.GetMatchLabels())
	}
	return client.Sees(exportOr(rule.spec.GetExportTo(), p.mesh.config.GetDefaultDestinationRuleExportTo()), rule.Ref.Namespace)
}

// stranger is a client of no namespace, which gets only the rules that are for everyone.
func stranger() *model.TrackedProxy { return new(model.Proxy).Track() }

// subsetOf returns the first subset of a name, or nil.
func subsetOf(rules []destinationRule, name string) *networking.Subset {
	for _, rule := range rules {
		if subset := rule.spec.subsets[name]; subset != nil {
			return subset
		}
	}
	return nil
}

// policy returns the policy for a port and a subset, which may be nil. Of
// several rules, the first that has a policy stands.
func (m mesh) policy(rules []destinationRule, subset *networking.Subset, port uint16) Policy {
	var first *networking.TrafficPolicy
	for _, rule := range rules {
		first = cmp.Or(first, rule.spec.GetTrafficPolicy())
	}
	p := Policy{}.overriddenBy(first, port).overriddenBy(subset.GetTrafficPolicy(), port)
	p.ConnectionPool = cmp.Or(p.ConnectionPool, m.config.GetDefaultTrafficPolicy().GetConnectionPool())
	p.Outlier = cmp.Or(p.Outlier, m.config.GetDefaultTrafficPolicy().GetOutlierDetection())
	return p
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

// Balancer is a load balancing algorithm.
type Balancer uint8

// The balancers. Random and Maglev are Envoy's alone.
const (
	RoundRobin Balancer = iota
	LeastRequest
	Utilization
	RingHash
	Random
	Maglev
)

// Balancer returns the algorithm that the policy asks for, or the nearest that the client has.
func (p Policy) Balancer(proxyless bool) Balancer {
	hash, simple := p.LoadBalancer.GetConsistentHash(), p.LoadBalancer.GetSimple()
	switch {
	case hash != nil && proxyless && hash.GetHttpHeaderName() == "" && !hash.GetUseSourceIp():
		return RoundRobin // gRPC has no such key, and a ring without one is only a worse random.
	case hash.GetMaglev() != nil && !proxyless:
		return Maglev
	case hash != nil:
		return RingHash
	case p.LoadBalancer.GetBackendUtilization() != nil:
		return Utilization
	case simple == networking.LoadBalancerSettings_LEAST_REQUEST,
		simple == networking.LoadBalancerSettings_LEAST_CONN: //nolint:staticcheck // Older rules have it.
		return LeastRequest
	case simple == networking.LoadBalancerSettings_RANDOM && !proxyless:
		return Random
	default:
		return RoundRobin
	}
}

func (p Policy) wantsTLS() bool { return p.TLS.GetMode() != networking.ClientTLSSettings_DISABLE }
