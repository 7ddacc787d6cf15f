package xdslint

import (
	"math"
	"regexp"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

var retryConditions = []string{"cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"}

func (w *walk) listener(listener *listenerv3.Listener) {
	manager := &hcmv3.HttpConnectionManager{}
	if err := listener.GetApiListener().GetApiListener().UnmarshalTo(manager); err != nil {
		w.require(false, "api_listener is not an HTTP connection manager")
		return
	}
	w.httpFilters(manager, &faultv3.HTTPFault{})
	routes, name := manager.GetRouteConfig(), manager.GetRds().GetRouteConfigName()
	if routes == nil {
		w.require(name != "" && fromSameServer(manager.GetRds().GetConfigSource()), "its routes need a name and the source ads or self")
		routes = w.Routes(name)
	}
	w.visit("routes", name, routes, func() { w.virtualHosts(routes, listener.GetName()) })
}

// httpFilters returns the names of the filters. Each side of gRPC has the router and one other.
func (w *walk) httpFilters(manager *hcmv3.HttpConnectionManager, known proto.Message) map[string]bool {
	w.require(manager.GetXffNumTrustedHops() == 0 && len(manager.GetOriginalIpDetectionExtensions()) == 0, "it detects the original IP")
	filters, names := manager.GetHttpFilters(), map[string]bool{}
	w.require(len(filters) > 0, "it has no filters")
	for i, filter := range filters {
		name, config := filter.GetName(), filter.GetTypedConfig()
		isRouter := config.MessageIs(&routerv3.Router{})
		w.require(!names[name], "filter %q comes twice", name)
		w.require(isRouter == (i == len(filters)-1), "the router must be the last filter")
		w.require(isRouter || config.MessageIs(known) || filter.GetIsOptional(), "filter %q is unknown and not optional", name)
		names[name] = true
	}
	return names
}

func (w *walk) virtualHosts(routes *routev3.RouteConfiguration, authority string) {
	matched := false
	for _, host := range routes.GetVirtualHosts() {
		for _, domain := range host.GetDomains() {
			before, after, wild := strings.Cut(domain, "*")
			w.require(domain != "" && (before == "" || after == "") && !strings.Contains(after, "*"), "domain %q is malformed", domain)
			matched = matched || domain == authority || wild && strings.HasPrefix(authority, before) && strings.HasSuffix(authority, after)
		}
		w.overrides(host.GetTypedPerFilterConfig())
		w.retries(host.GetRetryPolicy())
		for _, route := range host.GetRoutes() {
			w.match(route.GetMatch())
			w.overrides(route.GetTypedPerFilterConfig())
			w.action(route.GetRoute())
		}
	}
	w.require(matched, "no virtual host matches %q", authority)
}

func (w *walk) match(match *routev3.RouteMatch) {
	switch match.GetPathSpecifier().(type) {
	case *routev3.RouteMatch_Prefix, *routev3.RouteMatch_Path, *routev3.RouteMatch_SafeRegex:
		w.regex(match.GetSafeRegex())
	default:
		w.require(false, "a path must be matched by prefix, path or regex")
	}
	w.require(len(match.GetQueryParameters()) == 0, "clients disagree on query parameters")
	for _, header := range match.GetHeaders() {
		name := header.GetName()
		w.require(!strings.HasPrefix(name, ":") && !strings.HasSuffix(name, "-bin") && name == strings.ToLower(name), "header %q is invisible", name)
		switch kind := header.GetHeaderMatchSpecifier().(type) {
		case *routev3.HeaderMatcher_PresentMatch:
			w.require(kind.PresentMatch, "Node ignores a false present_match")
		case *routev3.HeaderMatcher_StringMatch:
			w.regex(kind.StringMatch.GetSafeRegex())
		case *routev3.HeaderMatcher_RangeMatch:
		default:
			w.require(false, "header %q has a matcher that is unknown or deprecated", name)
		}
	}
}

func (w *walk) regex(matcher *matcherv3.RegexMatcher) {
	for _, expression := range []string{matcher.GetRegex(), "^(?:" + matcher.GetRegex() + ")$"} {
		_, err := regexp.Compile(expression)
		w.require(err == nil, "%v", err)
	}
}

func (w *walk) overrides(configs map[string]*anypb.Any) {
	for name, config := range configs {
		wrapper := &routev3.FilterConfig{}
		optional := config.UnmarshalTo(wrapper) == nil && wrapper.GetIsOptional()
		w.require(optional || config.MessageIs(&faultv3.HTTPFault{}), "the override of %q is unknown and not optional", name)
	}
}

func (w *walk) action(action *routev3.RouteAction) {
	if action == nil {
		w.require(false, "Node rejects a route that does not forward")
		return
	}
	w.require(action.GetTimeout().AsDuration() == 0 || action.GetMaxStreamDuration() != nil, "a timeout needs max_stream_duration")
	w.retries(action.GetRetryPolicy())
	if action.GetWeightedClusters() == nil {
		w.followCluster(action.GetCluster(), 0)
		return
	}
	var total uint64
	for _, target := range action.GetWeightedClusters().GetClusters() {
		total += uint64(target.GetWeight().GetValue())
		w.overrides(target.GetTypedPerFilterConfig())
		w.followCluster(target.GetName(), 0)
	}
	w.require(total > 0 && total <= math.MaxUint32, "cluster weights add up to %d", total)
}

func (w *walk) retries(policy *routev3.RetryPolicy) {
	if policy == nil {
		return
	}
	w.require(policy.GetNumRetries() == nil || policy.GetNumRetries().GetValue() > 0, "num_retries is 0")
	w.require(policy.GetRetryBackOff() == nil || policy.GetRetryBackOff().GetBaseInterval().AsDuration() > 0, "the backoff has no base")
	for condition := range strings.SplitSeq(policy.GetRetryOn(), ",") {
		w.require(slices.Contains(retryConditions, condition), "retry condition %q is ignored", condition)
	}
}
