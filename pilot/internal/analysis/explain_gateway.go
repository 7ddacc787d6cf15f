package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// maxPassedOver bounds the routes that an explanation lists as tried in vain.
const maxPassedOver = 20

func gatewayName(gateway *ir.Gateway) string { return gateway.Ref.Namespace + "/" + gateway.Ref.Name }

// proxyOf describes one that a Gateway selects.
func proxyOf(gateway *ir.Gateway, cluster string) model.Proxy {
	return model.Proxy{IsGateway: true, Cluster: cluster, Namespace: cmp.Or(gateway.Namespace, gateway.Ref.Namespace), Workload: model.Workload{Labels: gateway.Selector}}
}

func gatewayResolver(snapshot resolve.Snapshot, proxy model.Proxy) resolve.Resolver {
	return resolve.Resolver{Catalog: snapshot, Client: proxy.Track(), Lowering: gen.LoweringFor(false)}
}

// visit says where a gateway sends a call to a URL. Unless the client is one, it asks each Gateway, the oldest first, until one has a route.
func visit(snapshot resolve.Snapshot, live Live, client model.Proxy, call Call) *follower {
	best := newFollower(snapshot, live, client, call)
	if client.IsGateway {
		best.explainGateway(call)
		return best
	}
	best.unresolved(blame{cause: strings.TrimSpace("there is no Gateway " + call.Gateway)})
	workloads, furthest := best.census(), -1
	for _, gateway := range snapshot.Index.Gateways() {
		if call.Gateway != "" && call.Gateway != gatewayName(gateway) {
			continue
		}
		proxy := proxyOf(gateway, client.Cluster)
		isProxy := func(r *Resident) bool { return r.Dataplane != model.NoDataplane && r.Cluster == client.Cluster }
		if pod := workloads.first(gateway.Namespace, gateway.Selector, isProxy); pod != nil && !gateway.Selector.Empty() {
			proxy.Namespace, proxy.Workload, proxy.Ports, proxy.SDS = pod.Namespace, pod.Workload, pod.Ports, true
		}
		f := newFollower(snapshot, live, proxy, call)
		f.residents = workloads
		routed := f.explainGateway(call)
		if cause := workloads.unselected(gateway.Namespace, gateway.Selector, &f.hints); cause != "" && gateway.Service == "" {
			f.out.Verdict = report.Verdict{}
			f.fail(100, blameOn(gateway.Source, "spec.selector", "no proxy serves the Gateway, since "+cause))
		}
		if routed {
			return f
		}
		if len(f.out.Path) > furthest {
			best, furthest = f, len(f.out.Path)
		}
	}
	return best
}

// explainGateway reports whether some route takes the call.
func (f *follower) explainGateway(call Call) (routed bool) {
	u, req := call.url(), call.request(false)
	server, chain, problem := chainFor(f.r, u, req.hasOwnTLS)
	if problem != "" {
		f.unresolved(blameOn(server.source(), "spec.servers", problem))
		return false
	}
	f.out.Path = []report.Step{{Of: "Gateway", Chosen: server.Gateway.Ref.String()}, {Of: "Listener", Chosen: describeServer(server.BoundServer)}}
	if chain.TLS.IsSet() && (chain.TLS.Get().Mode == ir.TerminateTLS || chain.TLS.Get().Mode == ir.TerminateMesh) {
		req.hasOwnTLS = false
	}
	req = req.normalized(f.mesh.Config.Sidecars.Paths)
	f.begin(call, req)
	follow := func() { f.followStream(resolve.RouteSet{}, chain.Stream, server.Port, req) }
	targets := chain.Stream.Targets
	if chain.Routes == "" {
		f.out.Routes = []report.Route{explainChain(chain)}
	} else {
		targets, follow, routed = f.routeRequest(f.r.GatewayHosts(chain.Routes), server.BoundServer, req)
	}
	for target := range targets.All() {
		if target.Cluster.IsOutbound() {
			f.out.Clusters, routed = append(f.out.Clusters, explainCluster(f.r, f.live, target.Cluster)), true
		}
	}
	if b := f.admit(server.BoundServer, chain, u, req); b.cause != "" {
		f.fail(100, b)
	} else if chain.TLS.Get().Mode == ir.AutoPassthrough {
		f.assume("the server name stands for a cluster of the mesh")
	} else {
		follow()
	}
	return routed
}

