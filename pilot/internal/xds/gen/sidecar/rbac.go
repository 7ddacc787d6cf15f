package sidecar

import (
	"net/netip"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// enforcer implements common.Enforcer for one place in a filter chain. Each knows more than the one before.
type enforcer uint8

const (
	onConnections enforcer = iota
	// beforeTokens is in an HTTP chain, where no token has been verified yet.
	beforeTokens
	onRequests
)

var rbacActions = map[ir.AuthorizationAction]rbacv3.RBAC_Action{
	ir.Allow: rbacv3.RBAC_ALLOW, ir.Deny: rbacv3.RBAC_DENY, ir.Custom: rbacv3.RBAC_DENY, ir.Audit: rbacv3.RBAC_LOG,
}

// rules translates the chosen policies, which must have one action. It returns nil if there is none.
func (e enforcer) rules(guard resolve.Guard, chosen func(*ir.Authorization) bool) (rules *rbacv3.RBAC) {
	for policy := range guard.Policies.All() {
		if !chosen(policy) {
			continue
		}
		if rules == nil {
			rules = &rbacv3.RBAC{Action: rbacActions[policy.Action], Policies: map[string]*rbacv3.Policy{}}
		}
		t := e.translator(policy, guard.TrustDomains.Slice())
		for i, rule := range policy.Rules {
			if t.Keeps(rule) {
				rules.Policies[common.RuleName(policy, i)] = t.Policy(rule)
			}
		}
	}
	return rules
}

func (e enforcer) translator(policy *ir.Authorization, trustDomains []string) common.RuleTranslator {
	return common.RuleTranslator{Enforcer: e, Namespace: policy.Ref.Namespace, TrustDomains: trustDomains, Denies: policy.Action != ir.Allow, DropsBlindRules: true}
}

// RuleTranslator returns the one for a policy, on a port where Envoy reads HTTP or on one where it does not.
func RuleTranslator(guard resolve.Guard, policy *ir.Authorization, readsHTTP bool) common.RuleTranslator {
	at := onConnections
	if readsHTTP && policy.Action == ir.Custom {
		at = beforeTokens
	} else if readsHTTP {
		at = onRequests
	}
	return at.translator(policy, guard.TrustDomains.Slice())
}

// refusesAll reports whether the outcome of some rules, which may be nil, is plainly the same for everyone.
func refusesAll(rules *rbacv3.RBAC) bool {
	if rules.GetAction() == rbacv3.RBAC_DENY {
		everything := common.RuleTranslator{}.Policy(ir.AuthorizationRule{})
		for _, policy := range rules.GetPolicies() {
			if proto.Equal(policy, everything) {
				return true
			}
		}
	}
	return rules != nil && rules.GetAction() == rbacv3.RBAC_ALLOW && len(rules.GetPolicies()) == 0
}

func (e enforcer) isBlindTo(test ir.Test) bool {
	return e < onRequests && test.OfToken() || e < beforeTokens && test.OfRequest()
}

func (e enforcer) CanEvaluate(test ir.Test) bool { return !e.isBlindTo(test) }

func (enforcer) Text(match ir.TextMatch) *matcherv3.StringMatcher { return envoy.TextMatcher(match) }

func (enforcer) Ranges(block netip.Prefix) []*corev3.CidrRange {
	return []*corev3.CidrRange{common.CIDR(block)}
}

func (enforcer) Principals(test ir.Test, value string) []*rbacv3.Principal {
	block, isBlock := ir.ParseIPBlock(value)
	switch attribute, path := test.Attribute, test.KeyPath(); {
	case attribute == ir.SourceIP && isBlock:
		return []*rbacv3.Principal{{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: common.CIDR(block)}}}
	case attribute == ir.RemoteIP && isBlock:
		return []*rbacv3.Principal{{Identifier: &rbacv3.Principal_RemoteIp{RemoteIp: common.CIDR(block)}}}
	case attribute == ir.TokenPrincipal:
		issuer, subject := splitTokenPrincipal(value)
		both := []*rbacv3.Principal{hasClaim(textValue(issuer), "iss"), hasClaim(textValue(subject), "sub")}
		return []*rbacv3.Principal{{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: both}}}}
	case attribute == ir.TokenAudiences:
		return claimIsOrLists(value, "aud")
	case attribute == ir.TokenPresenter:
		return claimIsOrLists(value, "azp")
	case attribute == ir.Claim && path != nil:
		return claimIsOrLists(value, path...)
	case attribute == ir.Metadata && path != nil:
		matcher := textValue(common.WildcardMatch(value))
		if strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
			matcher = listWith(textValue(common.WildcardMatch(strings.Trim(value, "[]"))))
		}
		return []*rbacv3.Principal{hasMetadata(metadataMatcher(path[0], path[1:], matcher))}
	default:
		return nil
	}
}

// splitTokenPrincipal reads ISSUER/SUBJECT, which may start or end with "*". An issuer is often a URL, so the last slash counts.
func splitTokenPrincipal(value string) (issuer, subject ir.TextMatch) {
	exact := func(text string) ir.TextMatch { return ir.TextMatch{Kind: ir.Exact, Value: text} }
	slash := strings.LastIndex(value, "/")
	switch match := common.WildcardMatch(value); {
	case slash >= 0 && match.Kind == ir.Suffix:
		return common.WildcardMatch(value[:slash]), exact(value[slash+1:])
	case slash >= 0 && strings.HasSuffix(value, "/*"):
		return exact(value[:slash]), ir.TextMatch{}
	case slash >= 0:
		return exact(value[:slash]), ir.TextMatch{Kind: match.Kind, Value: match.Value[slash+1:]}
	case match.Kind == ir.Exact:
		return match, exact("")
	case match.Kind == ir.Prefix:
		return match, ir.TextMatch{}
	default:
		return ir.TextMatch{}, match
	}
}

func claimIsOrLists(value string, path ...string) []*rbacv3.Principal {
	text := textValue(common.WildcardMatch(value))
	return []*rbacv3.Principal{hasClaim(text, path...), hasClaim(listWith(text), path...)}
}

func hasClaim(value *matcherv3.ValueMatcher, path ...string) *rbacv3.Principal {
	return hasMetadata(metadataMatcher(jwtFilter, append([]string{jwtPayloadKey}, path...), value))
}

func hasMetadata(matcher *matcherv3.MetadataMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_SourcedMetadata{SourcedMetadata: &rbacv3.SourcedMetadata{MetadataMatcher: matcher}}}
}

func metadataMatcher(filter string, path []string, value *matcherv3.ValueMatcher) *matcherv3.MetadataMatcher {
	matcher := &matcherv3.MetadataMatcher{Filter: filter, Value: value}
	for _, key := range path {
		matcher.Path = append(matcher.Path, &matcherv3.MetadataMatcher_PathSegment{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}})
	}
	return matcher
}

func textValue(match ir.TextMatch) *matcherv3.ValueMatcher {
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: common.StringMatcher(match)}}
}

func listWith(item *matcherv3.ValueMatcher) *matcherv3.ValueMatcher {
	list := &matcherv3.ListMatcher{MatchPattern: &matcherv3.ListMatcher_OneOf{OneOf: item}}
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_ListMatch{ListMatch: list}}
}
