package xdslint

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"regexp/syntax"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// Envoy's defaults.
const (
	defaultProgramSize = 100
	defaultBodySize    = 4096
)

// maxEnvoySeconds fits in 64 bits of nanoseconds, with any fraction.
const maxEnvoySeconds = math.MaxInt64/1_000_000_000 - 1

var (
	// goOnlyClass finds a Unicode class by a name that RE2 may lack.
	goOnlyClass = regexp.MustCompile(`\\[pP]\{\^?(\w{3,}|Cn|LC)\}`)
	// wellFormed is a header's value in which each percent sign is escaped or belongs to an operator.
	wellFormed = regexp.MustCompile(`^([^%]|%%|%[A-Z_]+(\([^)]*\))?%)*$`)
)

// EnvoyRoutes checks a route configuration for what makes Envoy reject all of it, or skip a route's meaning.
func EnvoyRoutes(routes *routev3.RouteConfiguration) error {
	w := &walk{envoy: true}
	w.visit("routes", routes.GetName(), routes, func() {
		domains := map[string]bool{}
		for _, host := range routes.GetVirtualHosts() {
			for _, domain := range host.GetDomains() {
				w.require(!domains[strings.ToLower(domain)], "domain %q comes twice", domain)
				domains[strings.ToLower(domain)] = true
			}
			for _, route := range host.GetRoutes() {
				w.envoyRoute(route, cmp.Or(routes.GetMaxDirectResponseBodySizeBytes().GetValue(), defaultBodySize))
			}
		}
	})
	return errors.Join(w.faults...)
}

func (w *walk) envoyRoute(route *routev3.Route, maxBody uint32) {
	w.re2(route.GetMatch().GetSafeRegex())
	for _, header := range route.GetMatch().GetHeaders() {
		w.re2(header.GetStringMatch().GetSafeRegex())
	}
	for _, parameter := range route.GetMatch().GetQueryParameters() {
		w.re2(parameter.GetStringMatch().GetSafeRegex())
	}
	body, action := route.GetDirectResponse().GetBody(), route.GetRoute()
	w.require(len(body.GetInlineBytes())+len(body.GetInlineString()) <= int(maxBody), "a body is over %d bytes", maxBody)
	w.re2(action.GetRegexRewrite().GetPattern())
	w.require(action.GetRegexRewrite() == nil || action.GetPrefixRewrite() == "", "a route has two rewrites")
	w.require(len(action.GetRetryPolicy().GetRetriableStatusCodes()) == 0 || strings.Contains(action.GetRetryPolicy().GetRetryOn(), "retriable-status-codes"),
		"statuses are listed, and not retried")
	w.headerEdits(route)
	for _, target := range action.GetWeightedClusters().GetClusters() {
		w.headerEdits(target)
	}
}

// re2 takes a lifted limit on trust. Without one it counts Go's instructions, of which RE2 has more.
func (w *walk) re2(matcher *matcherv3.RegexMatcher) {
	if matcher == nil {
		return
	}
	parsed, err := syntax.Parse(matcher.GetRegex(), syntax.Perl)
	w.require(err == nil, "%v", err)
	if err != nil {
		return
	}
	w.require(!goOnlyClass.MatchString(matcher.GetRegex()), "RE2 may lack a class in %.80q", matcher.GetRegex())
	limit := cmp.Or(matcher.GetGoogleRe2().GetMaxProgramSize().GetValue(), defaultProgramSize) //nolint:staticcheck // Envoy reads it.
	program, _ := syntax.Compile(parsed.Simplify())
	size := 0
	for _, instruction := range program.Inst {
		size += max(len(instruction.Rune)/2, 1) // One for each range of a class.
	}
	w.require(size <= int(limit), "%.80q is over the RE2 program size of %d", matcher.GetRegex(), limit)
}

type headerEditor interface {
	GetRequestHeadersToAdd() []*corev3.HeaderValueOption
	GetResponseHeadersToAdd() []*corev3.HeaderValueOption
	GetRequestHeadersToRemove() []string
	GetResponseHeadersToRemove() []string
}

func (w *walk) headerEdits(editor headerEditor) {
	var names []string
	for _, options := range [][]*corev3.HeaderValueOption{editor.GetRequestHeadersToAdd(), editor.GetResponseHeadersToAdd()} {
		for _, option := range options {
			names = append(names, option.GetHeader().GetKey())
			w.require(wellFormed.MatchString(option.GetHeader().GetValue()), "%.80q has a stray percent sign", option.GetHeader().GetValue())
		}
	}
	for _, name := range append(append(names, editor.GetRequestHeadersToRemove()...), editor.GetResponseHeadersToRemove()...) {
		w.require(!strings.HasPrefix(name, ":") && !strings.EqualFold(name, "host"), "header %q cannot be edited", name)
	}
}

func (w *walk) envoyCluster(cluster *clusterv3.Cluster) {
	common := cluster.GetCommonLbConfig()
	w.require(cluster.GetLoadBalancingPolicy() == nil || common.GetLocalityConfigSpecifier() == nil && common.GetConsistentHashingLbConfig() == nil,
		"load_balancing_policy does not combine with the locality and hash settings of common_lb_config")
	tls := &tlsv3.UpstreamTlsContext{}
	if cluster.GetTransportSocket().GetTypedConfig().UnmarshalTo(tls) != nil {
		return
	}
	roots := tls.GetCommonTlsContext().GetCombinedValidationContext().GetValidationContextSdsSecretConfig()
	for _, identity := range tls.GetCommonTlsContext().GetTlsCertificateSdsSecretConfigs() {
		w.require(identity.GetName() != "default" || roots.GetName() != "ROOTCA" || (identity.GetSdsConfig() == nil) == (roots.GetSdsConfig() == nil),
			"only one of the mesh's certificate and roots comes by SDS, and a static secret is never read again")
	}
}