// admit says why a gateway lets a call reach no route.
func (f *follower) admit(server resolve.BoundServer, chain resolve.GatewayChain, u *url.URL, req request) (b blame) {
	tls := chain.TLS.Get()
	for name := range tls.Certificates.All() {
		var gets, known bool
		if f.caller.Name != "" { // Without a pod, the gateway's account is not known.
			gets, known = f.live.GetsSecret(model.Account{Cluster: f.caller.Cluster, Namespace: f.caller.Namespace, Name: f.caller.account()}, name)
		}
		if !known {
			f.assume("the gateway gets the certificate %s, which pilotd could not look up for it", name)
		} else if !gets {
			cause := fmt.Sprintf("the gateway does not get the certificate %s: the Secret is missing or invalid in namespace %s, or its account may not read it", name, f.caller.Namespace)
			return blameOn(server.Gateway.Source, "spec.servers", cause)
		}
	}
	if tls.Clients == ir.RequiredCertificate || chain.TLS.IsSet() && tls.Mode == ir.TerminateMesh {
		f.assume("the visitor shows a certificate that the gateway accepts")
	}
	arrival := common.Arrival{Request: req.Request, Destination: server.Address, Compiled: f.compiled}
	if chain.TLS.IsSet() {
		arrival.SNI = u.Hostname()
	}
	f.out.Call.Gateway, b = f.envoyCheckpoint(listenerOf(f.r, server).Guard, chain.Routes != "").decide(arrival)
	return b
}

func listenerOf(r resolve.Resolver, server resolve.BoundServer) resolve.GatewayListener {
	listener, _ := r.Resolve(xds.Listener, xds.ListenerName(server.Address)).(resolve.GatewayListener)
	return listener
}

// foundServer may be unset.
type foundServer struct{ resolve.BoundServer }

func (s foundServer) source() *ir.Source {
	if s.Gateway == nil {
		return nil
	}
	return s.Gateway.Source
}

// chainFor finds what takes the connection for a URL, or says why nothing does.
func chainFor(r resolve.Resolver, u *url.URL, hasTLS bool) (server foundServer, chain resolve.GatewayChain, problem string) {
	servers, host := r.Servers(), strings.ToLower(u.Hostname())
	if len(servers) > 0 {
		server.BoundServer = servers[0]
	}
	servers = slices.DeleteFunc(servers, func(s resolve.BoundServer) bool { return strconv.Itoa(int(s.Port)) != portOfURL(u) })
	if len(servers) == 0 {
		return server, chain, "the gateway has no listener on port " + cmp.Or(portOfURL(u), "0")
	}
	server.BoundServer = servers[0]
	listener, chains := listenerOf(r, servers[0]), map[string]resolve.GatewayChain{}
	if listener.ReadsTLS && !hasTLS || servers[0].HTTP && !listener.ReadsTLS && hasTLS {
		return server, chain, fmt.Sprintf("%s has %s, which does not speak %s", servers[0].Gateway.Source.Name(), describeServer(servers[0]), u.Scheme)
	}
	for chain := range listener.Chains.All() {
		chains[cmp.Or(chain.ServerName, "*")] = chain
	}
	name, found := resolve.DomainFor(maps.Keys(chains), host)
	if !found {
		return server, chain, fmt.Sprintf("nothing on port %s takes the server name %s, so the connection is closed", portOfURL(u), host)
	}
	i := slices.IndexFunc(servers, func(s resolve.BoundServer) bool { return s.Name == chains[name].Server })
	return foundServer{servers[max(i, 0)]}, chains[name], ""
}

func describeServer(server resolve.BoundServer) string {
	var hosts []string
	for _, host := range server.Hosts {
		hosts = append(hosts, host.Host)
	}
	return fmt.Sprintf("%s on port %d for %s", strings.ToUpper(schemeOf(server)), server.Port, cmp.Or(strings.Join(hosts, ", "), "*"))
}

func schemeOf(server resolve.BoundServer) string {
	switch {
	case server.HTTP && server.TLS.IsSet():
		return "https"
	case server.HTTP:
		return "http"
	case server.TLS.IsSet():
		return "tls"
	default:
		return "tcp"
	}
}

