package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/grpc"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/sidecar"
)

// checkpoint is the authorization of one server.
type checkpoint struct {
	*follower
	// guard has only policies, for a gRPC server.
	guard      resolve.Guard
	translator func(*ir.Authorization) common.RuleTranslator
	// isEnvoy means that it can ask a provider, and readsHTTP that it can verify a token too.
	isEnvoy, readsHTTP bool
}

func (f *follower) grpcCheckpoint(route resolve.ServerRoute) checkpoint {
	return checkpoint{
		follower: f, guard: resolve.Guard{Closed: route.Unread, Policies: route.Policies},
		translator: func(policy *ir.Authorization) common.RuleTranslator { return grpc.RuleTranslator(route, policy) },
	}
}

func (f *follower) envoyCheckpoint(guard resolve.Guard, readsHTTP bool) checkpoint {
	return checkpoint{
		follower: f, guard: guard, isEnvoy: true, readsHTTP: readsHTTP,
		translator: func(policy *ir.Authorization) common.RuleTranslator {
			return sidecar.RuleTranslator(guard, policy, readsHTTP)
		},
	}
}

func (c checkpoint) enforced(action ir.AuthorizationAction) []*ir.Authorization {
	return slices.DeleteFunc(c.guard.Policies.Slice(), func(p *ir.Authorization) bool { return p.Action != action || p.DryRun && action != ir.Custom })
}

// asks reports whether any rule tests an attribute.
func (c checkpoint) asks(attributes ...ir.Attribute) bool {
	for policy := range c.guard.Policies.All() {
		for _, rule := range policy.Rules {
			if slices.ContainsFunc(rule.Tests(), func(test ir.Test) bool { return slices.Contains(attributes, test.Attribute) }) {
				return true
			}
		}
	}
	return false
}

// matching returns the first rule of a policy that the call meets, or -1.
func (c checkpoint) matching(policy *ir.Authorization, arrival common.Arrival) int {
	t := c.translator(policy)
	return slices.IndexFunc(policy.Rules, func(rule ir.AuthorizationRule) bool { return t.Keeps(rule) && arrival.Meets(t.Policy(rule)) })
}

// decide goes in Istio's order: CUSTOM, tokens, DENY, ALLOW. It returns the decision in words and, for a refusal, its cause.
func (c checkpoint) decide(arrival common.Arrival) (string, blame) {
	if c.guard.Closed || c.guard.ClosedToHTTP && c.readsHTTP {
		return "denied", blame{cause: "the server denies every call, since a policy that may be its own is unread or refused; pilotd status has the cause"}
	}
	if !arrival.Source.IsValid() && c.asks(ir.SourceIP, ir.RemoteIP) {
		c.assume("the caller's address, which is not known, is in none of the policies' blocks")
	}
	for _, policy := range c.enforced(ir.Custom) {
		if i := c.matching(policy, arrival); i >= 0 {
			if b := c.askProvider(policy, i); b.cause != "" {
				return "denied by " + ruleName(policy, i), b
			}
		}
	}
	if c.readsHTTP {
		if b := c.verifyToken(&arrival); b.cause != "" {
			return "refused for its token", b
		}
	}
	for _, policy := range c.enforced(ir.Deny) {
		if i := c.matching(policy, arrival); i >= 0 {
			return "denied by " + ruleName(policy, i), c.denial(policy, i, arrival)
		}
	}
	allowing := c.enforced(ir.Allow)
	for _, policy := range allowing {
		if i := c.matching(policy, arrival); i >= 0 {
			return "allowed by " + ruleName(policy, i), blame{}
		}
	}
	if len(allowing) == 0 {
		return "allowed, since no ALLOW policy selects them", blame{}
	}
	return "denied, since no rule allows it", c.nearestRule(allowing, arrival)
}

func rulePath(index int) string { return model.ItemPath("spec.rules", index) }

func ruleName(policy *ir.Authorization, index int) string {
	return policy.Name() + ", " + rulePath(index)
}

func (c checkpoint) askProvider(policy *ir.Authorization, rule int) blame {
	authorizers := c.guard.Authorizers.Slice()
	i := slices.IndexFunc(authorizers, func(a resolve.Authorizer) bool { return a.Provider == policy.Provider && a.Settings.IsSet() })
	switch {
	case !c.isEnvoy:
		return blameOn(policy.Source, "spec.action", "a gRPC server cannot ask a provider, so it denies what "+rulePath(rule)+" matches")
	case i < 0:
		return blameOn(policy.Source, "spec.provider.name", cmp.Or(c.providerFault(policy.Provider), "the server cannot reach the provider"))
	case !c.readsHTTP && authorizers[i].Settings.Get().HTTP.IsSet():
		return blameOn(policy.Source, rulePath(rule), "an HTTP provider cannot be asked about a connection")
	}
	c.assume("the provider %.80q allows the call", policy.Provider)
	return blame{}
}

// unknowable says why a server cannot tell whether a test passes, or returns "".
func (c checkpoint) unknowable(t common.RuleTranslator, test ir.Test, arrival common.Arrival) string {
	switch {
	case test.OfIdentity() && arrival.Principal == "":
		return "the call comes without mutual TLS, and so has no identity"
	case t.Translates(test):
		return ""
	case c.isEnvoy && !c.readsHTTP:
		return "the server's sidecar does not read HTTP on this port"
	case c.isEnvoy:
		return "the server cannot evaluate it"
	default:
		return "a gRPC server cannot evaluate it"
	}
}

