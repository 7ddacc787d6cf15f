package grpc

import (
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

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
		deny.Policies["plaintext"] = &rbacv3.Policy{
			Principals: []*rbacv3.Principal{principals.not(identified())}, Permissions: []*rbacv3.Permission{permissions.always()},
		}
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
		allow.Policies["allow-all"] = translator{}.policy(ir.AuthorizationRule{})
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
		trustDomains := slices.Collect(v.TrustDomains.All())
		for object := range v.Policies.All() {
			t := translator{namespace: object.Ref.Namespace, trustDomains: trustDomains, denies: denies(object), blindToIPs: v.BlindToIPs}
			for i, rule := range object.Rules {
				name := fmt.Sprintf("ns[%s]-policy[%s]-rule[%d]", object.Ref.Namespace, object.Ref.Name, i)
				if !yield(translatedRule{name, t.denies, t.policy(rule)}) {
					return
				}
			}
		}
	}
}

// translator turns the rules of one policy into RBAC.
type translator struct {
	namespace    string
	trustDomains []string
	denies       bool
	blindToIPs   bool
}

// policy holds a rule's sources and operations as alternatives. Its conditions stand once, beside them all.
func (t translator) policy(rule ir.AuthorizationRule) *rbacv3.Policy {
	var onSource, onOperation []ir.Test
	for _, condition := range rule.When {
		for _, test := range condition {
			if a := test.Attribute; canEvaluate(test) && (a == ir.DestinationIP || a == ir.DestinationPort || a == ir.Host || a == ir.Header) {
				onOperation = append(onOperation, test)
			} else {
				onSource = append(onSource, test)
			}
		}
	}
	policy := &rbacv3.Policy{}
	for _, from := range orAny(rule.From) {
		policy.Principals = append(policy.Principals, t.source(from))
	}
	for _, to := range orAny(rule.To) {
		policy.Permissions = append(policy.Permissions, allOf(permissions, t.denies, t.permissions, to))
	}
	if len(onSource) > 0 {
		policy.Principals = principals.narrow(policy.Principals, t.source(onSource))
	}
	if len(onOperation) > 0 {
		policy.Permissions = permissions.narrow(policy.Permissions, allOf(permissions, t.denies, t.permissions, onOperation))
	}
	return policy
}

// source requires every test. A plaintext caller could be anyone, so for it the
// tests of identity, negated or not, pass in a DENY and fail in an ALLOW.
func (t translator) source(tests []ir.Test) *rbacv3.Principal {
	all := allOf(principals, t.denies, t.principals, tests)
	others := slices.DeleteFunc(slices.Clone(tests), ir.Test.OfIdentity)
	switch {
	case len(others) == len(tests):
		return all
	case !t.denies:
		return principals.and([]*rbacv3.Principal{identified(), all})
	}
	unknown := principals.and([]*rbacv3.Principal{principals.not(identified()), allOf(principals, t.denies, t.principals, others)})
	return principals.or([]*rbacv3.Principal{all, unknown})
}

// identified matches a caller that has shown a certificate.
func identified() *rbacv3.Principal { return named(wildcardMatch("*")) }

func named(name ir.TextMatch) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{
		Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: common.StringMatcher(name)},
	}}
}

// orAny gives an empty list one item, which tests nothing.
func orAny(list []ir.Tests) []ir.Tests {
	if len(list) == 0 {
		return []ir.Tests{nil}
	}
	return list
}

// allOf requires every test. One that has no translation comes out, negated or
// not, the way that lets fewer calls through: it passes in a DENY and fails in an ALLOW.
func allOf[T any](logic algebra[T], denies bool, translate func(ir.Test, string) []T, tests []ir.Test) T {
	var terms []T
	for _, test := range tests {
		var alternatives []T
		translated := canEvaluate(test)
		for _, value := range test.Values {
			matchers := translate(test, value)
			alternatives, translated = append(alternatives, matchers...), translated && len(matchers) > 0
		}
		switch {
		case !translated && denies:
		case !translated:
			return logic.not(logic.always())
		case test.Negated:
			terms = append(terms, logic.not(logic.or(alternatives)))
		default:
			terms = append(terms, logic.or(alternatives))
		}
	}
	if len(terms) == 0 {
		return logic.always()
	}
	return logic.and(terms)
}

