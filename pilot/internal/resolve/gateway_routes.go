package resolve

import (
	"cmp"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// maxInheritedRules bounds those that the hosts of one table take over from wider ones.
const maxInheritedRules = 50_000

// GatewayHost is all that a gateway has for one domain.
type GatewayHost struct {
	Server BoundServer
	Sets   []ServedRoutes
}

// ServedRoutes is a RouteSet with the server that it came by.
type ServedRoutes struct {
	RouteSet
	server BoundServer
}

// GatewayHosts returns the domains of a route table. It is empty if there is no such table.
func (r Resolver) GatewayHosts(table string) map[string]GatewayHost {
	all := r.Servers()
	i := slices.IndexFunc(all, func(s BoundServer) bool { return s.HTTP && !s.Closed && s.RoutesName() == table })
	if i < 0 {
		return nil
	}
	first := all[i]
	onPort := slices.DeleteFunc(all, func(s BoundServer) bool { return s.Address != first.Address })
	hosts, owners := map[string]GatewayHost{}, hostOwners(onPort)
	for _, server := range onPort {
		if first.TLS.IsSet() && server.Server != first.Server {
			continue
		}
		for _, own := range server.Hosts {
			if _, taken := hosts[own.Host]; server.RequiresTLS || server.Isolated && !taken {
				hosts[own.Host] = GatewayHost{server, hosts[own.Host].Sets}
			}
		}
		for set := range r.attachedTo(server, owners) {
			if len(set.Object.HTTP) == 0 || server.Closed {
				continue
			}
			host := hosts[set.Pattern]
			if host.Server.Server == nil || server.RequiresTLS {
				host.Server = server
			}
			host.Sets = append(host.Sets, ServedRoutes{set, server})
			hosts[set.Pattern] = host
		}
	}
	if first.TLS.IsSet() && first.Isolated {
		addMisdirected(hosts, first, onPort)
	}
	return hosts
}

// addMisdirected adds, without a server, the domains that belong on another connection. A client that
// reuses one for all names in its certificate then opens another.
func addMisdirected(hosts map[string]GatewayHost, server BoundServer, onPort []BoundServer) {
	own := server.Hosts[0].Host
	for _, other := range onPort {
		for _, host := range other.Hosts {
			switch {
			case host.Host == own:
			case matchHost(own, host.Host):
				hosts[host.Host] = GatewayHost{}
			default:
				hosts["*"] = GatewayHost{}
			}
		}
	}
}

var misdirected = model.ListOf(RouteRule{
	Name: "misdirected", HTTPAction: ir.HTTPAction{DirectResponse: ir.Some(ir.DirectResponse{Status: http.StatusMisdirectedRequest})},
})

func (r Resolver) gatewayRoutes(table string) ResourceSpec {
	if !slices.ContainsFunc(r.Servers(), func(s BoundServer) bool { return s.HTTP && !s.Closed && s.RoutesName() == table }) {
		return nil
	}
	hosts := r.GatewayHosts(table)
	own := make(map[string]model.List[RouteRule], len(hosts))
	for domain, host := range hosts {
		own[domain] = r.gatewayRules(host)
	}
	virtual, spare := make([]VirtualHost, 0, len(hosts)), maxInheritedRules
	for _, domain := range slices.Sorted(maps.Keys(hosts)) {
		server, rules := hosts[domain].Server, own[domain]
		host := VirtualHost{Domains: model.ListOf(domainOf(domain)), RouteConfig: RouteConfig{Name: xds.ClusterName{Host: domain}}}
		if server.Server != nil {
			host.Name.Port, host.RequiresTLS = server.Port, server.RequiresTLS
		}
		// Envoy tries one virtual host, where the Gateway API tries the routes of wider hosts next.
		for _, wider := range widerPatterns(domain, server, rules) {
			if more := own[wider]; hosts[wider].Server == server && more.Len() <= spare {
				rules, spare = rules.Concat(more), spare-more.Len()
			}
		}
		host.Rules = rules
		virtual = append(virtual, host)
	}
	return OutboundRoutes{Name: table, Hosts: model.ListOf(virtual...)}
}

func widerPatterns(domain string, server BoundServer, rules model.List[RouteRule]) []string {
	if server.Server == nil || !server.Isolated {
		return nil
	}
	for rule := range rules.All() {
		if rule.Match == (ir.RequestMatch{}) {
			return nil
		}
	}
	return PatternsOver(domain)[1:]
}

// GatewayBranches returns a host's branches in the order in which they are tried.
func (r Resolver) GatewayBranches(host GatewayHost) (branches []Branch) {
	sets := slices.Clone(host.Sets)
	slices.SortStableFunc(sets, func(a, b ServedRoutes) int { return byAgeAndNamespace(a.RouteSet, b.RouteSet) })
	merges := false
	for i, set := range sets {
		if i > 0 && set.Object == sets[i-1].Object && set.server.Gateway == sets[i-1].server.Gateway {
			continue
		}
		merges = merges || set.Object.Merges
		for b := range r.withDelegates(set.RouteSet).branchesAt(set.RouteSet, set.server.Gateway.Name) {
			if len(branches) < ir.MaxRoutes && b.Selects(r.Client, set.server.Port) {
				branches = append(branches, b)
			}
		}
	}
	if merges {
		slices.SortStableFunc(branches, bySpecificity)
	} else if len(sets) > 1 { // One VirtualService's last resort must not hide the next one's routes.
		takesAll := func(b Branch) bool { match, _ := b.Request(); return match == ir.RequestMatch{} }
		slices.SortStableFunc(branches, func(a, b Branch) int { return model.TrueFirst(!takesAll(a), !takesAll(b)) })
	}
	return branches
}

func (r Resolver) withDelegates(root RouteSet) HostConfig {
	config := HostConfig{Mesh: r.Catalog.Mesh()}
	for name := range delegateNames(root) {
		if delegate := r.Catalog.Lookup(Key{Kind: DelegateKey, Name: name.String()}).(namedDelegate); delegate.Source != nil {
			if config.delegates == nil {
				config.delegates = map[ir.ObjectName]RouteSet{}
			}
			config.delegates[name] = delegate.RouteSet
		}
	}
	return config
}

func (r Resolver) gatewayRules(host GatewayHost) model.List[RouteRule] {
	if host.Server.Server == nil {
		return misdirected
	}
	return model.ListOf(r.GatewayRules(host.Server, r.GatewayBranches(host)...)...)
}

// GatewayRules returns what a server makes of some branches.
func (r Resolver) GatewayRules(server BoundServer, branches ...Branch) []RouteRule {
	scheme := "http"
	if server.TLS.IsSet() {
		scheme = "https"
	}
	lower := func(rule RouteRule) RouteRule {
		if redirect := rule.Redirect.Get(); redirect.PortFromRequest {
			redirect.Scheme = cmp.Or(redirect.Scheme, scheme) // It tells which port goes without saying.
			rule.Redirect = ir.Some(redirect)
		}
		return r.lowerRule(rule)
	}
	return r.rulesOf(HostConfig{Mesh: r.Catalog.Mesh()}, slices.Values(branches), xds.ClusterName{Port: server.Port}, lower)
}

// DomainFor returns the one of some domains or server names that Envoy chooses for a host.
func DomainFor(domains iter.Seq[string], host string) (best string, found bool) {
	for domain := range domains {
		if domain == host {
			return domain, true
		}
		if matchHost(domain, host) && len(domain) > len(best) {
			best, found = domain, true
		}
	}
	return best, found
}
