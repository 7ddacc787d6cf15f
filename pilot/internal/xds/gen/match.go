package gen

import (
	"cmp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func routeMatch(match resolve.Match) *routev3.RouteMatch {
	// Java takes an unset case_sensitive for false.
	m := &routev3.RouteMatch{CaseSensitive: wrapperspb.Bool(!match.IgnoreCase)}
	switch path := match.Path; path.Kind {
	case resolve.Exact:
		m.PathSpecifier = &routev3.RouteMatch_Path{Path: path.Value}
	case resolve.Regex:
		m.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: regex(path.Value)}
	default:
		m.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: cmp.Or(path.Value, "/")}
	}
	for header := range match.Headers.All() {
		m.Headers = append(m.Headers, headerMatcher(header))
	}
	return m
}

func headerMatcher(header resolve.HeaderMatch) *routev3.HeaderMatcher {
	m := &routev3.HeaderMatcher{Name: header.Name, InvertMatch: header.Invert}
	if header.Kind == resolve.AnyText {
		// Node ignores the value of present_match, so absence is written as an inversion.
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
	} else {
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_StringMatch{StringMatch: stringMatcher(header.TextMatch)}
	}
	return m
}

func stringMatcher(match resolve.TextMatch) *matcherv3.StringMatcher {
	switch match.Kind {
	case resolve.Exact:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: match.Value}}
	case resolve.Prefix:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: match.Value}}
	case resolve.Suffix:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: match.Value}}
	case resolve.Regex:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: regex(match.Value)}}
	default:
		return stringMatcher(resolve.TextMatch{Kind: resolve.Regex, Value: ".+"})
	}
}

func regex(expression string) *matcherv3.RegexMatcher {
	return &matcherv3.RegexMatcher{Regex: expression}
}
