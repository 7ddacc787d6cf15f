package common

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// warmPath is a method that nobody calls. It needs both a service and a method
// name, or C-core drops the route and never asks for its cluster.
const prefetchPath = "/pilotd.warm/Never"

// Rules returns a spec's rules, and then one for each cluster that it prefetches.
func Rules(v resolve.RouteConfig) []resolve.RouteRule {
	rules := v.Rules.Slice()
	for cluster := range v.Prefetch.All() {
		rules = append(rules, resolve.RouteRule{
			Name:    "warm",
			Match:   ir.RequestMatch{Path: ir.TextMatch{Kind: ir.Exact, Value: prefetchPath}},
			Targets: model.ListOf(resolve.Target{Cluster: cluster, Weight: 1}),
		})
	}
	return rules
}

// RouteTable has one virtual host, which lacks its routes.
func RouteTable(name xds.ClusterName) *routev3.RouteConfiguration {
	authority := xds.HostPort(name.Host, name.Port)
	return &routev3.RouteConfiguration{Name: name.String(), VirtualHosts: []*routev3.VirtualHost{{
		Name: authority,
		// The listener has chosen the service already, under whichever short name or alias.
		Domains: []string{authority, name.Host, "*"},
	}}}
}

// RouteAction sends requests to a rule's targets. It always has a timeout, since Envoy's default is 15 s.
func RouteAction(rule resolve.RouteRule) *routev3.RouteAction {
	action := &routev3.RouteAction{Timeout: Capped(rule.Timeout.Get())}
	targets := rule.Targets.Slice()
	if len(targets) == 1 && !targets[0].Headers.IsSet() {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: targets[0].Cluster.String()}
		return action
	}
	weighted := &routev3.WeightedCluster{}
	for _, target := range targets {
		weighted.Clusters = append(weighted.Clusters,
			&routev3.WeightedCluster_ClusterWeight{Name: target.Cluster.String(), Weight: wrapperspb.UInt32(target.Weight)})
	}
	action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: weighted}
	return action
}

// MergeTargets lists each cluster once, with the sum of its weights and without header edits.
func MergeTargets(list model.List[resolve.Target]) model.List[resolve.Target] {
	var targets []resolve.Target
	places, changed := map[xds.ClusterName]int{}, false
	for target := range list.All() {
		i, listed := places[target.Cluster]
		if !listed {
			i, places[target.Cluster] = len(targets), len(targets)
			targets = append(targets, resolve.Target{Cluster: target.Cluster})
		}
		targets[i].Weight += target.Weight
		changed = changed || listed || target.Headers.IsSet()
	}
	if !changed {
		return list
	}
	return model.ListOf(targets...)
}

// RuleSize is no less than the bytes of a rule that has a match, targets, a timeout, retries and a fault.
func RuleSize(rule resolve.RouteRule) int {
	const perRule, perHeader, perTarget = 320, 20, 32
	size := perRule + len(rule.Name) + len(rule.Match.Path.Value) + len(rule.Hash.Get().Header)
	for header := range rule.Match.Headers.All() {
		size += perHeader + len(header.Name) + len(header.Value)
	}
	for query := range rule.Match.Query.All() {
		size += perHeader + len(query.Name) + len(query.Value)
	}
	for target := range rule.Targets.All() {
		size += perTarget + len(target.Cluster.Host) + len(target.Cluster.Subset) + len(target.Cluster.Member)
	}
	return size
}

// RetryPolicy returns nil if nothing is retried. The caller adds the conditions.
func RetryPolicy(retry ir.Retry) *routev3.RetryPolicy {
	if retry.Attempts == 0 {
		return nil
	}
	policy := &routev3.RetryPolicy{NumRetries: wrapperspb.UInt32(retry.Attempts)}
	if retry.Backoff.IsSet() {
		policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: Duration(retry.Backoff)}
	}
	return policy
}

// HashPolicies hashes a header or the caller. It may list several, as each client skips those that it does not know.
func HashPolicies(key ir.HashKey) []*routev3.RouteAction_HashPolicy {
	switch {
	case key.Header != "":
		return []*routev3.RouteAction_HashPolicy{{PolicySpecifier: &routev3.RouteAction_HashPolicy_Header_{
			Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: key.Header},
		}}}
	case key.SourceIP:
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
