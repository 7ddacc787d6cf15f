// Package grpc generates the resources of proxyless gRPC clients and servers.
//
// The files named lower*.go hold what gRPC cannot do of a rule. They cut the neutral model down, and
// yield the Finding for each cut as they make it. The other files write what is left.
// Only what depends on a resource's size, or on Java, is reported as it is built.
package grpc

import (
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Lowering implements resolve.Lowering.
type Lowering struct{}

// Action implements resolve.Lowering.
func (Lowering) Action(rule resolve.RouteRule) resolve.RouteRule {
	return lowerAction(rule, common.Notes{})
}

// Match implements resolve.Lowering.
func (Lowering) Match(rule resolve.RouteRule, authority string) (rules []resolve.RouteRule) {
	for _, match := range LowerMatch(rule.Match, authority) {
		rule.Match = match
		rules = append(rules, rule)
	}
	return rules
}

// Size implements resolve.Lowering.
func (Lowering) Size(rule resolve.RouteRule) int { return common.RuleSize(rule) }

// Policy implements resolve.Lowering.
func (Lowering) Policy(policy ir.TrafficPolicy) ir.TrafficPolicy {
	return lowerPolicy(policy, common.Notes{})
}

const ignored = "it is ignored"

// Review lowers all parts of an object, for the sake of the notes.
func Review(object ir.Object, n common.Notes) {
	switch object := object.(type) {
	case *ir.RouteSet:
		reviewRoutes(object, n)
	case *ir.BackendPolicy:
		reviewPolicies(object.Policy, n.At("spec.trafficPolicy"))
		for i, subset := range object.Subsets {
			reviewPolicies(subset.Policy, n.Item("spec.subsets", i).At("trafficPolicy"))
		}
	case *ir.Scope:
		reviewUnknownTraffic(object.RefuseUnknown.Get(), n.At("spec"))
	case *ir.Mesh:
		reviewUnknownTraffic(object.Sidecars.RefuseUnknown, n)
		lowerRetry(object.Retry, n.At("defaultHttpRetryPolicy"))
		lowerPolicy(object.Policy, n.At("defaultTrafficPolicy"))
		reviewLocality(object.Locality.Get(), n)
	case *ir.PeerAuthentication:
		reviewPeerAuthentication(object, n)
	case *ir.RequestAuthentication:
		reviewRequestAuthentication(object, n)
	case *ir.Authorization:
		reviewAuthorization(object, n)
	}
}

func reviewUnknownTraffic(refused bool, n common.Notes) {
	if refused {
		n.Warn("outboundTrafficPolicy", "only a sidecar can intercept traffic",
			"a gRPC client's xds:/// target must be in the mesh, and its other connections are neither blocked nor redirected")
	}
}

func reviewRoutes(set *ir.RouteSet, n common.Notes) {
	for route, n := range common.MeshRoutes(set, n) {
		for match, n := range common.MeshMatches(route, n) {
			reachable(match, "", n)
		}
		lowerAction(common.Unresolved(route), n)
	}
	const cause, effect = "gRPC routes calls, not connections", "these routes are ignored, except by sidecars"
	if len(set.TLS) > 0 && set.Gateways.IncludeMesh() {
		n.Warn("spec.tls", cause, effect)
	}
	if len(set.TCP) > 0 && set.Gateways.IncludeMesh() {
		n.Warn("spec.tcp", cause, effect)
	}
}

func reviewPolicies(policy *ir.PolicyByPort, n common.Notes) {
	if policy == nil {
		return
	}
	lowerPolicy(policy.TrafficPolicy, n)
	for i, port := range policy.Ports {
		lowerPolicy(port.TrafficPolicy, n.Item("portLevelSettings", i))
	}
}

// lowerOptional lowers a part that may be unset.
func lowerOptional[T comparable](part ir.Optional[T], n common.Notes, lower func(T, common.Notes) T) ir.Optional[T] {
	if !part.IsSet() {
		return part
	}
	before := part.Get()
	if after := lower(before, n); after != before {
		return ir.Some(after)
	}
	return part
}
