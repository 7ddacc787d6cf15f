package gen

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
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// authorization translates a server's policies. A call passes if no rule of deny
// matches and one of allow does. CUSTOM denies, since a gRPC server cannot ask a provider.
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
	if !slices.ContainsFunc(slices.Collect(v.Policies.All()), func(object *config.Object) bool { return !denies(object) }) {
		allow.Policies["allow-all"] = translator{}.policy(nil)
	}
	return deny, allow
}

func denies(policy *config.Object) bool {
	return policy.Spec.(*security.AuthorizationPolicy).GetAction() != security.AuthorizationPolicy_ALLOW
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
			for i, rule := range object.Spec.(*security.AuthorizationPolicy).GetRules() {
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
func (t translator) policy(rule *security.Rule) *rbacv3.Policy {
	var onSource, onOperation []config.Test
	for _, condition := range rule.GetWhen() {
		for test := range config.ConditionTests(condition) {
			if a := test.Attribute; a == config.DestinationIP || a == config.DestinationPort || a == config.Host || a == config.Header {
				onOperation = append(onOperation, test)
			} else {
				onSource = append(onSource, test)
			}
		}
	}
	policy := &rbacv3.Policy{}
	for _, from := range orAny(rule.GetFrom()) {
		policy.Principals = append(policy.Principals, t.source(slices.Collect(config.SourceTests(from.GetSource()))))
	}
	for _, to := range orAny(rule.GetTo()) {
		policy.Permissions = append(policy.Permissions, allOf(permissions, t.denies, t.permissions, slices.Collect(config.OperationTests(to.GetOperation()))))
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
func (t translator) source(tests []config.Test) *rbacv3.Principal {
	all := allOf(principals, t.denies, t.principals, tests)
	others := slices.DeleteFunc(slices.Clone(tests), config.Test.OfIdentity)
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

func named(name resolve.TextMatch) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{
		Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: stringMatcher(name)},
	}}
}

// orAny gives an empty list one nil item, which tests nothing.
func orAny[T any](list []*T) []*T {
	if len(list) == 0 {
		return []*T{nil}
	}
	return list
}

// algebra is the logic that principals and permissions share, in types that they do not.
type algebra[T any] struct {
	always  func() T
	not     func(T) T
	and, or func([]T) T
}

// narrow adds a condition to every one of some alternatives.
func (logic algebra[T]) narrow(alternatives []T, condition T) []T {
	return []T{logic.and([]T{logic.or(alternatives), condition})}
}

var (
	principals = algebra[*rbacv3.Principal]{
		always: func() *rbacv3.Principal { return &rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}} },
		not: func(p *rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}}
		},
		and: func(ids []*rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: ids}}}
		},
		or: func(ids []*rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: ids}}}
		},
	}
	permissions = algebra[*rbacv3.Permission]{
		always: func() *rbacv3.Permission { return &rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}} },
		not: func(p *rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: p}}
		},
		and: func(rules []*rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: rules}}}
		},
		or: func(rules []*rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: rules}}}
		},
	}
)

// allOf requires every test. One that has no translation comes out, negated or
// not, the way that lets fewer calls through: it passes in a DENY and fails in an ALLOW.
func allOf[T any](logic algebra[T], denies bool, translate func(config.Test, string) []T, tests []config.Test) T {
	var terms []T
	for _, test := range tests {
		var alternatives []T
		translated := true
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
func (t translator) principals(test config.Test, value string) (ids []*rbacv3.Principal) {
	if block, ok := config.ParseIPBlock(value); ok && test.Attribute == config.SourceIP && !t.blindToIPs {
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
func (t translator) permissions(test config.Test, value string) (alternatives []*rbacv3.Permission) {
	p := &rbacv3.Permission{}
	switch test.Attribute {
	case config.DestinationIP:
		if block, ok := config.ParseIPBlock(value); ok && !t.blindToIPs {
			for _, part := range cidrs(block) {
				alternatives = append(alternatives, &rbacv3.Permission{Rule: &rbacv3.Permission_DestinationIp{DestinationIp: part}})
			}
		}
		return alternatives
	case config.DestinationPort:
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			p.Rule = &rbacv3.Permission_DestinationPort{DestinationPort: uint32(port)}
		}
	case config.Host:
		header := headerMatcher(resolve.HeaderMatch{Name: ":authority", TextMatch: wildcardMatch(value)})
		if text, ok := header.GetHeaderMatchSpecifier().(*routev3.HeaderMatcher_StringMatch); ok {
			text.StringMatch.IgnoreCase = true
		}
		p.Rule = &rbacv3.Permission_Header{Header: header}
	case config.Header:
		p.Rule = &rbacv3.Permission_Header{Header: headerMatcher(resolve.HeaderMatch{Name: test.Header, TextMatch: wildcardMatch(value)})}
	case config.Path:
		p.Rule = &rbacv3.Permission_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: stringMatcher(pathPattern(value))}}}
	}
	if p.GetRule() == nil {
		return nil
	}
	return []*rbacv3.Permission{p}
}

// wildcardMatch reads Istio's "*", "*suffix", "prefix*" and exact values.
func wildcardMatch(value string) resolve.TextMatch {
	if value == "*" {
		return resolve.TextMatch{}
	}
	if suffix, ok := strings.CutPrefix(value, "*"); ok {
		return resolve.TextMatch{Kind: resolve.Suffix, Value: suffix}
	}
	if prefix, ok := strings.CutSuffix(value, "*"); ok {
		return resolve.TextMatch{Kind: resolve.Prefix, Value: prefix}
	}
	return resolve.TextMatch{Kind: resolve.Exact, Value: value}
}

var templateOperators = strings.NewReplacer(regexp.QuoteMeta("{**}"), ".*", regexp.QuoteMeta("{*}"), "[^/]+")

// pathPattern also reads templates, in which {*} is one segment and {**} any number.
func pathPattern(value string) resolve.TextMatch {
	if strings.Contains(value, "{*}") || strings.Contains(value, "{**}") {
		return resolve.TextMatch{Kind: resolve.Regex, Value: templateOperators.Replace(regexp.QuoteMeta(value))}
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
