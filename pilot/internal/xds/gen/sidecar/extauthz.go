package sidecar

import (
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	httpauthzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	networkauthzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ext_authz/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// Each provider of CUSTOM policies takes two filters. An RBAC filter tries their rules as a
// shadow DENY, which only leaves its result in the metadata, and that turns ext_authz on.

// longestCheck is within the range of durations that Envoy accepts.
const longestCheck = 365 * 24 * time.Hour

func customHTTPFilters(guard resolve.Guard) (filters []*hcmv3.HttpFilter) {
	const name = httpRBAC + ".CUSTOM"
	for i, authorizer := range guard.Authorizers.Slice() {
		rules, prefix := customRules(guard, authorizer, beforeTokens), customPrefix(i)
		if !authorizer.Settings.IsSet() {
			filters = append(filters, guardHTTPFilter(name, &httprbacv3.RBAC{Rules: rules}))
			continue
		}
		filters = append(filters,
			guardHTTPFilter(name, &httprbacv3.RBAC{ShadowRules: rules, ShadowRulesStatPrefix: prefix}),
			guardHTTPFilter("envoy.filters.http.ext_authz", checkRequests(authorizer, unlessUnmatched(httpRBAC, prefix))))
	}
	return filters
}

func customNetworkFilters(guard resolve.Guard) (filters []*listenerv3.Filter) {
	for i, authorizer := range guard.Authorizers.Slice() {
		rules, prefix := customRules(guard, authorizer, onConnections), customPrefix(i)
		if !authorizer.Settings.IsSet() || authorizer.Settings.Get().HTTP.IsSet() { // There is no request to send a copy of.
			filters = append(filters, guardNetworkFilter(networkRBAC, &networkrbacv3.RBAC{StatPrefix: tcpStats, Rules: rules}))
			continue
		}
		filters = append(filters,
			guardNetworkFilter(networkRBAC, &networkrbacv3.RBAC{StatPrefix: tcpStats, ShadowRules: rules, ShadowRulesStatPrefix: prefix}),
			guardNetworkFilter("envoy.filters.network.ext_authz", &networkauthzv3.ExtAuthz{
				StatPrefix: tcpStats, GrpcService: grpcAuthorizer(authorizer), TransportApiVersion: corev3.ApiVersion_V3,
				FailureModeAllow: authorizer.Settings.Get().FailOpen, FilterEnabledMetadata: unlessUnmatched(networkRBAC, prefix),
			}))
	}
	return filters
}

func customRules(guard resolve.Guard, authorizer resolve.Authorizer, at enforcer) *rbacv3.RBAC {
	return at.rules(guard, func(policy *ir.Authorization) bool {
		return policy.Action == ir.Custom && policy.Provider == authorizer.Provider
	})
}

// customPrefix keeps the providers' results apart. The first has Istio's.
func customPrefix(index int) string {
	if index == 0 {
		return "istio_ext_authz_"
	}
	return "istio_ext_authz_" + strconv.Itoa(index) + "_"
}

// unlessUnmatched has the provider asked even if the result is missing.
func unlessUnmatched(filter, prefix string) *matcherv3.MetadataMatcher {
	matcher := metadataMatcher(filter, []string{prefix + "shadow_engine_result"}, textValue(ir.TextMatch{Kind: ir.Exact, Value: "allowed"}))
	matcher.Invert = true
	return matcher
}

func checkRequests(authorizer resolve.Authorizer, enabled *matcherv3.MetadataMatcher) *httpauthzv3.ExtAuthz {
	settings := authorizer.Settings.Get()
	config := &httpauthzv3.ExtAuthz{
		Services: &httpauthzv3.ExtAuthz_GrpcService{GrpcService: grpcAuthorizer(authorizer)}, TransportApiVersion: corev3.ApiVersion_V3,
		FilterEnabledMetadata: enabled, FailureModeAllow: settings.FailOpen, ClearRouteCache: settings.ClearRouteCache,
	}
	if settings.HTTP.IsSet() {
		config.Services = &httpauthzv3.ExtAuthz_HttpService{HttpService: httpAuthorizer(authorizer)}
		config.AllowedHeaders = headerPatterns(settings.HTTP.Get().RequestHeaders)
	}
	if settings.StatusOnError != 0 {
		config.StatusOnError = &typev3.HttpStatus{Code: typev3.StatusCode(settings.StatusOnError)}
	}
	if body := settings.Body.Get(); settings.Body.IsSet() {
		config.WithRequestBody = &httpauthzv3.BufferSettings{MaxRequestBytes: body.MaxBytes, AllowPartialMessage: body.AllowPartial, PackAsBytes: body.AsBytes}
	}
	return config
}

func grpcAuthorizer(authorizer resolve.Authorizer) *corev3.GrpcService {
	target := &corev3.GrpcService_EnvoyGrpc{ClusterName: authorizer.Cluster.String(), Authority: authorizer.Cluster.Host}
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: target}, Timeout: checkTimeout(authorizer)}
}

func httpAuthorizer(authorizer resolve.Authorizer) *httpauthzv3.HttpService {
	check := authorizer.Settings.Get().HTTP.Get()
	request := &httpauthzv3.AuthorizationRequest{}
	for header := range check.AddedHeaders.All() {
		request.HeadersToAdd = append(request.HeadersToAdd, &corev3.HeaderValue{Key: header.Name, Value: envoy.HeaderFormat(header.Value)})
	}
	return &httpauthzv3.HttpService{
		ServerUri: &corev3.HttpUri{
			Uri: "http://" + authorizer.Cluster.Host, HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: authorizer.Cluster.String()},
			Timeout: checkTimeout(authorizer),
		},
		PathPrefix: check.PathPrefix, AuthorizationRequest: request,
		AuthorizationResponse: &httpauthzv3.AuthorizationResponse{
			AllowedUpstreamHeaders:        headerPatterns(check.ToUpstreamOnAllow),
			AllowedClientHeadersOnSuccess: headerPatterns(check.ToDownstreamOnAllow),
			AllowedClientHeaders:          headerPatterns(check.ToDownstreamOnDeny),
		},
	}
}

func checkTimeout(authorizer resolve.Authorizer) *durationpb.Duration {
	return durationpb.New(min(authorizer.Settings.Get().Timeout, longestCheck))
}

// headerPatterns returns nil for an empty list, which leaves Envoy's default.
func headerPatterns(names model.List[string]) *matcherv3.ListStringMatcher {
	if names.Empty() {
		return nil
	}
	list := &matcherv3.ListStringMatcher{}
	for name := range names.All() {
		pattern := common.StringMatcher(common.WildcardMatch(name))
		pattern.IgnoreCase = true
		list.Patterns = append(list.Patterns, pattern)
	}
	return list
}
