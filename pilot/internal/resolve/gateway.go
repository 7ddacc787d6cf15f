package resolve

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// GatewayListener takes the connections to one port of a gateway.
type GatewayListener struct {
	readsNoEndpoints
	Proxying
	Name     string
	Address  netip.AddrPort
	SecondIP netip.Addr
	// ReadsTLS means that the chains are told apart by server name. Otherwise there is one.
	ReadsTLS bool
	// Chains has each server name once.
	Chains       model.List[GatewayChain]
	TrustDomains model.List[string]
	Guard        Guard
}

// GatewayChain takes the connections for one server name, which may start with "*.", or without one all others.
type GatewayChain struct {
	ServerName string
	TLS        ir.Optional[ir.ServerTLS]
	// Routes, unless empty, names the route table. Otherwise Stream takes the connection.
	Routes string
	// Scoped means that the table comes in scopes.
	Scoped bool
	Stream StreamAction
	// Server is the name of the one that the chain is for.
	Server string
}

// Clusters implements Leading.
func (l GatewayListener) Clusters() []xds.ClusterName {
	clusters := slices.Concat(l.Guard.Clusters(), l.Telemetry.Clusters())
	for chain := range l.Chains.All() {
		clusters = append(clusters, chain.Stream.clusters()...)
	}
	return clusters
}

// BoundServer is a server at the address where the client takes its connections.
type BoundServer struct {
	*ir.Server
	Gateway *ir.Gateway
	Address netip.AddrPort
}

// portKind is what the servers of a port must agree on.
type portKind struct{ tls, plainHTTP bool }

func (s BoundServer) kind() portKind { return portKind{s.TLS.IsSet(), s.HTTP && !s.TLS.IsSet()} }

// SharesPortWith reports whether two servers can be told apart, or merged, on one port.
func (s BoundServer) SharesPortWith(other BoundServer) bool {
	return s.kind() == other.kind() && (s.kind() != portKind{} || s.Server == other.Server)
}

func (s BoundServer) hasTable() bool { return s.HTTP && !s.Closed }

func (s BoundServer) hasTableNamed(name string) bool { return s.hasTable() && s.RoutesName() == name }

// RoutesName is Istio's: all plaintext servers of a port share a table, and each that ends TLS has its own.
func (s BoundServer) RoutesName() string {
	port := strconv.Itoa(int(s.Address.Port()))
	switch {
	case s.TLS.IsSet():
		return "https." + port + "." + s.Name
	case s.Bind.IsValid():
		return "http." + port + "." + s.Bind.String()
	default:
		return "http." + port
	}
}

func (r Resolver) gatewaysUnder(key Key) []*ir.Gateway {
	return slices.DeleteFunc(slices.Clone(r.Catalog.Lookup(key).(gatewayList)), func(g *ir.Gateway) bool {
		if g.Namespace != "" && !r.Client.In(g.Namespace) {
			return true
		}
		isItsService := func(in ingress) bool { return in.service.Host == g.Service }
		return !r.Client.Matches(g.Selector) && (g.Service == "" || !slices.ContainsFunc(r.selectingServices(), isItsService))
	})
}

// Gateways returns those that select the client, the oldest first.
func (r Resolver) Gateways() []*ir.Gateway {
	if !r.Client.IsGateway() {
		return nil
	}
	gateways := append(r.gatewaysUnder(gatewaysIn(r.Client.Namespace())), r.gatewaysUnder(gatewaysIn(""))...)
	// The proxies that are made for a Gateway take another namespace's routes only as that allows.
	if slices.ContainsFunc(gateways, func(g *ir.Gateway) bool { return g.OwnPorts }) {
		gateways = slices.DeleteFunc(gateways, func(g *ir.Gateway) bool { return !r.Client.In(g.Ref.Namespace) })
	}
	slices.SortStableFunc(gateways, ByAge)
	return gateways
}