func explainChain(chain resolve.GatewayChain) report.Route {
	route := explainStream(resolve.StreamRule{ServerName: chain.ServerName, StreamAction: chain.Stream}, model.TCP)
	switch {
	case chain.TLS.Get().Mode == ir.AutoPassthrough:
		route.Policy = []string{"passed on to the cluster that its server name stands for"}
	case len(route.Targets) == 1 && route.Targets[0].Cluster == xds.BlackHole.String():
		route.Policy = []string{"closed, for want of a route, a backend or a certificate"}
	}
	return route
}

func answered(status int, because string) []report.Route {
	return []report.Route{{Match: "any call", Targets: []report.Target{}, Policy: []string{fmt.Sprintf(envoyAnswer, status), because}}}
}

func branchName(b resolve.Branch) string {
	return fmt.Sprintf("%s, rule %d", b.Owner.Ref, b.RouteIndex+1)
}

// routeRequest adds the host and the route that take a request, and those that were tried before. follow takes the request on from there.
func (f *follower) routeRequest(hosts map[string]resolve.GatewayHost, listener resolve.BoundServer, req request) (targets model.List[resolve.Target], follow func(), routed bool) {
	refuse := func(status int, source *ir.Source, field, because, advice string) func() {
		f.out.Routes = answered(status, because)
		return func() {
			f.fail(100, blameOn(source, field, fmt.Sprintf("the gateway answers with status %d: %s%s", status, because, advice)))
		}
	}
	host := strings.ToLower((&url.URL{Host: req.Headers[ir.AuthorityHeader]}).Hostname())
	domain, found := resolve.DomainFor(maps.Keys(hosts), host)
	server := hosts[domain].Server
	switch {
	case found && server.Server == nil:
		return targets, refuse(421, listener.Gateway.Source, "spec.servers", "the host belongs to another listener", ""), false
	case !found || len(hosts[domain].Sets) == 0 && !server.RequiresTLS && !server.Isolated:
		source, field, advice := f.unattached(host, listener.Gateway)
		return targets, refuse(404, source, field, "no route is for this host", advice), false
	}
	f.out.Path = []report.Step{{Of: "Gateway", Chosen: server.Gateway.Ref.String()}, {Of: "Listener", Chosen: describeServer(server)}, {Of: "Host", Chosen: domain}}
	if server.RequiresTLS && !server.TLS.IsSet() {
		f.out.Routes = answered(301, "redirected to HTTPS")
		return targets, func() {}, true
	}
	last := resolve.RouteSet{Source: server.Gateway.Source}
	for _, pattern := range resolve.PatternsOver(domain) {
		if pattern != domain && (!server.Isolated || hosts[pattern].Server != server) {
			continue
		}
		for _, b := range f.r.GatewayBranches(hosts[pattern]) {
			last = b.Owner
			for _, rule := range f.r.GatewayRules(server, b) {
				if rule.Match.Matches(req.Request) {
					f.out.VirtualServices, f.out.Routes = append(f.out.VirtualServices, report.Candidate{Rule: branchName(b)}), []report.Route{explainRule(rule, envoyAnswer)}
					f.out.Routes[0].Taken = true
					return rule.Targets, func() { f.followRule(b, rule, server.Port, req) }, true
				}
				if len(f.out.VirtualServices) < maxPassedOver {
					f.out.VirtualServices = append(f.out.VirtualServices, report.Candidate{Rule: branchName(b), LostBecause: "it needs that " + describeMatch(rule.Match)})
				}
			}
		}
	}
	return targets, refuse(404, last.Source, "spec.http", "no route of this host matches", ""), false
}

// unattached looks for a VirtualService that has a host, and that a Gateway does not take.
func (f *follower) unattached(host string, gateway *ir.Gateway) (source *ir.Source, field, advice string) {
	source, field = gateway.Source, "spec.servers"
	for object := range f.index.Objects() {
		set, isRoutes := object.(*ir.RouteSet)
		if !isRoutes || set.Merges {
			continue
		}
		if _, has := resolve.DomainFor(slices.Values(set.Hosts), host); !has {
			continue
		}
		if slices.Contains(set.Gateways, gateway.Name) {
			return gateway.Source, "spec.servers", ", since no server of " + gateway.Source.Name() + " has it for the namespace of " + set.Name()
		}
		source, field, advice = set.Source, "spec.gateways", ", since "+set.Name()+" does not name the Gateway "+gateway.Name
	}
	return source, field, advice
}
