package common

import (
	"net/netip"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// Arrival is a request, or a connection, as a server's RBAC sees it. It is judged by the very messages that the server gets.
type Arrival struct {
	ir.Request
	// Principal is the SPIFFE id in the caller's certificate, or is empty.
	Principal, SNI string
	// Source is unset if it is not known, and is then in no range.
	Source      netip.Addr
	Destination netip.AddrPort
	// Metadata is by filter.
	Metadata map[string]*structpb.Struct
	// Compiled may be nil.
	Compiled ir.Regexps
}

// Meets reports whether the arrival matches one of RBAC's policies.
func (a Arrival) Meets(policy *rbacv3.Policy) bool {
	return slices.ContainsFunc(policy.GetPrincipals(), a.isPrincipal) && slices.ContainsFunc(policy.GetPermissions(), a.isPermitted)
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func (a Arrival) isPrincipal(p *rbacv3.Principal) bool {
	switch id := p.GetIdentifier().(type) {
	case *rbacv3.Principal_AndIds:
		return every(id.AndIds.GetIds(), a.isPrincipal)
	case *rbacv3.Principal_OrIds:
		return slices.ContainsFunc(id.OrIds.GetIds(), a.isPrincipal)
	case *rbacv3.Principal_NotId:
		return !a.isPrincipal(id.NotId)
	case *rbacv3.Principal_Authenticated_:
		return a.Principal != "" && a.hasText(id.Authenticated.GetPrincipalName(), a.Principal)
	case *rbacv3.Principal_DirectRemoteIp:
		return inRange(id.DirectRemoteIp, a.Source)
	case *rbacv3.Principal_RemoteIp:
		return inRange(id.RemoteIp, a.Source)
	case *rbacv3.Principal_SourcedMetadata:
		matcher := id.SourcedMetadata.GetMetadataMatcher()
		value := structpb.NewStructValue(a.Metadata[matcher.GetFilter()])
		for _, segment := range matcher.GetPath() {
			value = value.GetStructValue().GetFields()[segment.GetKey()]
		}
		return a.hasValue(matcher.GetValue(), value)
	default:
		return p.GetAny()
	}
}

func (a Arrival) isPermitted(p *rbacv3.Permission) bool {
	switch rule := p.GetRule().(type) {
	case *rbacv3.Permission_AndRules:
		return every(rule.AndRules.GetRules(), a.isPermitted)
	case *rbacv3.Permission_OrRules:
		return slices.ContainsFunc(rule.OrRules.GetRules(), a.isPermitted)
	case *rbacv3.Permission_NotRule:
		return !a.isPermitted(rule.NotRule)
	case *rbacv3.Permission_DestinationIp:
		return inRange(rule.DestinationIp, a.Destination.Addr())
	case *rbacv3.Permission_DestinationPort:
		return rule.DestinationPort == uint32(a.Destination.Port())
	case *rbacv3.Permission_RequestedServerName:
		return a.hasText(rule.RequestedServerName, a.SNI)
	case *rbacv3.Permission_UrlPath:
		return a.hasText(rule.UrlPath.GetPath(), a.Path)
	case *rbacv3.Permission_Header:
		value, present := a.Headers[rule.Header.GetName()]
		return present && (rule.Header.GetPresentMatch() || a.hasText(rule.Header.GetStringMatch(), value))
	default:
		return p.GetAny()
	}
}

func (a Arrival) hasValue(matcher *matcherv3.ValueMatcher, value *structpb.Value) bool {
	if item := matcher.GetListMatch().GetOneOf(); item != nil {
		return slices.ContainsFunc(value.GetListValue().GetValues(), func(v *structpb.Value) bool { return a.hasValue(item, v) })
	}
	text, isText := value.GetKind().(*structpb.Value_StringValue)
	return isText && a.hasText(matcher.GetStringMatch(), text.StringValue)
}

func (a Arrival) hasText(matcher *matcherv3.StringMatcher, text string) bool {
	match := ir.TextMatch{Kind: ir.Exact, Value: matcher.GetExact()}
	switch pattern := matcher.GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Prefix:
		match = ir.TextMatch{Kind: ir.Prefix, Value: pattern.Prefix}
	case *matcherv3.StringMatcher_Suffix:
		match = ir.TextMatch{Kind: ir.Suffix, Value: pattern.Suffix}
	case *matcherv3.StringMatcher_SafeRegex:
		return ir.TextMatch{Kind: ir.Regex, Value: pattern.SafeRegex.GetRegex()}.Matches(text, a.Compiled)
	}
	if matcher.GetIgnoreCase() {
		match.Value, text = strings.ToLower(match.Value), strings.ToLower(text)
	}
	return match.Matches(text, nil)
}

func inRange(block *corev3.CidrRange, ip netip.Addr) bool {
	first, _ := netip.ParseAddr(block.GetAddressPrefix())
	return netip.PrefixFrom(first, int(block.GetPrefixLen().GetValue())).Contains(ip)
}
