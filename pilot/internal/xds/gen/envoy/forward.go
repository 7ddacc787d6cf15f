package envoy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	previousprioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// forward is the action of a route that does not answer requests itself.
func forward(rule resolve.RouteRule) *routev3.RouteAction {
	action := common.RouteAction(rule)
	action.RetryPolicy, action.HashPolicy = retryPolicy(rule.Retry.Get(), rule.Hash.IsSet()), hashPolicies(rule.Hash.Get())
	targets := rule.Targets.Slice()
	for i, weighted := range action.GetWeightedClusters().GetClusters() {
		if targets[i].Cluster == xds.Invalid {
			action.ClusterNotFoundResponseCode = routev3.RouteAction_INTERNAL_SERVER_ERROR
		}
		edits := targets[i].Headers.Get()
		weighted.RequestHeadersToAdd, weighted.RequestHeadersToRemove = headersToAdd(edits.Request), edits.Request.Remove.Slice()
		weighted.ResponseHeadersToAdd, weighted.ResponseHeadersToRemove = headersToAdd(edits.Response), edits.Response.Remove.Slice()
		if host := authorityIn(edits); host != "" {
			weighted.HostRewriteSpecifier = &routev3.WeightedCluster_ClusterWeight_HostRewriteLiteral{HostRewriteLiteral: host}
		}
	}
	rewrite := rule.Rewrite.Get()
	if rewrite.PathRegex.IsSet() {
		action.RegexRewrite = substitution(rewrite.PathRegex.Get())
	} else {
		action.PrefixRewrite = rewrite.PathPrefix
	}
	if host := cmp.Or(rewrite.Authority, authorityIn(rule.Headers.Get())); host != "" {
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: host}
	}
	for mirror := range rule.Mirrors.All() {
		action.RequestMirrorPolicies = append(action.RequestMirrorPolicies, &routev3.RouteAction_RequestMirrorPolicy{
			Cluster: mirror.Cluster.String(), RuntimeFraction: &corev3.RuntimeFractionalPercent{DefaultValue: common.Fraction(mirror.Percent)},
			// As under Istio, a copy is not traced, and keeps its host.
			TraceSampled: wrapperspb.Bool(false), DisableShadowHostSuffixAppend: true,
		})
	}
	return action
}

func substitution(by ir.Substitution) *matcherv3.RegexMatchAndSubstitute {
	expression, _ := forRE2(by.Pattern) // The lowering has checked it.
	return &matcherv3.RegexMatchAndSubstitute{Pattern: allowLarge(&matcherv3.RegexMatcher{Regex: expression}), Substitution: by.Replacement}
}

func retryPolicy(retry ir.Retry, hashed bool) *routev3.RetryPolicy {
	policy := common.RetryPolicy(retry)
	if policy == nil {
		return nil
	}
	policy.PerTryTimeout = common.Duration(retry.PerTryTimeout)
	conditions := retry.On.Slice() // Envoy skips those that it does not know.
	for i, condition := range conditions {
		if status, err := strconv.ParseUint(condition, 10, 32); err == nil {
			conditions[i], policy.RetriableStatusCodes = "retriable-status-codes", append(policy.RetriableStatusCodes, uint32(status))
		}
	}
	slices.Sort(conditions)
	policy.RetryOn = strings.Join(slices.Compact(conditions), ",")
	if retry.AvoidPreviousHosts.Or(!hashed) {
		policy.HostSelectionRetryMaxAttempts = 5
		policy.RetryHostPredicate = []*routev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: common.Typed(&previoushostsv3.PreviousHostsPredicate{})},
		}}
	}
	if retry.OtherLocalities.Get() {
		policy.RetryPriority = &routev3.RetryPolicy_RetryPriority{
			Name:       "envoy.retry_priorities.previous_priorities",
			ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{TypedConfig: common.Typed(&previousprioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: 2})},
		}
	}
	return policy
}

func hashPolicies(key ir.HashKey) []*routev3.RouteAction_HashPolicy {
	policy := &routev3.RouteAction_HashPolicy{}
	switch {
	case key.Cookie.IsSet() && !takesCookie(key.Cookie.Get()):
		return nil // Better no affinity than no routes.
	case key.Cookie.IsSet():
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: hashCookie(key.Cookie.Get())}
	case key.QueryParameter != "":
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{
			QueryParameter: &routev3.RouteAction_HashPolicy_QueryParameter{Name: key.QueryParameter},
		}
	default:
		return common.HashPolicies(key)
	}
	return []*routev3.RouteAction_HashPolicy{policy}
}

func takesCookie(cookie ir.Cookie) bool {
	const maxAttributeBytes = 16384
	for attribute := range cookie.Attributes.All() {
		if attribute.Name == "" || max(len(attribute.Name), len(attribute.Value)) > maxAttributeBytes || strings.ContainsAny(attribute.Name+attribute.Value, "\x00\r\n") {
			return false
		}
	}
	return cookie.Name != ""
}

func hashCookie(cookie ir.Cookie) *routev3.RouteAction_HashPolicy_Cookie {
	key := &routev3.RouteAction_HashPolicy_Cookie{Name: cookie.Name, Path: cookie.Path, Ttl: common.Duration(cookie.TTL)}
	for attribute := range cookie.Attributes.All() {
		key.Attributes = append(key.Attributes, &routev3.RouteAction_HashPolicy_CookieAttribute{Name: attribute.Name, Value: attribute.Value})
	}
	return key
}
