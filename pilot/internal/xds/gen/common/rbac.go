package common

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
)

// Enforcer is a kind of server that evaluates RBAC.
type Enforcer interface {
	// CanEvaluate reports whether it knows what a test looks at.
	CanEvaluate(ir.Test) bool
	// Principals returns the alternatives for one value of a test of the caller, other than of its certificate.
	Principals(test ir.Test, value string) []*rbacv3.Principal
	// Ranges writes a block of addresses.
	Ranges(netip.Prefix) []*corev3.CidrRange
	// Text returns nil for a match that it cannot make.
	Text(ir.TextMatch) *matcherv3.StringMatcher
}

// RuleTranslator turns the rules of one Authorization into RBAC. A test that has no translation
// comes out, negated or not, the way that lets less through: it is met if Denies, and else fails.
type RuleTranslator struct {
	Enforcer
	// Namespace is the policy's.
	Namespace    string
	TrustDomains []string
	Denies       bool
	// DoubtsPlaintext takes a caller without a certificate to be anyone, and so
	// has no translation of its identity. Otherwise it is nobody, as in Istio.
	DoubtsPlaintext bool
	// DropsBlindRules has an ALLOW lose a whole rule for one test that it cannot evaluate, as in Istio, and not only the alternative that has it.
	DropsBlindRules bool
}

// Keeps reports whether a rule is translated at all.
func (t RuleTranslator) Keeps(rule ir.AuthorizationRule) bool {
	return t.Denies || !t.DropsBlindRules || every(rule.Tests(), t.CanEvaluate)
}

// RuleName is Istio's for one rule of a policy. RBAC calls that a policy.
func RuleName(policy *ir.Authorization, index int) string {
	return fmt.Sprintf("ns[%s]-policy[%s]-rule[%d]", policy.Ref.Namespace, policy.Ref.Name, index)
}

// PlaintextPolicy matches every caller that has shown no certificate.
func PlaintextPolicy() *rbacv3.Policy {
	return &rbacv3.Policy{Principals: []*rbacv3.Principal{principals.not(identified())}, Permissions: []*rbacv3.Permission{permissions.always()}}
}

// operationAttributes are those of conditions that RBAC has among its permissions.
var operationAttributes = []ir.Attribute{ir.DestinationIP, ir.DestinationPort, ir.SNI, ir.Host, ir.Header, ir.Path}

// Policy holds a rule's sources and operations as alternatives. Its conditions stand once, beside them all.
func (t RuleTranslator) Policy(rule ir.AuthorizationRule) *rbacv3.Policy {
	var onSource, onOperation []ir.Test
	for _, test := range slices.Concat(rule.When...) {
		if t.CanEvaluate(test) && slices.Contains(operationAttributes, test.Attribute) {
			onOperation = append(onOperation, test)
		} else {
			onSource = append(onSource, test)
		}
	}
	policy := &rbacv3.Policy{}
	for _, from := range orAny(rule.From) {
		policy.Principals = append(policy.Principals, t.source(from))
	}
	for _, to := range orAny(rule.To) {
		policy.Permissions = append(policy.Permissions, allOf(permissions, t, t.permissions, to))
	}
	if len(onSource) > 0 {
		policy.Principals = principals.narrow(policy.Principals, t.source(onSource))
	}
	if len(onOperation) > 0 {
		policy.Permissions = permissions.narrow(policy.Permissions, allOf(permissions, t, t.permissions, onOperation))
	}
	return policy
}

// Translates reports whether a test is evaluated as it is written.
func (t RuleTranslator) Translates(test ir.Test) bool {
	return t.CanEvaluate(test) && !slices.ContainsFunc(test.Values, func(value string) bool {
		return len(t.permissions(test, value)) == 0 && len(t.principals(test, value)) == 0
	})
}

// source requires every test.
func (t RuleTranslator) source(tests []ir.Test) *rbacv3.Principal {
	all := allOf(principals, t, t.principals, tests)
	others := slices.DeleteFunc(slices.Clone(tests), ir.Test.OfIdentity)
	switch {
	case !t.DoubtsPlaintext || len(others) == len(tests):
		return all
	case !t.Denies:
		return principals.and([]*rbacv3.Principal{identified(), all})
	}
	unknown := principals.and([]*rbacv3.Principal{principals.not(identified()), allOf(principals, t, t.principals, others)})
	return principals.or([]*rbacv3.Principal{all, unknown})
}

