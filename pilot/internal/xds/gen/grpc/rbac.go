package grpc

import (
	"iter"
	"net/netip"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// authorization translates a server's policies. A call passes if no rule of deny
// matches and one of allow does.
func authorization(v resolve.ServerRoute) (deny, allow *rbacv3.RBAC) {
	deny = &rbacv3.RBAC{Action: rbacv3.RBAC_DENY, Policies: map[string]*rbacv3.Policy{}}
	allow = &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW, Policies: map[string]*rbacv3.Policy{}}
	if v.Strict {
		// The listener alone would not stop a server that rejected it, or that lacks xDS credentials.
		deny.Policies["plaintext"] = common.PlaintextPolicy()
	}
	if v.Unread {
		return deny, allow // With no policy, it allows nothing.
	}
	for rule := range translatedRules(v) {
		if rule.denies {
			deny.Policies[rule.name] = rule.policy
		} else {
			allow.Policies[rule.name] = rule.policy
		}
	}
	if !slices.ContainsFunc(v.Policies.Slice(), func(object *ir.Authorization) bool { return !denies(object) }) {
		allow.Policies["allow-all"] = common.RuleTranslator{}.Policy(ir.AuthorizationRule{})
	}
	return deny, allow
}

// translatedRule is one rule of an AuthorizationPolicy, which RBAC calls a policy.
type translatedRule struct {
	name   string
	denies bool
	policy *rbacv3.Policy
}

func translatedRules(v resolve.ServerRoute) iter.Seq[translatedRule] {
	return func(yield func(translatedRule) bool) {
		for object := range v.Policies.All() {
			t := RuleTranslator(v, object)
			for i, rule := range object.Rules {
				if !yield(translatedRule{common.RuleName(object, i), t.Denies, t.Policy(rule)}) {
					return
				}
			}
		}
	}
}

// RuleTranslator returns the one for a policy of a server.
func RuleTranslator(v resolve.ServerRoute, policy *ir.Authorization) common.RuleTranslator {
	return common.RuleTranslator{
		Enforcer: enforcer{v.BlindToIPs}, Namespace: policy.Ref.Namespace, TrustDomains: v.TrustDomains.Slice(), Denies: denies(policy), DoubtsPlaintext: true,
	}
}

// enforcer implements common.Enforcer for a gRPC server.
type enforcer struct {
	blindToIPs bool
}

func (enforcer) CanEvaluate(test ir.Test) bool { return canEvaluate(test) }

func (enforcer) Text(match ir.TextMatch) *matcherv3.StringMatcher { return common.StringMatcher(match) }

func (e enforcer) Principals(test ir.Test, value string) (ids []*rbacv3.Principal) {
	isPeer := test.Attribute == ir.SourceIP || test.Attribute == ir.RemoteIP // With no proxy in front, the original client is the peer.
	if block, ok := ir.ParseIPBlock(value); ok && isPeer {
		for _, part := range e.Ranges(block) {
			ids = append(ids, &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: part}})
		}
	}
	return ids
}

// Ranges writes all addresses as two halves. Java compares them as signed numbers, so that its /0 misses the upper one.
func (e enforcer) Ranges(block netip.Prefix) []*corev3.CidrRange {
	switch {
	case e.blindToIPs:
		return nil
	case block.Bits() > 0:
		return []*corev3.CidrRange{common.CIDR(block)}
	}
	upper := make([]byte, block.Addr().BitLen()/8)
	upper[0] = 0x80
	first, _ := netip.AddrFromSlice(upper)
	return []*corev3.CidrRange{common.CIDR(netip.PrefixFrom(block.Masked().Addr(), 1)), common.CIDR(netip.PrefixFrom(first, 1))}
}
