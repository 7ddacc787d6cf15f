package analysis

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// GatewayRoutes lists the ways through each Gateway, as the proxies of a cluster get them.
func GatewayRoutes(snapshot resolve.Snapshot, live Live, cluster string) []report.GatewayRoute {
	lister := routeLister{live: live, routes: []report.GatewayRoute{}}
	var previous model.Proxy
	gateways := snapshot.Index.Gateways()
	slices.SortStableFunc(gateways, func(a, b *ir.Gateway) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Selector.String(), b.Selector.String()))
	})
	for _, gateway := range gateways {
		proxy := proxyOf(gateway, cluster)
		if !previous.IsGateway || proxy.Labels != previous.Labels || gateway.Namespace != "" && proxy.Namespace != previous.Namespace {
			lister.Resolver, lister.endpoints, previous = gatewayResolver(snapshot, proxy), map[xds.ClusterName]int{}, proxy
			lister.listProxy(gateway.Selector)
		}
	}
	return lister.routes
}

type routeLister struct {
	resolve.Resolver
	live      Live
	endpoints map[xds.ClusterName]int
	routes    []report.GatewayRoute
}

// listProxy lists the servers of all Gateways that have a selector at once, since they share tables.
func (l *routeLister) listProxy(selector model.Labels) {
	servers, listed := map[string]resolve.BoundServer{}, map[string]bool{}
	all := slices.DeleteFunc(l.Servers(), func(s resolve.BoundServer) bool { return s.Gateway.Selector != selector })
	for _, server := range all {
		servers[server.Name] = server
	}
	for _, first := range all {
		if listed[first.Address.String()] {
			continue
		}
		listed[first.Address.String()] = true
		for chain := range listenerOf(l.Resolver, first).Chains.All() {
			if server, own := servers[chain.Server]; own && chain.Routes == "" {
				l.add(server, cmp.Or(chain.ServerName, "*"), "", explainChain(chain), chain.Stream.Targets)
			} else if chain.Routes != "" && !listed[chain.Routes] {
				listed[chain.Routes] = true
				l.listHosts(l.GatewayHosts(chain.Routes), selector)
			}
		}
	}
}

func (l *routeLister) listHosts(hosts map[string]resolve.GatewayHost, selector model.Labels) {
	for _, domain := range slices.Sorted(maps.Keys(hosts)) {
		server := hosts[domain].Server
		if server.Server == nil || server.Gateway.Selector != selector {
			continue
		}
		branches := l.GatewayBranches(hosts[domain])
		switch {
		case server.RequiresTLS && !server.TLS.IsSet():
			l.add(server, domain, "", answered(301, "redirected to HTTPS")[0], model.List[resolve.Target]{})
			continue
		case len(branches) == 0 && len(hosts) == 1:
			l.add(server, domain, "", answered(404, "no route is attached")[0], model.List[resolve.Target]{})
		}
		for _, b := range branches {
			for _, rule := range l.GatewayRules(server, b) {
				l.add(server, domain, b.Owner.Ref.String(), explainRule(rule, envoyAnswer), rule.Targets)
			}
		}
	}
}

func (l *routeLister) add(server resolve.BoundServer, host, rule string, route report.Route, targets model.List[resolve.Target]) {
	listed := report.GatewayRoute{
		Gateway: gatewayName(server.Gateway), Listener: describeServer(server), Host: host, Rule: rule, Route: route, Endpoints: []int{},
		URL: schemeOf(server) + "://" + xds.HostPort(strings.Replace(host, "*", "any", 1), server.Port) + "/",
	}
	for target := range targets.All() {
		count, known := l.endpoints[target.Cluster]
		if !known && target.Cluster.IsOutbound() {
			count = len(slices.DeleteFunc(explainCluster(l.Resolver, l.live, target.Cluster).Endpoints, func(e report.Endpoint) bool { return e.LeftOut != "" }))
			l.endpoints[target.Cluster] = count
		}
		listed.Endpoints = append(listed.Endpoints, count)
	}
	l.routes = append(l.routes, listed)
}
