package analysis

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

// Explain says what a client gets for a call's target, and what becomes of the call. It runs the very code that resolves and builds the resources.
// A URL is asked of the gateways, unless the client is a sidecar or names a pod.
func Explain(snapshot resolve.Snapshot, live Live, client model.Proxy, call Call) report.Explanation {
	var f *follower
	switch u := call.url(); {
	case u != nil && (client.IsGateway || !client.IsSidecar && client.Name == ""):
		f = visit(snapshot, live, client, call)
	case client.IsGateway:
		f = newFollower(snapshot, live, client, call)
		f.unresolved(blame{cause: "a gateway is asked about a URL, such as https://shop.example.com/cart"})
	case client.IsSidecar:
		f = newFollower(snapshot, live, client, call)
		f.explainSidecar(call)
	default:
		client.Proxyless = true
		f = newFollower(snapshot, live, client, call)
		f.explainGRPC(call)
	}
	for _, source := range live.Unread() {
		f.out.Verdict.AssumeOfSource(source)
	}
	if snapshot.Index.HasUnread() {
		f.assume("the config that pilotd has never been able to read does not concern the call; pilotd status lists it")
	}
	f.out.Verdict.Conclude()
	return *f.out
}

func newFollower(snapshot resolve.Snapshot, live Live, client model.Proxy, call Call) *follower {
	client.SDS = client.SDS || client.IsSidecar
	f := &follower{
		auditor: newLiveAuditor(snapshot, live), client: client, caller: live.Resident(client.Cluster, client.Namespace, &client.Workload),
		r:   resolve.Resolver{Catalog: snapshot, Client: client.Track(), Lowering: gen.LoweringFor(client.Proxyless)},
		out: &report.Explanation{Target: call.Target, Client: describeClient(client)}, compiled: ir.Regexps{},
	}
	if client.IsManaged() {
		f.caller.Dataplane = model.Sidecar
	}
	return f
}

func (f *follower) unresolved(b blame) {
	f.out.Problem = b.cause
	f.fail(100, b)
}

// begin notes what is followed, and what the question has left open.
func (f *follower) begin(call Call, req request) {
	f.out.Call.Request = req.String()
	if f.caller.Dataplane == model.NoDataplane {
		f.assume("the caller is a gRPC client with an xDS bootstrap: its pod has no sidecar, and any other client ignores the mesh's routes")
	} else {
		f.out.Call.Identity = f.identityOf(f.caller)
	}
	if call.Path == "" && call.url() == nil && !req.isOpaque() {
		f.assume("the path is /, since none was given")
	}
}

// whyUnknown blames the client's Sidecar, if the target is known to a client without one.
func (f *follower) whyUnknown(target string) blame {
	cause := f.r.WhyUnknown(target, slices.Collect(f.services.Matching("*")))
	if scope := f.r.ScopeSource(); scope != nil && strings.HasPrefix(cause, resolve.NotImported) {
		return blameOn(scope, "spec.egress", cause)
	}
	return blame{cause: cause}
}

func (f *follower) explainGRPC(call Call) {
	if u := call.url(); u != nil {
		call.Target, call.Path = net.JoinHostPort(u.Hostname(), portOfURL(u)), cmp.Or(call.Path, u.EscapedPath())
	}
	listener, ok := f.r.Resolve(xds.Listener, call.Target).(resolve.Listener)
	if !ok {
		f.unresolved(f.whyUnknown(call.Target))
		return
	}
	if service := f.r.ServiceOf(listener.Route); service != nil {
		f.out.Service = xds.HostPort(listener.Route.Host, listener.Route.Port) + ", from " + service.Origin.String()
	}
	f.out.VirtualServices = routeSetCandidates(f.r, f.r.Host(listener.Route.Host), listener.Route)
	routes, _ := f.r.Resolve(xds.Route, listener.Route.String()).(resolve.RouteConfig)
	for rule := range routes.Rules.All() {
		f.out.Routes = append(f.out.Routes, explainRule(rule, grpcAnswer))
	}
	f.listClusters(routes.Clusters())

	if f.caller.Dataplane != model.NoDataplane {
		call.Method = "" // gRPC has only one.
	}
	req := call.request(true)
	f.begin(call, req)
	f.followRoutes(listener.Route, routes, req)
}

func (f *follower) listClusters(names []xds.ClusterName) {
	listed := map[xds.ClusterName]bool{}
	for _, name := range names {
		if !listed[name] {
			f.out.Clusters, listed[name] = append(f.out.Clusters, explainCluster(f.r, f.live, name)), true
		}
	}
}

func describeClient(client model.Proxy) report.Client {
	return report.Client{
		Pod: client.Name, Namespace: client.Namespace, Cluster: client.Cluster, Locality: client.Locality.String(),
		Network: client.Network, Labels: client.Labels, Sidecar: client.IsSidecar, Gateway: client.IsGateway,
	}
}

