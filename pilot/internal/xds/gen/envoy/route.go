package envoy

import (
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// RouteTable has one virtual host, which lacks its routes.
func RouteTable(v resolve.RouteConfig) *routev3.RouteConfiguration {
	table := common.RouteTable(v.Name)
	table.MaxDirectResponseBodySizeBytes = common.Positive(uint32(v.LongestBody()))
	return table
}

// Route builds a rule that has been lowered. The port is the one that the routes are for.
func Route(rule resolve.RouteRule, port uint16) *routev3.Route {
	r := &routev3.Route{Name: rule.Name, Match: routeMatch(rule.Match), StatPrefix: rule.Match.StatPrefix, TypedPerFilterConfig: filterConfigs(rule)}
	edits := rule.Headers.Get()
	r.RequestHeadersToAdd, r.RequestHeadersToRemove = headersToAdd(edits.Request), edits.Request.Remove.Slice()
	r.ResponseHeadersToAdd, r.ResponseHeadersToRemove = headersToAdd(edits.Response), edits.Response.Remove.Slice()
	switch {
	case rule.Redirect.IsSet():
		r.Action = &routev3.Route_Redirect{Redirect: redirect(rule.Redirect.Get(), port)}
	case rule.DirectResponse.IsSet():
		r.Action = &routev3.Route_DirectResponse{DirectResponse: directResponse(rule.DirectResponse.Get())}
	default:
		r.Action = &routev3.Route_Route{Route: forward(rule)}
	}
	// Envoy applies a destination's edits before its route's, but in Istio a lone destination has the last word.
	if targets := r.GetRoute().GetWeightedClusters().GetClusters(); len(targets) == 1 {
		lone := targets[0]
		r.RequestHeadersToAdd, lone.RequestHeadersToAdd = append(r.RequestHeadersToAdd, lone.RequestHeadersToAdd...), nil
		r.ResponseHeadersToAdd, lone.ResponseHeadersToAdd = append(r.ResponseHeadersToAdd, lone.ResponseHeadersToAdd...), nil
	}
	return r
}

// filterConfigs take effect where the listener has the filters.
func filterConfigs(rule resolve.RouteRule) map[string]*anypb.Any {
	configs := map[string]*anypb.Any{}
	if fault := common.Fault(rule.Fault.Get()); fault != nil {
		configs[common.FaultFilter] = common.Typed(fault)
	}
	if rule.CORS.IsSet() {
		configs[CORSFilter] = common.Typed(corsPolicy(rule.CORS.Get()))
	}
	return configs
}

func routeMatch(match ir.RequestMatch) *routev3.RouteMatch {
	m := common.RouteMatch(match)
	allowLarge(m.GetSafeRegex())
	for _, header := range m.GetHeaders() {
		allowLarge(header.GetStringMatch().GetSafeRegex())
	}
	for query := range match.Query.All() {
		parameter := &routev3.QueryParameterMatcher{Name: query.Name} // With no more, it need only be present.
		if query.Kind != ir.AnyText {
			parameter.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_StringMatch{StringMatch: stringMatcher(query.TextMatch)}
		}
		m.QueryParameters = append(m.QueryParameters, parameter)
	}
	return m
}

// redirectCodes has 0 for the default.
var redirectCodes = map[uint32]routev3.RedirectAction_RedirectResponseCode{
	0: routev3.RedirectAction_MOVED_PERMANENTLY, http.StatusMovedPermanently: routev3.RedirectAction_MOVED_PERMANENTLY,
	http.StatusFound: routev3.RedirectAction_FOUND, http.StatusSeeOther: routev3.RedirectAction_SEE_OTHER,
	http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT, http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
}

func redirect(to ir.Redirect, port uint16) *routev3.RedirectAction {
	action := &routev3.RedirectAction{HostRedirect: to.Authority, PortRedirect: to.Port, ResponseCode: redirectCodes[to.Status]}
	switch {
	case to.PathRegex.IsSet():
		action.PathRewriteSpecifier = &routev3.RedirectAction_RegexRewrite{RegexRewrite: substitution(to.PathRegex.Get())}
	case to.PathPrefix != "":
		action.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: to.PathPrefix}
	case to.Path != "":
		action.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: to.Path}
	}
	if to.Scheme != "" {
		action.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: to.Scheme}
	}
	if to.PortFromRequest {
		action.PortRedirect = uint32(port)
	}
	// Given neither a host nor a port, Envoy keeps the one in the request.
	wouldKeepPort := to.ReplacesPort && to.Authority == "" && port != 80 && port != 443
	if action.PortRedirect == map[string]uint32{"": 80, "http": 80, "https": 443}[to.Scheme] && !wouldKeepPort {
		action.PortRedirect = 0
	}
	return action
}

func directResponse(response ir.DirectResponse) *routev3.DirectResponseAction {
	action := &routev3.DirectResponseAction{Status: response.Status}
	if response.Body != "" {
		action.Body = &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: []byte(response.Body)}}
	}
	return action
}
