package gen

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	previousprioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// envoyRoute means to Envoy what the rule means to an Istio sidecar. The port is the one that the routes are for.
func envoyRoute(rule resolve.RouteRule, port uint16) *routev3.Route {
	r := &routev3.Route{Name: rule.Name, Match: envoyMatch(rule.Match), TypedPerFilterConfig: faultOverride(rule)}
	request, response := rule.HTTP.Headers.GetRequest(), rule.HTTP.Headers.GetResponse()
	r.RequestHeadersToAdd, r.RequestHeadersToRemove = headersToAdd(request), request.GetRemove()
	r.ResponseHeadersToAdd, r.ResponseHeadersToRemove = headersToAdd(response), response.GetRemove()
	switch {
	case rule.HTTP.Redirect != nil:
		r.Action = &routev3.Route_Redirect{Redirect: redirect(rule.HTTP.Redirect, port)}
	case rule.HTTP.DirectResponse != nil:
		r.Action = &routev3.Route_DirectResponse{DirectResponse: directResponse(rule.HTTP.DirectResponse)}
	default:
		r.Action = &routev3.Route_Route{Route: capDurations(forward(rule))}
	}
	// Envoy applies a destination's edits before its route's, but in Istio a lone destination has the last word.
	if targets := r.GetRoute().GetWeightedClusters().GetClusters(); len(targets) == 1 {
		lone := targets[0]
		r.RequestHeadersToAdd, lone.RequestHeadersToAdd = append(r.RequestHeadersToAdd, lone.RequestHeadersToAdd...), nil
		r.ResponseHeadersToAdd, lone.ResponseHeadersToAdd = append(r.ResponseHeadersToAdd, lone.ResponseHeadersToAdd...), nil
	}
	return r
}

func envoyMatch(match resolve.Match) *routev3.RouteMatch {
	m := routeMatch(match)
	allowLarge(m.GetSafeRegex())
	for _, header := range m.GetHeaders() {
		allowLarge(header.GetStringMatch().GetSafeRegex())
		header.TreatMissingHeaderAsEmpty = header.GetInvertMatch() && header.GetStringMatch() != nil
	}
	for query := range match.Query.All() {
		parameter := &routev3.QueryParameterMatcher{Name: query.Name} // With no more, it need only be present.
		if query.Kind != resolve.AnyText {
			parameter.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_StringMatch{StringMatch: stringMatcher(query.TextMatch)}
			allowLarge(parameter.GetStringMatch().GetSafeRegex())
		}
		m.QueryParameters = append(m.QueryParameters, parameter)
	}
	return m
}

// allowLarge lifts Envoy's limit of 100 instructions. The field is deprecated,
// but the only other way is a runtime key, which is the bootstrap's to set.
func allowLarge(matcher *matcherv3.RegexMatcher) *matcherv3.RegexMatcher {
	if matcher != nil {
		matcher.EngineType = &matcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &matcherv3.RegexMatcher_GoogleRE2{
			MaxProgramSize: wrapperspb.UInt32(2 * config.MaxEnvoyRegexSize),
		}}
	}
	return matcher
}

func forward(rule resolve.RouteRule) *routev3.RouteAction {
	action := &routev3.RouteAction{
		Timeout: durationpb.New(rule.Timeout), RetryPolicy: envoyRetries(rule.Retries, rule.Hash != nil), HashPolicy: envoyHashPolicies(rule.Hash),
	}
	setTargets(action, rule)
	for i, headers := range slices.Collect(rule.HTTP.TargetHeaders.All()) {
		target := action.GetWeightedClusters().GetClusters()[i]
		target.RequestHeadersToAdd, target.RequestHeadersToRemove = headersToAdd(headers.GetRequest()), headers.GetRequest().GetRemove()
		target.ResponseHeadersToAdd, target.ResponseHeadersToRemove = headersToAdd(headers.GetResponse()), headers.GetResponse().GetRemove()
		if host := authorityIn(headers); host != "" {
			target.HostRewriteSpecifier = &routev3.WeightedCluster_ClusterWeight_HostRewriteLiteral{HostRewriteLiteral: host}
		}
	}
	rewrite := rule.HTTP.Rewrite
	if byRegex := rewrite.GetUriRegexRewrite(); byRegex != nil {
		expression, _ := config.EnvoyRegex(byRegex.GetMatch()) // Resolution has checked it.
		action.RegexRewrite = &matcherv3.RegexMatchAndSubstitute{Pattern: allowLarge(regex(expression)), Substitution: byRegex.GetRewrite()}
	} else {
		action.PrefixRewrite = rewrite.GetUri()
	}
	if host := cmp.Or(rewrite.GetAuthority(), authorityIn(rule.HTTP.Headers)); host != "" {
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: host}
	}
	return action
}

