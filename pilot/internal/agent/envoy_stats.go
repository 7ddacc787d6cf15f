package agent

import (
	"context"
	"io"
	"slices"
	"strings"

	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// defaultStats are what every sidecar keeps. All of Envoy's would cost memory for each cluster of the mesh.
// Readiness reads the managers' stats, and draining the active ones.
var defaultStats = StatsMatcher{
	InclusionPrefixes: []string{"cluster_manager.", "listener_manager.", "server.", "control_plane.", "cluster.xds-grpc.", "sds.", "istio"},
	InclusionSuffixes: []string{
		".update_rejected", ".downstream_cx_active", ".downstream_rq_active",
		"rbac.allowed", "rbac.denied", "shadow_allowed", "shadow_denied",
	},
}

func statsConfig(more StatsMatcher) *metricsv3.StatsConfig {
	var patterns []*matcherv3.StringMatcher
	for _, prefix := range slices.Concat(defaultStats.InclusionPrefixes, more.InclusionPrefixes) {
		patterns = append(patterns, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: prefix}})
	}
	for _, suffix := range slices.Concat(defaultStats.InclusionSuffixes, more.InclusionSuffixes) {
		patterns = append(patterns, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: suffix}})
	}
	for _, regex := range slices.Concat(defaultStats.InclusionRegexps, more.InclusionRegexps) {
		patterns = append(patterns, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: regex}}})
	}
	return &metricsv3.StatsConfig{StatsMatcher: &metricsv3.StatsMatcher{
		StatsMatcher: &metricsv3.StatsMatcher_InclusionList{InclusionList: &matcherv3.ListStringMatcher{Patterns: patterns}},
	}}
}

// istioNames takes off the prefix that stock Envoy puts on Istio's metrics too. A sample is never a page's first line.
var istioNames = strings.NewReplacer("# TYPE envoy_istio_", "# TYPE istio_", "\nenvoy_istio_", "\nistio_")

// copyEnvoyMetrics writes Envoy's metrics in Prometheus' text format.
func copyEnvoyMetrics(ctx context.Context, to io.Writer, admin envoyAdmin) error {
	var page strings.Builder
	if err := admin.get(ctx, MetricsPath, &page); err != nil {
		return err
	}
	_, err := istioNames.WriteString(to, page.String())
	return err
}
