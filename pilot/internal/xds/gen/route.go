package gen

import (
	"math"
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	commonfaultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// warmPath is a method that nobody calls. It needs both a service and a method
// name, or C-core drops the route and never asks for its cluster.
const warmPath = "/pilotd.warm/Never"

func routeConfiguration(v resolve.Route) *routev3.RouteConfiguration {
	table := &routev3.RouteConfiguration{Name: v.Name.String()}
	var routes []*routev3.Route
	var longestBody int32
	for rule := range v.Rules.All() {
		if !rule.ForEnvoy {
			routes = append(routes, route(rule))
			continue
		}
		r := envoyRoute(rule, v.Name.Port)
		routes, longestBody = append(routes, r), max(longestBody, int32(len(r.GetDirectResponse().GetBody().GetInlineBytes())))
	}
	table.MaxDirectResponseBodySizeBytes = positive(longestBody)
	for cluster := range v.Warm.All() {
		routes = append(routes, route(resolve.RouteRule{
			Name:    "warm",
			Match:   resolve.Match{Path: resolve.TextMatch{Kind: resolve.Exact, Value: warmPath}},
			Targets: model.ListOf(resolve.Target{Cluster: cluster, Weight: 1}),
		}))
	}
	authority := xds.HostPort(v.Name.Host, v.Name.Port)
	table.VirtualHosts = []*routev3.VirtualHost{{
		Name: authority,
		// The listener has chosen the service already, under whichever short name or alias.
		Domains: []string{authority, v.Name.Host, "*"},
		Routes:  routes,
	}}
	return table
}

func route(rule resolve.RouteRule) *routev3.Route {
	action := &routev3.RouteAction{
		// Envoy reads timeout, whose default is 15 s, and gRPC reads max_stream_duration.
		Timeout:     durationpb.New(rule.Timeout),
		RetryPolicy: retryPolicy(rule.Retries),
		HashPolicy:  hashPolicies(rule.Hash),
	}
	if rule.Timeout > 0 {
		action.MaxStreamDuration = &routev3.RouteAction_MaxStreamDuration{MaxStreamDuration: action.GetTimeout()}
	}
	setTargets(action, rule)
	return &routev3.Route{Name: rule.Name, Match: routeMatch(rule.Match), Action: &routev3.Route_Route{Route: action}, TypedPerFilterConfig: faultOverride(rule)}
}

func setTargets(action *routev3.RouteAction, rule resolve.RouteRule) {
	if targets := slices.Collect(rule.Targets.All()); len(targets) == 1 && rule.HTTP.TargetHeaders.Empty() {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: targets[0].Cluster.String()}
	} else {
		weighted := &routev3.WeightedCluster{}
		for _, target := range targets {
			weighted.Clusters = append(weighted.Clusters,
				&routev3.WeightedCluster_ClusterWeight{Name: target.Cluster.String(), Weight: wrapperspb.UInt32(target.Weight)})
		}
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: weighted}
	}
}

func faultOverride(rule resolve.RouteRule) map[string]*anypb.Any {
	if rule.Fault == nil && rule.FailWith == 0 {
		return nil
	}
	if fault := httpFault(rule); fault.GetDelay() != nil || fault.GetAbort() != nil {
		if rule.ForEnvoy {
			capDurations(fault)
		}
		return map[string]*anypb.Any{faultFilter: typed(fault)}
	}
	return nil
}

func retryPolicy(retries *networking.HTTPRetry) *routev3.RetryPolicy {
	conditions, _ := config.RetryConditions(retries.GetRetryOn())
	if retries.GetAttempts() == 0 || conditions == "" {
		return nil
	}
	policy := &routev3.RetryPolicy{RetryOn: conditions, NumRetries: wrapperspb.UInt32(uint32(min(retries.GetAttempts(), config.MaxRetries)))}
	if backoff := retries.GetBackoff(); backoff != nil {
		policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: backoff}
	}
	return policy
}

// hashPolicies may list several, as each client skips those that it does not know.
func hashPolicies(hash *networking.LoadBalancerSettings_ConsistentHashLB) []*routev3.RouteAction_HashPolicy {
	switch {
	case hash.GetHttpHeaderName() != "":
		return []*routev3.RouteAction_HashPolicy{{PolicySpecifier: &routev3.RouteAction_HashPolicy_Header_{
			Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: strings.ToLower(hash.GetHttpHeaderName())},
		}}}
	case hash.GetUseSourceIp():
		return []*routev3.RouteAction_HashPolicy{
			{PolicySpecifier: &routev3.RouteAction_HashPolicy_FilterState_{
				FilterState: &routev3.RouteAction_HashPolicy_FilterState{Key: "io.grpc.channel_id"},
			}},
			{PolicySpecifier: &routev3.RouteAction_HashPolicy_ConnectionProperties_{
				ConnectionProperties: &routev3.RouteAction_HashPolicy_ConnectionProperties{SourceIp: true},
			}},
		}
	default:
		return nil
	}
}

func httpFault(rule resolve.RouteRule) *faultv3.HTTPFault {
	fault := &faultv3.HTTPFault{}
	if delay := rule.Fault.GetDelay(); delay.GetFixedDelay() != nil {
		fault.Delay = &commonfaultv3.FaultDelay{
			FaultDelaySecifier: &commonfaultv3.FaultDelay_FixedDelay{FixedDelay: delay.GetFixedDelay()},
			Percentage:         fraction(resolve.DelayPercent(delay)),
		}
	}
	abort := rule.Fault.GetAbort()
	share := fraction(abort.GetPercentage().GetValue())
	switch code, isCode := config.ParseStatusCode(abort.GetGrpcStatus()); {
	case rule.FailWith != 0:
		fault.Abort = httpAbort(rule.FailWith, fraction(100))
	case isCode:
		fault.Abort = &faultv3.FaultAbort{Percentage: share, ErrorType: &faultv3.FaultAbort_GrpcStatus{GrpcStatus: uint32(code)}}
	case abort.GetHttpStatus() != 0:
		fault.Abort = httpAbort(uint32(abort.GetHttpStatus()), share)
	}
	return fault
}

// httpAbort spells out status 200, which C-core would take for success and let the call through.
func httpAbort(status uint32, share *typev3.FractionalPercent) *faultv3.FaultAbort {
	if status == http.StatusOK {
		return &faultv3.FaultAbort{Percentage: share, ErrorType: &faultv3.FaultAbort_GrpcStatus{GrpcStatus: uint32(codes.Unknown)}}
	}
	return &faultv3.FaultAbort{Percentage: share, ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: status}}
}

func fraction(percent float64) *typev3.FractionalPercent {
	return &typev3.FractionalPercent{Numerator: uint32(math.Round(percent * 10_000)), Denominator: typev3.FractionalPercent_MILLION}
}