func envoyRetries(retries *networking.HTTPRetry, hashed bool) *routev3.RetryPolicy {
	if retries.GetAttempts() == 0 {
		return nil
	}
	policy := &routev3.RetryPolicy{NumRetries: wrapperspb.UInt32(uint32(retries.GetAttempts())), PerTryTimeout: retries.GetPerTryTimeout()}
	policy.RetryOn, policy.RetriableStatusCodes = config.EnvoyRetryConditions(retries.GetRetryOn())
	if backoff := retries.GetBackoff(); backoff != nil {
		policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: backoff}
	}
	// As in Istio, a retry avoids the endpoint that failed, unless a hash chose it.
	if avoid := retries.GetRetryIgnorePreviousHosts(); avoid.GetValue() || avoid == nil && !hashed {
		policy.HostSelectionRetryMaxAttempts = 5
		policy.RetryHostPredicate = []*routev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: typed(&previoushostsv3.PreviousHostsPredicate{})},
		}}
	}
	if retries.GetRetryRemoteLocalities().GetValue() {
		policy.RetryPriority = &routev3.RetryPolicy_RetryPriority{
			Name:       "envoy.retry_priorities.previous_priorities",
			ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{TypedConfig: typed(&previousprioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: 2})},
		}
	}
	return policy
}

func envoyHashPolicies(hash *networking.LoadBalancerSettings_ConsistentHashLB) []*routev3.RouteAction_HashPolicy {
	policy := &routev3.RouteAction_HashPolicy{}
	switch cookie := hash.GetHttpCookie(); {
	case cookie != nil:
		key := &routev3.RouteAction_HashPolicy_Cookie{Name: cookie.GetName(), Path: cookie.GetPath(), Ttl: cookie.GetTtl()}
		for _, attribute := range cookie.GetAttributes() {
			key.Attributes = append(key.Attributes, &routev3.RouteAction_HashPolicy_CookieAttribute{Name: attribute.GetName(), Value: attribute.GetValue()})
		}
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: key}
	case hash.GetHttpQueryParameterName() != "":
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{
			QueryParameter: &routev3.RouteAction_HashPolicy_QueryParameter{Name: hash.GetHttpQueryParameterName()},
		}
	default:
		return hashPolicies(hash)
	}
	if policy.Validate() != nil {
		return nil // Better no affinity than no routes.
	}
	return []*routev3.RouteAction_HashPolicy{policy}
}

var redirectCodes = map[uint32]routev3.RedirectAction_RedirectResponseCode{
	http.StatusFound: routev3.RedirectAction_FOUND, http.StatusSeeOther: routev3.RedirectAction_SEE_OTHER,
	http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT, http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
}

func redirect(to *networking.HTTPRedirect, port uint16) *routev3.RedirectAction {
	action := &routev3.RedirectAction{HostRedirect: to.GetAuthority(), PortRedirect: to.GetPort(), ResponseCode: redirectCodes[to.GetRedirectCode()]}
	if to.GetPrefixRewrite() != "" {
		action.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: to.GetPrefixRewrite()}
	} else if to.GetUri() != "" {
		action.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: to.GetUri()}
	}
	if to.GetScheme() != "" {
		action.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: to.GetScheme()}
	}
	if to.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT {
		action.PortRedirect = uint32(port)
	}
	if action.PortRedirect == map[string]uint32{"": 80, "http": 80, "https": 443}[to.GetScheme()] {
		action.PortRedirect = 0
	}
	return action
}

func directResponse(response *networking.HTTPDirectResponse) *routev3.DirectResponseAction {
	action := &routev3.DirectResponseAction{Status: response.GetStatus()}
	if body := append([]byte(response.GetBody().GetString_()), response.GetBody().GetBytes()...); len(body) > 0 {
		action.Body = &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: body}}
	}
	return action
}

// headersToAdd leaves out the authority, which Envoy changes only by a rewrite.
func headersToAdd(edits *networking.Headers_HeaderOperations) (options []*corev3.HeaderValueOption) {
	add := func(values map[string]string, how corev3.HeaderValueOption_HeaderAppendAction) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !config.IsAuthority(name) {
				options = append(options, &corev3.HeaderValueOption{
					Header: &corev3.HeaderValue{Key: name, Value: headerFormat(values[name])}, AppendAction: how, KeepEmptyValue: true,
				})
			}
		}
	}
	add(edits.GetSet(), corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD)
	add(edits.GetAdd(), corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD)
	return options
}

func authorityIn(headers *networking.Headers) string {
	for _, values := range [...]map[string]string{headers.GetRequest().GetSet(), headers.GetRequest().GetAdd()} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if config.IsAuthority(name) {
				return values[name]
			}
		}
	}
	return ""
}

// percentSign finds an escaped sign, one of Envoy's operators that a header may use, or else a lone sign.
var percentSign = regexp.MustCompile(
	`%(%|((DOWNSTREAM_(REMOTE|LOCAL)_ADDRESS(_WITHOUT_PORT)?|UPSTREAM_REMOTE_ADDRESS|HOSTNAME|PROTOCOL|START_TIME)|(REQ|RESP)\(:?[-\w]+\))%)?`)

// headerFormat escapes any other operator, since one that Envoy does not know gets the whole table rejected.
func headerFormat(value string) string {
	return percentSign.ReplaceAllStringFunc(value, func(found string) string {
		if found == "%" {
			return "%%"
		}
		return found
	})
}
