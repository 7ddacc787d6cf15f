package resolve

import (
	"maps"
	"slices"
	"strconv"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// maxInheritedBytes bounds the rules that the hosts of one table take over from wider ones. The group that passes it is the last to take any.
// A scope has room for several times its share, since hosts do not spread evenly.
const maxInheritedBytes, maxInheritedByScope = 16 << 20, 2 << 20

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

type gatewayHosts map[string]GatewayHost

func (hosts gatewayHosts) add(set RouteSet, server BoundServer) {
	host, known := hosts[set.Pattern]
	if len(set.Object.HTTP) == 0 || server.Closed || known && host.Server.Server == nil {
		return
	}
	if !known || server.RequiresTLS {
		host.Server = server
	}
	host.Sets = append(slices.Clip(host.Sets), ServedRoutes{set, server})
	hosts[set.Pattern] = host
}

// gatewayTable is what all groups of a route table have in common: its servers, and the routes that are written for wildcards.
type gatewayTable struct {
	servers []BoundServer
	owners  serverOwners
	// groups is by name. That of the wildcard domains is wildcardGroup.
	groups map[string]tableGroup
}

type tableGroup struct {
	// hosts has what the servers themselves and the routes for wildcards give.
	hosts gatewayHosts
	// servers has the indexes of those that have routes for the group's own hosts.
	servers []int
}

// gatewayTable reports false if there is none.
func (r Resolver) gatewayTable(view tableView) (gatewayTable, bool) {
	all := r.Servers()
	i := slices.IndexFunc(all, func(s BoundServer) bool { return s.hasTableNamed(view.table) })
	if i < 0 {
		return gatewayTable{}, false
	}
	first := all[i]
	onPort := slices.DeleteFunc(all, func(s BoundServer) bool { return s.Address != first.Address })
	t, hosts := gatewayTable{servers: onPort, owners: hostOwners(onPort), groups: map[string]tableGroup{}}, gatewayHosts{}
	if first.TLS.IsSet() {
		t.servers = []BoundServer{first}
	}
	for i, server := range t.servers {
		for _, own := range server.Hosts {
			if _, taken := hosts[own.Host]; server.RequiresTLS || server.Isolated && !taken {
				hosts[own.Host] = GatewayHost{server, hosts[own.Host].Sets}
			}
		}
		for set := range r.attachedIn(wildcardGroup, server, t.owners) {
			hosts.add(set, server)
		}
		for _, name := range r.groupsAt(server, view) {
			t.groups[name] = tableGroup{servers: append(t.groups[name].servers, i)}
		}
	}
	if first.TLS.IsSet() && first.Isolated {
		addMisdirected(hosts, first, onPort)
	}
	for domain, host := range hosts {
		name := view.groupOf(domain)
		if !view.has(name) {
			continue
		}
		group := t.groups[name]
		if group.hosts == nil {
			group.hosts = gatewayHosts{}
		}
		group.hosts[domain], t.groups[name] = host, group
	}
	return t, true
}

// addMisdirected adds, without a server, the domains that belong on another connection. A client that
// reuses one for all names in its certificate then opens another.
func addMisdirected(hosts gatewayHosts, server BoundServer, onPort []BoundServer) {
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

func (r Resolver) hostsIn(t gatewayTable, group string) gatewayHosts {
	hosts := gatewayHosts{}
	maps.Copy(hosts, t.groups[group].hosts)
	for _, i := range t.groups[group].servers {
		for set := range r.attachedIn(group, t.servers[i], t.owners) {
			hosts.add(set, t.servers[i])
		}
	}
	return hosts
}

// GatewayHosts returns the domains of a route table. It is empty if there is no such table.
func (r Resolver) GatewayHosts(table string) map[string]GatewayHost {
	t, _ := r.gatewayTable(tableView{table: table})
	hosts := gatewayHosts{}
	for group := range t.groups {
		maps.Copy(hosts, r.hostsIn(t, group))
	}
	return hosts
}

// widerHost is a wildcard domain with its own rules.
type widerHost struct {
	server BoundServer
	rules  model.List[RouteRule]
	size   int
}

func (r Resolver) gatewayRoutes(name string) ResourceSpec {
	view, inheritable := r.viewNamed(name), maxInheritedBytes
	t, exists := r.gatewayTable(view)
	if !exists {
		return nil
	}
	if view.prefix != "" {
		inheritable = maxInheritedByScope
	}
	wider := map[string]widerHost{}
	for domain, host := range t.groups[wildcardGroup].hosts {
		w := widerHost{server: host.Server, rules: r.gatewayRules(host)}
		for rule := range w.rules.All() {
			w.size += r.Lowering.Size(rule)
		}
		wider[domain] = w
	}
	groups, inherited := make([]HostGroup, 0, len(t.groups)), 0
	for _, group := range slices.Sorted(maps.Keys(t.groups)) {
		part, spare := group, inheritable
		if inherited >= inheritable {
			part, spare = part+" alone", 0
		}
		for _, i := range t.groups[group].servers {
			part += " " + strconv.Itoa(i)
		}
		resolved := r.part(part, func(r Resolver) HostGroup {
			hosts := r.virtualHostsOf(r.hostsIn(t, group), wider, spare)
			hosts.InEveryScope = view.prefix != "" && isInEveryScope(group)
			return hosts
		})
		if !resolved.Empty() {
			groups, inherited = append(groups, resolved), inherited+resolved.inherited
		}
	}
	return OutboundRoutes{Name: name, Groups: model.ListOf(groups...), IsScope: view.prefix != ""}
}

func (r Resolver) virtualHostsOf(hosts gatewayHosts, wider map[string]widerHost, spare int) HostGroup {
	virtual, inherited := make([]VirtualHost, 0, len(hosts)), 0
	for _, domain := range slices.Sorted(maps.Keys(hosts)) {
		server, rules := hosts[domain].Server, wider[domain].rules
		if !isWildcard(domain) {
			rules = r.gatewayRules(hosts[domain])
		}
		host := VirtualHost{Domains: model.ListOf(domainOf(domain)), RouteConfig: RouteConfig{Name: xds.ClusterName{Host: domain}}}
		if server.Server != nil {
			host.Name.Port, host.RequiresTLS = server.Port, server.RequiresTLS
		}
		// Envoy tries one virtual host, where the Gateway API tries the routes of wider hosts next.
		for _, pattern := range widerPatterns(domain, server, rules) {
			more := wider[pattern]
			if more.server != server {
				continue
			}
			if inherited+more.size > spare {
				break // The requests of the rules that are left out must not go to a still wider host's.
			}
			rules, inherited = rules.Concat(more.rules), inherited+more.size
		}
		host.Rules = rules
		virtual = append(virtual, host)
	}
	group := groupOf(virtual...)
	group.inherited = inherited
	return group
}
