package analysis

import (
	"fmt"
	"slices"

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

// Explain says what a sidecar, or else a gRPC client, gets for a target. It runs the very code that resolves and builds the resources.
func Explain(snapshot resolve.Snapshot, live Live, client model.Proxy, target string) report.Explanation {
	client.Proxyless = !client.IsSidecar
	r := resolve.Resolver{Catalog: snapshot, Client: client.Track(), Lowering: gen.LoweringFor(client.Proxyless)}
	explanation := report.Explanation{Target: target, Client: describeClient(client)}
	if client.IsGateway {
		explanation.Problem = "a gateway is asked about a URL, such as https://shop.example.com/cart"
		return explanation
	}
	whyUnknown := func() string { return r.WhyUnknown(target, slices.Collect(snapshot.Services.Matching("*"))) }
	if client.IsSidecar {
		return explainSidecar(r, live, explanation, whyUnknown)
	}
	listener, ok := r.Resolve(xds.Listener, target).(resolve.Listener)
	if !ok {
		explanation.Problem = whyUnknown()
		return explanation
	}
	if service := r.ServiceOf(listener.Route); service != nil {
		explanation.Service = xds.HostPort(listener.Route.Host, listener.Route.Port) + ", from " + service.Origin.String()
	}
	explanation.VirtualServices = routeSetVerdicts(r, r.Host(listener.Route.Host), listener.Route)
	route, _ := r.Resolve(xds.Route, listener.Route.String()).(resolve.RouteConfig)
	for rule := range route.Rules.All() {
		explanation.Routes = append(explanation.Routes, explainRule(rule, grpcAnswer))
	}
	for _, name := range route.Clusters() {
		explanation.Clusters = append(explanation.Clusters, explainCluster(r, live, name))
	}
	return explanation
}

func describeClient(client model.Proxy) report.Client {
	return report.Client{
		Pod: client.Name, Namespace: client.Namespace, Cluster: client.Cluster, Locality: client.Locality.String(),
		Network: client.Network, Labels: client.Labels, Sidecar: client.IsSidecar, Gateway: client.IsGateway,
	}
}

func explainSidecar(r resolve.Resolver, live Live, explanation report.Explanation, whyUnknown func() string) report.Explanation {
	dialled := r.Dial(explanation.Target)
	if !dialled.Name.IsOutbound() {
		effect := map[bool]string{true: "refuses the connection, by outboundTrafficPolicy", false: "passes the connection on as it is, without mutual TLS"}
		explanation.Problem = whyUnknown() + "; the sidecar " + effect[r.RefusesUnknown()]
		return explanation
	}
	if dialled.Service != nil {
		explanation.Service = fmt.Sprintf("%s (%s), from %s", xds.HostPort(dialled.Name.Host, dialled.Name.Port), dialled.Protocol, dialled.Service.Origin)
	}
	hostConfig, clusters := r.Host(dialled.Name.Host), dialled.Routes.Clusters()
	if dialled.Protocol.MayBeHTTP() {
		explanation.VirtualServices = routeSetVerdicts(r, hostConfig, dialled.Name)
	}
	for rule := range dialled.Routes.Rules.All() {
		explanation.Routes = append(explanation.Routes, explainRule(rule, envoyAnswer))
	}
	if len(dialled.Streams) > 0 {
		explanation.VirtualServices = slices.Compact(append(explanation.VirtualServices, routeSetVerdicts(r, hostConfig.ForStreams(), dialled.Name)...))
	}
	for _, rule := range dialled.Streams {
		explanation.Routes = append(explanation.Routes, explainStream(rule, dialled.Protocol))
		for target := range rule.Targets.All() {
			clusters = append(clusters, target.Cluster)
		}
	}
	listed := map[xds.ClusterName]bool{}
	for _, name := range clusters {
		if !listed[name] {
			explanation.Clusters, listed[name] = append(explanation.Clusters, explainCluster(r, live, name)), true
		}
	}
	return explanation
}

var transports = map[ir.TLSMode]string{ir.Plaintext: "plaintext", ir.SimpleTLS: "TLS", ir.MutualTLS: "mutual TLS", ir.MeshTLS: "mutual TLS"}

func explainCluster(r resolve.Resolver, live Live, name xds.ClusterName) report.Cluster {
	cluster, _ := r.Resolve(xds.Cluster, name.String()).(resolve.Cluster)
	assignment, _ := r.Resolve(xds.Endpoint, name.Whole().String()).(resolve.Assignment)
	shards := live.Shards(assignment.Backends.Service)
	explained := report.Cluster{
		Name: name.String(), Balancer: cluster.Policy.Algorithm().String(), Transport: transports[gen.TLSMode(cluster, shards)],
		Endpoints: endpoints.Explain(cluster, assignment, shards), DestinationRules: backendPolicyVerdicts(r, name),
	}
	switch {
	case cluster.Closed:
		explained.Endpoints, explained.Transport = nil, "TLS, for which the client is not given the certificates"
	case cluster.Resolution == model.Passthrough:
		explained.Balancer, explained.Endpoints = "passthrough", []report.Endpoint{{Address: "the one that was dialled", Shard: "application", Weight: 1}}
	case cluster.Resolution == model.DynamicDNS:
		explained.Balancer, explained.Endpoints = "passthrough", []report.Endpoint{{Address: "that of the name asked for", Shard: "DNS", Weight: 1}}
	case cluster.Backends.TLS.PerEndpoint:
		explained.Transport = "TLS by endpoint"
	}
	if live.FailedClosed(name) {
		for i := range explained.Endpoints {
			explained.Endpoints[i].LeftOut = "the client rejected this cluster, and a rule forbids plaintext"
		}
	}
	return explained
}
