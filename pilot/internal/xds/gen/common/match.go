package common

import (
	"cmp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// RouteMatch has a match's path and headers.
func RouteMatch(match ir.RequestMatch) *routev3.RouteMatch {
	// Java takes an unset case_sensitive for false.
	m := &routev3.RouteMatch{CaseSensitive: wrapperspb.Bool(!match.IgnoreCase)}
	switch path := match.Path; path.Kind {
	case ir.Exact:
		m.PathSpecifier = &routev3.RouteMatch_Path{Path: path.Value}
	case ir.Segments:
		m.PathSpecifier = &routev3.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: path.Value}
	case ir.Regex:
		m.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: path.Value}}
	default:
		m.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: cmp.Or(path.Value, "/")}
	}
	for header := range match.Headers.All() {
		m.Headers = append(m.Headers, HeaderMatcher(header))
	}
	return m
}

// HeaderMatcher serves routes and authorization alike.
func HeaderMatcher(header ir.HeaderMatch) *routev3.HeaderMatcher {
	m := &routev3.HeaderMatcher{Name: header.Name, InvertMatch: header.Invert, TreatMissingHeaderAsEmpty: header.MissingIsEmpty}
	if header.Kind == ir.AnyText {
		// Node ignores the value of present_match, so absence is written as an inversion.
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
	} else {
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_StringMatch{StringMatch: StringMatcher(header.TextMatch)}
	}
	return m
}

// StringMatcher takes any text to mean any but the empty one.
func StringMatcher(match ir.TextMatch) *matcherv3.StringMatcher {
	switch match.Kind {
	case ir.Exact:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: match.Value}}
	case ir.Prefix:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: match.Value}}
	case ir.Suffix:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: match.Value}}
	case ir.Regex:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: match.Value}}}
	default:
		return StringMatcher(ir.TextMatch{Kind: ir.Regex, Value: ".+"})
	}
}