// principals returns the alternatives for one value, or none if it has no translation.
func (t translator) principals(test ir.Test, value string) (ids []*rbacv3.Principal) {
	isPeer := test.Attribute == ir.SourceIP || test.Attribute == ir.RemoteIP // With no proxy in front, the original client is the peer.
	if block, ok := ir.ParseIPBlock(value); ok && isPeer && !t.blindToIPs {
		for _, part := range cidrs(block) {
			ids = append(ids, &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: part}})
		}
		return ids
	}
	for _, name := range t.identities(test, value) {
		ids = append(ids, named(name))
	}
	return ids
}

// permissions returns the alternatives for one value, or none if it has no translation.
func (t translator) permissions(test ir.Test, value string) (alternatives []*rbacv3.Permission) {
	p := &rbacv3.Permission{}
	switch test.Attribute {
	case ir.DestinationIP:
		if block, ok := ir.ParseIPBlock(value); ok && !t.blindToIPs {
			for _, part := range cidrs(block) {
				alternatives = append(alternatives, &rbacv3.Permission{Rule: &rbacv3.Permission_DestinationIp{DestinationIp: part}})
			}
		}
		return alternatives
	case ir.DestinationPort:
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			p.Rule = &rbacv3.Permission_DestinationPort{DestinationPort: uint32(port)}
		}
	case ir.Host:
		header := common.HeaderMatcher(ir.HeaderMatch{Name: ":authority", TextMatch: wildcardMatch(value)})
		if text, ok := header.GetHeaderMatchSpecifier().(*routev3.HeaderMatcher_StringMatch); ok {
			text.StringMatch.IgnoreCase = true
		}
		p.Rule = &rbacv3.Permission_Header{Header: header}
	case ir.Header:
		p.Rule = &rbacv3.Permission_Header{Header: common.HeaderMatcher(ir.HeaderMatch{Name: test.Key, TextMatch: wildcardMatch(value)})}
	case ir.Path:
		p.Rule = &rbacv3.Permission_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: common.StringMatcher(pathPattern(value))}}}
	}
	if p.GetRule() == nil {
		return nil
	}
	return []*rbacv3.Permission{p}
}

// wildcardMatch reads Istio's "*", "*suffix", "prefix*" and exact values.
func wildcardMatch(value string) ir.TextMatch {
	if value == "*" {
		return ir.TextMatch{}
	}
	if suffix, ok := strings.CutPrefix(value, "*"); ok {
		return ir.TextMatch{Kind: ir.Suffix, Value: suffix}
	}
	if prefix, ok := strings.CutSuffix(value, "*"); ok {
		return ir.TextMatch{Kind: ir.Prefix, Value: prefix}
	}
	return ir.TextMatch{Kind: ir.Exact, Value: value}
}

var templateOperators = strings.NewReplacer(regexp.QuoteMeta("{**}"), ".*", regexp.QuoteMeta("{*}"), "[^/]+")

// pathPattern also reads templates, in which {*} is one segment and {**} any number.
func pathPattern(value string) ir.TextMatch {
	if strings.Contains(value, "{*}") || strings.Contains(value, "{**}") {
		return ir.TextMatch{Kind: ir.Regex, Value: templateOperators.Replace(regexp.QuoteMeta(value))}
	}
	return wildcardMatch(value)
}

// cidrs writes all addresses as two halves. Java compares them as signed numbers, so that its /0 misses the upper one.
func cidrs(block netip.Prefix) []*corev3.CidrRange {
	if block.Bits() == 0 {
		upper := make([]byte, block.Addr().BitLen()/8)
		upper[0] = 0x80
		first, _ := netip.AddrFromSlice(upper)
		return append(cidrs(netip.PrefixFrom(block.Masked().Addr(), 1)), cidrs(netip.PrefixFrom(first, 1))...)
	}
	return []*corev3.CidrRange{{AddressPrefix: block.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))}}
}