// Servers returns the client's, in order of precedence. Of those that cannot share a port, only the first count.
func (r Resolver) Servers() (servers []BoundServer) {
	anyIP, _ := r.anyAddresses()
	first := map[uint16]BoundServer{}
	for _, gateway := range r.Gateways() {
		targets := r.targetPorts(gateway)
		for i := range gateway.Servers {
			server := &gateway.Servers[i]
			port := cmp.Or(targets[server.Port], server.Port)
			bound := BoundServer{server, gateway, netip.AddrPortFrom(cmp.Or(server.Bind, anyIP), port)}
			if xds.IsSidecarPort(port) {
				continue
			}
			first[port] = cmp.Or(first[port], bound)
			if bound.SharesPortWith(first[port]) && bound.Address == first[port].Address {
				servers = append(servers, bound)
			}
		}
	}
	return servers
}

// targetPorts maps the ports of the services before a gateway to those of the client.
func (r Resolver) targetPorts(gateway *ir.Gateway) map[uint16]uint16 {
	if gateway.OwnPorts {
		return nil
	}
	targets := map[uint16]uint16{}
	for _, in := range r.selectingServices() {
		if number := in.service.port.Number; in.service.port.Speaks() != model.UDP && (gateway.Service == "" || gateway.Service == in.service.Host) {
			targets[number] = cmp.Or(targets[number], in.Port.Number)
		}
	}
	return targets
}

func (r Resolver) gatewayListenerNames() (names []string) {
	if r.Client.ScopedRoutes() {
		names = append(names, xds.ScopeKeeper)
	}
	for _, server := range r.Servers() {
		names = append(names, xds.ListenerName(server.Address))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r Resolver) serversAt(address netip.AddrPort) []BoundServer {
	return slices.DeleteFunc(r.Servers(), func(s BoundServer) bool { return s.Address != address })
}

func (r Resolver) gatewayResource(typ xds.Type, name string) ResourceSpec {
	if typ == xds.Route {
		return r.gatewayRoutes(name)
	}
	if name == xds.ScopeKeeper && r.Client.ScopedRoutes() {
		return ScopeKeeper{}
	}
	address, _ := xds.ParseListenerName(name)
	servers := r.serversAt(address)
	if len(servers) == 0 {
		return nil
	}
	l := GatewayListener{
		Proxying: r.proxying(), Name: name, Address: address, ReadsTLS: servers[0].TLS.IsSet(),
		TrustDomains: r.Catalog.Mesh().Config.TrustDomains, Guard: r.guard(), Chains: model.ListOf(r.gatewayChains(servers)...),
	}
	if first, second := r.anyAddresses(); address.Addr() == first {
		l.SecondIP = second
	}
	return l
}

func (r Resolver) gatewayChains(servers []BoundServer) (chains []GatewayChain) {
	taken, owners, scoped := map[string]bool{}, hostOwners(servers), r.scopedTables()
	var server BoundServer
	add := func(host string, chain GatewayChain) {
		chain.Server = server.Name
		if host != "*" {
			chain.ServerName = strings.ToLower(host)
		}
		if (host == "*" || IsServerName(host)) && !taken[chain.ServerName] && len(chains) < maxStreamRules {
			chains, taken[chain.ServerName] = append(chains, chain), true
		}
	}
	closed := GatewayChain{Stream: streamTo(xds.BlackHole)}
	for _, server = range servers {
		chain := GatewayChain{TLS: server.TLS}
		switch {
		case server.Closed && !server.TLS.IsSet(): // The port's other servers need its one chain.
			continue
		case server.Closed:
			chain = closed
		case server.HTTP:
			chain.Routes, chain.Scoped = server.RoutesName(), slices.Contains(scoped, server.RoutesName())
		case isAutoPassthrough(*server.Server):
			add("*", chain)
			continue
		default:
			for host, action := range r.gatewayStreams(server, owners) {
				add(host, GatewayChain{TLS: server.TLS, Stream: action})
			}
			chain = closed
		}
		if !server.TLS.IsSet() {
			add("*", chain)
		} else if server.HTTP || server.Isolated || server.Closed { // Its hosts must not fall to a wider server.
			for _, host := range server.Hosts {
				add(host.Host, chain)
			}
		}
	}
	if len(chains) == 0 { // Envoy rejects a listener without any.
		add("*", closed)
	}
	return chains
}