func (f *follower) explainSidecar(call Call) {
	target := call.Target
	if u := call.url(); u != nil {
		target = net.JoinHostPort(u.Hostname(), portOfURL(u))
	}
	dialled := f.r.Dial(target)
	if !dialled.Name.IsOutbound() {
		f.explainUnknown(f.whyUnknown(target))
		return
	}
	if dialled.Service != nil {
		f.out.Service = fmt.Sprintf("%s (%s), from %s", xds.HostPort(dialled.Name.Host, dialled.Name.Port), dialled.Protocol, dialled.Service.Origin)
	}
	hostConfig, clusters := f.r.Host(dialled.Name.Host), dialled.Routes.Clusters()
	if dialled.Protocol.MayBeHTTP() {
		f.out.VirtualServices = routeSetCandidates(f.r, hostConfig, dialled.Name)
	}
	for rule := range dialled.Routes.Rules.All() {
		f.out.Routes = append(f.out.Routes, explainRule(rule, envoyAnswer))
	}
	if len(dialled.Streams) > 0 {
		f.out.VirtualServices = slices.Compact(append(f.out.VirtualServices, routeSetCandidates(f.r, hostConfig.ForStreams(), dialled.Name)...))
	}
	for _, rule := range dialled.Streams {
		f.out.Routes = append(f.out.Routes, explainStream(rule, dialled.Protocol))
		for target := range rule.Targets.All() {
			clusters = append(clusters, target.Cluster)
		}
	}
	f.listClusters(clusters)
	f.followDialled(dialled, target, call)
}

// explainUnknown is for a target that no service stands for.
func (f *follower) explainUnknown(b blame) {
	if !f.r.RefusesUnknown() {
		f.out.Problem = b.cause + "; the sidecar passes the connection on as it is, without mutual TLS"
		f.fail(0, b)
		f.assume(leavesMesh)
		return
	}
	b.cause += "; the sidecar refuses the connection, by outboundTrafficPolicy"
	if b.object == (model.ObjectRef{}) {
		b = blameOn(cmp.Or(f.r.RefusalSource(), f.mesh.Config.Source), "outboundTrafficPolicy", b.cause)
	}
	f.unresolved(b)
}

func (f *follower) followDialled(dialled resolve.Dialled, target string, call Call) {
	var port model.Port
	if dialled.Service != nil {
		port, _ = dialled.Service.Port(dialled.Name.Port)
	}
	req := call.request(port.Protocol == "GRPC")
	if call.url() == nil && call.Path == "" && call.Method == "" && len(call.Headers) == 0 { // It is then whatever the port is declared to carry.
		req.hasOwnTLS, req.isRaw = dialled.Protocol == model.TLS, !dialled.Protocol.MayBeHTTP()
	}
	f.begin(call, req)
	hostConfig := f.r.Host(dialled.Name.Host)
	switch {
	case dialled.Protocol.MayBeHTTP() && !req.isOpaque():
		f.followRoutes(dialled.Name, dialled.Routes, req.normalized(f.mesh.Config.Sidecars.Paths))
		return
	case dialled.Service == nil:
		f.fail(100, blame{cause: "the host has only HTTP routes"})
		return
	case dialled.Protocol.IsHTTP():
		f.fail(100, notHTTP(dialled.Service, port.Number, req))
		return
	}
	if set, routed := f.r.RouteSetOn(hostConfig, port.Number); routed && !req.isOpaque() {
		cause := fmt.Sprintf("port %d is declared as %s, so the HTTP routes of %s do not apply", port.Number, dialled.Protocol, set.Name())
		f.fail(0, blame{cause, dialled.Service.Origin, "spec.ports"})
	}
	host, _, _ := xds.SplitTarget(target)
	taken := slices.IndexFunc(dialled.Streams, func(rule resolve.StreamRule) bool {
		_, named := resolve.DomainFor(slices.Values([]string{rule.ServerName}), host)
		return (rule.ServerName == "" || named && req.hasOwnTLS) && (!rule.Destination.IsValid() || reaches(rule.Destination, host, dialled.Service))
	})
	f.out.Routes[dialled.Routes.Rules.Len()+taken].Taken = true
	set, _ := f.r.RouteSetOn(hostConfig.ForStreams(), port.Number)
	f.followStream(set, dialled.Streams[taken].StreamAction, port.Number, req)
}

// reaches reports whether a dialled host has an address in a block.
func reaches(block netip.Prefix, host string, service *model.DescribedService) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return block.Contains(ip)
	}
	return slices.ContainsFunc(service.VIPs, func(vip model.VIP) bool { return block.Overlaps(vip.Prefix) })
}

var transports = map[ir.TLSMode]string{ir.Plaintext: "plaintext", ir.SimpleTLS: "TLS", ir.MutualTLS: "mutual TLS", ir.MeshTLS: "mutual TLS"}

func explainCluster(r resolve.Resolver, live Live, name xds.ClusterName) report.Cluster {
	cluster, _ := r.Resolve(xds.Cluster, name.String()).(resolve.Cluster)
	assignment, _ := r.Resolve(xds.Endpoint, name.Whole().String()).(resolve.Assignment)
	shards := live.Shards(assignment.Backends.Service)
	explained := report.Cluster{
		Name: name.String(), Balancer: cluster.Policy.Algorithm().String(), Transport: transports[gen.TLSMode(cluster, shards)],
		Endpoints: endpoints.Explain(cluster, assignment, shards), DestinationRules: backendPolicyCandidates(r, name),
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
