package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// Live is what only a running server knows of a client's clusters.
type Live interface {
	// Shards returns those of a service.
	Shards(model.ServiceKey) model.EndpointShards
	// FailedClosed reports whether the client has lost a cluster's endpoints for rejecting its TLS.
	FailedClosed(xds.ClusterName) bool
}

// Explain says what a gRPC client gets for a target. It runs the very code that resolves and builds the resources.
func Explain(snapshot resolve.Snapshot, live Live, client model.Proxy, target string) report.Explanation {
	client.Proxyless = true
	r := resolve.Resolver{Catalog: snapshot, Client: client.Track(), Lowering: gen.LoweringFor(true)}
	explanation := report.Explanation{Target: target, Client: report.Client{
		Pod: client.Name, Namespace: client.Namespace, Cluster: client.Cluster,
		Locality: client.Locality.String(), Network: client.Network, Labels: client.Labels,
	}}
	listener, ok := r.Resolve(xds.Listener, target).(resolve.Listener)
	if !ok {
		explanation.Problem = r.WhyUnknown(target, slices.Collect(snapshot.Services.Matching("*")))
		return explanation
	}
	if service := r.ServiceOf(listener.Route); service != nil {
		explanation.Service = xds.HostPort(listener.Route.Host, listener.Route.Port) + ", from " + service.Origin.String()
	}
	explanation.VirtualServices = routeSetVerdicts(r, listener.Route)
	route, _ := r.Resolve(xds.Route, listener.Route.String()).(resolve.RouteConfig)
	for rule := range route.Rules.All() {
		explanation.Routes = append(explanation.Routes, explainRule(rule))
	}
	for _, name := range route.Clusters() {
		explanation.Clusters = append(explanation.Clusters, explainCluster(r, live, name))
	}
	return explanation
}

var transports = map[ir.TLSMode]string{ir.Plaintext: "plaintext", ir.SimpleTLS: "TLS", ir.MutualTLS: "mutual TLS", ir.MeshTLS: "mutual TLS"}

func explainCluster(r resolve.Resolver, live Live, name xds.ClusterName) report.Cluster {
	cluster, _ := r.Resolve(xds.Cluster, name.String()).(resolve.Cluster)
	assignment, _ := r.Resolve(xds.Endpoint, name.Whole().String()).(resolve.Assignment)
	shards := live.Shards(assignment.Backends.Service)
	explained := report.Cluster{
		Name: cluster.Name.String(), Balancer: cluster.Policy.Algorithm().String(), Transport: transports[gen.TLSMode(cluster, shards)],
		Endpoints: endpoints.Explain(cluster, assignment, shards), DestinationRules: backendPolicyVerdicts(r, name),
	}
	if live.FailedClosed(name) {
		for i := range explained.Endpoints {
			explained.Endpoints[i].LeftOut = "the client rejected this cluster, and a rule forbids plaintext"
		}
	}
	return explained
}

// explainRule describes in words a rule that has been lowered for gRPC.
func explainRule(rule resolve.RouteRule) report.Route {
	route := report.Route{Name: rule.Name, Match: describeMatch(rule.Match)}
	var total float64
	for target := range rule.Targets.All() {
		total += float64(target.Weight)
	}
	for target := range rule.Targets.All() {
		route.Targets = append(route.Targets, report.Target{Cluster: target.Cluster.String(), Percent: 100 * float64(target.Weight) / total})
	}
	add := func(applies bool, text string) {
		if applies {
			route.Policy = append(route.Policy, text)
		}
	}
	retry, delay, abort := rule.Retry.Get(), rule.Fault.Get().Delay.Get(), rule.Fault.Get().Abort.Get()
	conditions := strings.Join(retry.On.Slice(), ",")
	add(rule.Answers(), fmt.Sprintf("every call fails, in place of HTTP status %d", rule.DirectResponse.Get().Status))
	add(rule.Timeout.Get() > 0, fmt.Sprintf("timeout %s", rule.Timeout.Get()))
	add(retry.Attempts == 0, "no retries")
	add(retry.Attempts == 1, "1 retry on "+conditions)
	add(retry.Attempts > 1, fmt.Sprintf("%d retries on %s", retry.Attempts, conditions))
	add(delay.Fixed > 0, fmt.Sprintf("%v%% delayed by %s", delay.Percent, delay.Fixed))
	add(!rule.Answers() && abort.GRPCStatus != "", fmt.Sprintf("%v%% aborted with %s", abort.Percent, abort.GRPCStatus))
	add(!rule.Answers() && abort.HTTPStatus != 0, fmt.Sprintf("%v%% aborted with HTTP status %d", abort.Percent, abort.HTTPStatus))
	return route
}

func describeMatch(m ir.RequestMatch) string {
	var conditions []string
	if m.Path.Kind != ir.AnyText {
		conditions = append(conditions, "path "+describeText(m.Path, false))
		if m.IgnoreCase {
			conditions[0] += " in any case"
		}
	}
	for header := range m.Headers.All() {
		conditions = append(conditions, "header "+header.Name+" "+describeText(header.TextMatch, header.Invert))
	}
	return cmp.Or(strings.Join(conditions, " and "), "any call")
}

var verbs = map[ir.TextKind]struct{ plain, inverted string }{
	ir.AnyText: {"is present", "is absent"}, ir.Exact: {"is", "is not"}, ir.Prefix: {"starts with", "does not start with"},
	ir.Suffix: {"ends with", "does not end with"}, ir.Regex: {"matches", "does not match"},
}

func describeText(m ir.TextMatch, inverted bool) string {
	verb := verbs[m.Kind].plain
	if inverted {
		verb = verbs[m.Kind].inverted
	}
	if m.Kind == ir.AnyText {
		return verb
	}
	return verb + " " + strconv.Quote(m.Value)
}