func (c checkpoint) denial(policy *ir.Authorization, index int, arrival common.Arrival) blame {
	if policy.Fallback {
		return blameOn(policy.Source, "spec", "the policy is invalid, so it denies every call; pilotd status has the cause")
	}
	t := c.translator(policy)
	for field, test := range testsOf(policy.Rules[index], rulePath(index)) {
		if why := c.unknowable(t, test, arrival); why != "" && arrival.Meets(t.Policy(ir.AuthorizationRule{When: []ir.Tests{{test}}})) {
			return blameOn(policy.Source, field, "the rule denies the call; this test counts as met, since "+why)
		}
	}
	return blameOn(policy.Source, rulePath(index), "the rule denies the call")
}

// unmetTest is one that keeps a rule from matching.
type unmetTest struct {
	ir.Test
	field string
}

// unmet returns the fewest tests that would have to pass as well for a rule to match.
func unmet(t common.RuleTranslator, rule ir.AuthorizationRule, path string, arrival common.Arrival) (all []unmetTest) {
	for _, list := range testLists(rule) {
		var fewest []unmetTest
		for i, tests := range list.items {
			var failing []unmetTest
			for _, test := range tests {
				if !arrival.Meets(t.Policy(ir.AuthorizationRule{When: []ir.Tests{{test}}})) {
					failing = append(failing, unmetTest{test, list.field(path, i, test)})
				}
			}
			if list.name == "when" { // All of these must hold, and only one of the others.
				fewest = append(fewest, failing...)
			} else if i == 0 || len(failing) < len(fewest) || len(failing) == len(fewest) && isTypo(failing, arrival) {
				fewest = failing
			}
		}
		all = append(all, fewest...)
	}
	return all
}

// isTypo reports whether the first of some tests wants nearly what the call has.
func isTypo(tests []unmetTest, arrival common.Arrival) bool {
	return len(tests) > 0 && suggest.Nearest(valueOf(tests[0].Test, arrival), tests[0].Values) != ""
}

// nearestRule blames the rule that the call comes closest to.
func (c checkpoint) nearestRule(policies []*ir.Authorization, arrival common.Arrival) blame {
	const prefix = "no rule allows the call"
	var nearest []unmetTest
	owner := policies[0]
	for _, policy := range policies {
		for i, rule := range policy.Rules {
			tests := unmet(c.translator(policy), rule, rulePath(i), arrival)
			if len(tests) > 0 && (nearest == nil || len(tests) < len(nearest) || len(tests) == len(nearest) && !isTypo(nearest, arrival) && isTypo(tests, arrival)) {
				nearest, owner = tests, policy
			}
		}
	}
	switch {
	case owner.Fallback:
		return blameOn(owner.Source, "spec", prefix+", since the policy is invalid; pilotd status has the cause")
	case nearest == nil:
		return blameOn(owner.Source, "spec.rules", prefix)
	}
	test := nearest[0]
	why := c.unknowable(c.translator(owner), test.Test, arrival)
	if test.OfToken() && why == "" && arrival.Metadata == nil {
		why = "the call has no token that a RequestAuthentication verifies"
	}
	return blameOn(owner.Source, test.field, fmt.Sprintf("%s; the nearest wants %s, but %s", prefix, describeTest(test.Test), cmp.Or(why, describeValue(test.Test, arrival))))
}

func describeTest(test ir.Test) string {
	name := string(test.Attribute)
	if test.Attribute == ir.Header && test.Key == ":method" {
		name = "the method"
	} else if test.Key != "" {
		name += " " + test.Key
	}
	var values []string
	for _, value := range test.Values {
		values = append(values, fmt.Sprintf("%.200q", value))
	}
	if test.Negated {
		return name + " not to be " + joinFirstFew(values)
	}
	return name + " to be " + joinFirstFew(values)
}

func describeValue(test ir.Test, arrival common.Arrival) string {
	switch value := valueOf(test, arrival); {
	case value != "":
		return fmt.Sprintf("the call has %.200q", value)
	case test.OfToken():
		return "the call's token has something else"
	default:
		return "the call has none"
	}
}

// valueOf returns what a call has of a test's attribute, as a policy would write it.
func valueOf(test ir.Test, arrival common.Arrival) string {
	principal := strings.TrimPrefix(arrival.Principal, "spiffe://")
	domain, rest, _ := strings.Cut(principal, "/ns/")
	namespace, account, _ := strings.Cut(rest, "/sa/")
	source, _ := arrival.Source.MarshalText() // It is empty if unset.
	return map[ir.Attribute]string{
		ir.SourcePrincipal: principal, ir.SourceNamespace: namespace, ir.SourceServiceAccount: namespace + "/" + account, ir.SourceTrustDomain: domain,
		ir.SourceIP: string(source), ir.RemoteIP: string(source), ir.DestinationIP: arrival.Destination.Addr().String(),
		ir.DestinationPort: strconv.Itoa(int(arrival.Destination.Port())), ir.SNI: arrival.SNI,
		ir.Host: arrival.Headers[ir.AuthorityHeader], ir.Path: arrival.Path, ir.Header: arrival.Headers[test.Key],
	}[test.Attribute]
}