// identified matches a caller that has shown a certificate.
func identified() *rbacv3.Principal { return named(StringMatcher(ir.TextMatch{})) }

func named(name *matcherv3.StringMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: name}}}
}

// orAny gives an empty list one item, which tests nothing.
func orAny(list []ir.Tests) []ir.Tests {
	if len(list) == 0 {
		return []ir.Tests{nil}
	}
	return list
}

// allOf requires every test.
func allOf[T any](logic algebra[T], t RuleTranslator, translate func(ir.Test, string) []T, tests []ir.Test) T {
	var terms []T
	for _, test := range tests {
		var alternatives []T
		translated := t.CanEvaluate(test)
		for _, value := range test.Values {
			matchers := translate(test, value)
			alternatives, translated = append(alternatives, matchers...), translated && len(matchers) > 0
		}
		switch {
		case !translated && t.Denies:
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
func (t RuleTranslator) principals(test ir.Test, value string) (ids []*rbacv3.Principal) {
	if !test.OfIdentity() {
		return t.Principals(test, value)
	}
	for _, name := range t.identities(test, value) {
		text := t.Text(name)
		if text == nil {
			return nil
		}
		ids = append(ids, named(text))
	}
	return ids
}

// permissions returns the alternatives for one value, or none if it has no translation.
func (t RuleTranslator) permissions(test ir.Test, value string) (alternatives []*rbacv3.Permission) {
	p := &rbacv3.Permission{}
	switch test.Attribute {
	case ir.DestinationIP:
		if block, ok := ir.ParseIPBlock(value); ok {
			for _, part := range t.Ranges(block) {
				alternatives = append(alternatives, &rbacv3.Permission{Rule: &rbacv3.Permission_DestinationIp{DestinationIp: part}})
			}
		}
		return alternatives
	case ir.DestinationPort:
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			p.Rule = &rbacv3.Permission_DestinationPort{DestinationPort: uint32(port)}
		}
	case ir.SNI:
		p.Rule = &rbacv3.Permission_RequestedServerName{RequestedServerName: StringMatcher(WildcardMatch(value))}
	case ir.Host:
		header := HeaderMatcher(ir.HeaderMatch{Name: ir.AuthorityHeader, TextMatch: WildcardMatch(value)})
		if text, ok := header.GetHeaderMatchSpecifier().(*routev3.HeaderMatcher_StringMatch); ok {
			text.StringMatch.IgnoreCase = true
		}
		p.Rule = &rbacv3.Permission_Header{Header: header}
	case ir.Header:
		p.Rule = &rbacv3.Permission_Header{Header: HeaderMatcher(ir.HeaderMatch{Name: test.Key, TextMatch: WildcardMatch(value)})}
	case ir.Path:
		if text := t.Text(pathPattern(value)); text != nil {
			p.Rule = &rbacv3.Permission_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: text}}}
		}
	}
	if p.GetRule() == nil {
		return nil
	}
	return []*rbacv3.Permission{p}
}

// WildcardMatch reads Istio's "*", "*suffix", "prefix*" and exact values.
func WildcardMatch(value string) ir.TextMatch {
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
	return WildcardMatch(value)
}

// CIDR writes a block of addresses as one range.
func CIDR(block netip.Prefix) *corev3.CidrRange {
	return &corev3.CidrRange{AddressPrefix: block.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))}
}

// RuleTests yields those of a rule, with the notes for each.
func RuleTests(rule ir.AuthorizationRule, n Notes) iter.Seq2[ir.Test, Notes] {
	return func(yield func(ir.Test, Notes) bool) {
		for _, list := range []struct {
			name, field string
			items       []ir.Tests
		}{{"from", "source", rule.From}, {"to", "operation", rule.To}, {"when", "", rule.When}} {
			for i, tests := range list.items {
				for _, test := range tests {
					if !yield(test, n.Item(list.name, i).At(list.field).At(test.Field)) {
						return
					}
				}
			}
		}
	}
}
