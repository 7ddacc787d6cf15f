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
)

// maxPassedOver bounds the routes that an explanation lists as tried in vain.
const maxPassedOver = 20

// Visit is a request, or a connection, that comes to a gateway.
type Visit struct {
	URL    *url.URL
	Method string
	// Headers has names in lower case.
	Headers map[string]string
	// Gateway, unless empty, is the NAMESPACE/NAME of the only one to ask.
	Gateway string
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "tls": "443", "tcp": ""}

// IsVisit reports whether a URL has a scheme that gateways serve.
func IsVisit(u *url.URL) bool {
	_, known := defaultPorts[u.Scheme]
	return known && u.Host != ""
}

func (v Visit) host() string { return strings.ToLower(v.URL.Hostname()) }
func (v Visit) port() string { return cmp.Or(v.URL.Port(), defaultPorts[v.URL.Scheme]) }
func (v Visit) hasTLS() bool { return v.URL.Scheme == "https" || v.URL.Scheme == "tls" }

func (v Visit) request() ir.Request {
	request := ir.Request{
		Path: cmp.Or(v.URL.EscapedPath(), "/"), Query: map[string]string{},
		Headers: map[string]string{":method": cmp.Or(v.Method, "GET"), ":scheme": v.URL.Scheme, ir.AuthorityHeader: v.URL.Host},
	}
	maps.Copy(request.Headers, v.Headers)
	for name, values := range v.URL.Query() {
		request.Query[name] = values[0]
	}
	return request
}

func gatewayName(gateway *ir.Gateway) string { return gateway.Ref.Namespace + "/" + gateway.Ref.Name }

// proxyOf describes one that a Gateway selects.
func proxyOf(gateway *ir.Gateway, cluster string) model.Proxy {
	return model.Proxy{IsGateway: true, Cluster: cluster, Namespace: cmp.Or(gateway.Namespace, gateway.Ref.Namespace), Workload: model.Workload{Labels: gateway.Selector}}
}

func gatewayResolver(snapshot resolve.Snapshot, proxy model.Proxy) resolve.Resolver {
	return resolve.Resolver{Catalog: snapshot, Client: proxy.Track(), Lowering: gen.LoweringFor(false)}
}

// ExplainVisit says where a gateway sends a visit. Unless the client is one, it asks each Gateway, the oldest first, until one has a route.
func ExplainVisit(snapshot resolve.Snapshot, live Live, client model.Proxy, visit Visit) report.Explanation {
	if client.IsGateway {
		explanation, _ := explainAt(gatewayResolver(snapshot, client), live, client, visit)
		return explanation
	}
	best, furthest := report.Explanation{Target: visit.URL.String(), Problem: strings.TrimSpace("there is no Gateway " + visit.Gateway)}, -1
	for _, gateway := range snapshot.Index.Gateways() {
		if visit.Gateway != "" && visit.Gateway != gatewayName(gateway) {
			continue
		}
		proxy := proxyOf(gateway, client.Cluster)
		explanation, routed := explainAt(gatewayResolver(snapshot, proxy), live, proxy, visit)
		if routed {
			return explanation
		}
		if len(explanation.Path) > furthest {
			best, furthest = explanation, len(explanation.Path)
		}
	}
	return best
}

func explainAt(r resolve.Resolver, live Live, proxy model.Proxy, visit Visit) (e report.Explanation, routed bool) {
	e = report.Explanation{Target: visit.URL.String(), Client: describeClient(proxy)}
	server, chain, problem := chainFor(r, visit)
	if e.Problem = problem; problem != "" {
		return e, false
	}
	e.Path = []report.Step{{Of: "Gateway", Chosen: server.Gateway.Ref.String()}, {Of: "Listener", Chosen: describeServer(server)}}
	targets := chain.Stream.Targets
	if chain.Routes == "" {
		e.Routes = []report.Route{explainChain(chain)}
	} else {
		targets, routed = routeRequest(r, &e, r.GatewayHosts(chain.Routes), visit)
	}
	for target := range targets.All() {
		if target.Cluster.IsOutbound() {
			e.Clusters, routed = append(e.Clusters, explainCluster(r, live, target.Cluster)), true
		}
	}
	return e, routed
}

func listenerOf(r resolve.Resolver, server resolve.BoundServer) resolve.GatewayListener {
	listener, _ := r.Resolve(xds.Listener, xds.ListenerName(server.Address)).(resolve.GatewayListener)
	return listener
}

// chainFor finds what takes a visit's connection, or says why nothing does.
func chainFor(r resolve.Resolver, visit Visit) (server resolve.BoundServer, chain resolve.GatewayChain, problem string) {
	servers := slices.DeleteFunc(r.Servers(), func(s resolve.BoundServer) bool { return strconv.Itoa(int(s.Port)) != visit.port() })
	if len(servers) == 0 {
		return server, chain, "the gateway has no listener on port " + cmp.Or(visit.port(), "0")
	}
	listener, chains := listenerOf(r, servers[0]), map[string]resolve.GatewayChain{}
	if listener.ReadsTLS && !visit.hasTLS() || servers[0].HTTP && !listener.ReadsTLS && visit.hasTLS() {
		return server, chain, fmt.Sprintf("%s has %s, which does not speak %s", servers[0].Gateway.Source.Name(), describeServer(servers[0]), visit.URL.Scheme)
	}
	for chain := range listener.Chains.All() {
		chains[cmp.Or(chain.ServerName, "*")] = chain
	}
	name, found := resolve.DomainFor(maps.Keys(chains), visit.host())
	if !found {
		return server, chain, fmt.Sprintf("nothing on port %s takes the server name %s, so the connection is closed", visit.port(), visit.host())
	}
	i := slices.IndexFunc(servers, func(s resolve.BoundServer) bool { return s.Name == chains[name].Server })
	return servers[max(i, 0)], chains[name], ""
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

// routeRequest adds the host and the route that take a request, and those that were tried before.
func routeRequest(r resolve.Resolver, e *report.Explanation, hosts map[string]resolve.GatewayHost, visit Visit) (targets model.List[resolve.Target], routed bool) {
	domain, found := resolve.DomainFor(maps.Keys(hosts), visit.host())
	server, request := hosts[domain].Server, visit.request()
	switch {
	case !found:
		e.Routes = answered(404, "no route is for this host")
		return targets, false
	case server.Server == nil:
		e.Routes = answered(421, "the host belongs to another listener")
		return targets, false
	}
	e.Path = []report.Step{{Of: "Gateway", Chosen: server.Gateway.Ref.String()}, {Of: "Listener", Chosen: describeServer(server)}, {Of: "Host", Chosen: domain}}
	if server.RequiresTLS && !visit.hasTLS() {
		e.Routes = answered(301, "redirected to HTTPS")
		return targets, true
	}
	for _, pattern := range resolve.PatternsOver(domain) {
		if pattern != domain && (!server.Isolated || hosts[pattern].Server != server) {
			continue
		}
		for _, b := range r.GatewayBranches(hosts[pattern]) {
			for _, rule := range r.GatewayRules(server, b) {
				if rule.Match.Matches(request) {
					e.VirtualServices, e.Routes = append(e.VirtualServices, report.Verdict{Rule: branchName(b)}), []report.Route{explainRule(rule, envoyAnswer)}
					return rule.Targets, true
				}
				if len(e.VirtualServices) < maxPassedOver {
					e.VirtualServices = append(e.VirtualServices, report.Verdict{Rule: branchName(b), LostBecause: "it needs that " + describeMatch(rule.Match)})
				}
			}
		}
	}
	e.Routes = answered(404, "no route of this host matches")
	return targets, false
}
