package resolve

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// OutboundListener takes the connections that a sidecar's application makes to one address, or to any that has no listener of its own.
type OutboundListener struct {
	readsNoEndpoints
	Proxying
	Name    string
	Address netip.AddrPort
	// SecondIP is that of the other family, or unset.
	SecondIP netip.Addr
	// Binds means that the listener has a socket. The others get their connections from virtualOutbound.
	Binds bool
	// Routes, unless empty, names the route table for connections that turn out to be HTTP or, with OnlyHTTP, for all.
	Routes   string
	OnlyHTTP bool
	// Streams has no two rules with the same match. What meets none goes to Default.
	Streams model.List[StreamRule]
	Default StreamAction
	// Demands holds the blocks in which an on-demand sidecar asks for each address.
	Demands model.List[netip.Prefix]
	// ServerMaySpeakFirst means that some connections are declared to be TCP, so that no sniffing may wait for ever.
	ServerMaySpeakFirst bool
}

// Clusters implements Leading.
func (l OutboundListener) Clusters() []xds.ClusterName {
	clusters := append(l.Default.clusters(), l.Telemetry.Clusters()...)
	for rule := range l.Streams.All() {
		clusters = append(clusters, rule.clusters()...)
	}
	return clusters
}

func (r Resolver) newOutboundListener(name string, address netip.AddrPort) OutboundListener {
	l := OutboundListener{Proxying: r.proxying(), Name: name, Address: address, Default: streamTo(r.unknownTraffic())}
	if first, second := r.anyAddresses(); address.Addr() == first {
		l.SecondIP = second
	}
	return l
}

func (r Resolver) virtualOutbound() OutboundListener {
	anyIP, _ := r.anyAddresses()
	l := r.newOutboundListener(xds.VirtualOutbound, netip.AddrPortFrom(anyIP, xds.OutboundPort))
	l.Binds = true
	return l
}

// usesOwnAddress reports whether a port has a listener at each of its service's addresses. As in Istio, HTTP goes
// by the Host header instead. But that may be a pod's address, and a sidecar's own ports are taken on all others.
func usesOwnAddress(service *model.DescribedService, port model.Port) bool {
	return port.Speaks() != model.UDP && (!port.Speaks().IsHTTP() || service.Headless || xds.IsSidecarPort(port.Number))
}

// usesAnyAddress reports whether a port is served by the listener for all other addresses: by name, or by a block of addresses.
func (r Resolver) usesAnyAddress(service *model.DescribedService, port model.Port) bool {
	if port.Speaks() == model.UDP || xds.IsSidecarPort(port.Number) || r.awaitsDemand(service, port.Number) {
		return false
	}
	vips := r.vipsOf(service)
	return port.Speaks().IsHTTP() || slices.ContainsFunc(vips, isBlock) ||
		len(vips) == 0 && !service.Headless && (port.Speaks() != model.TCP || takesWholePort(service))
}

func isBlock(prefix netip.Prefix) bool { return !prefix.IsSingleIP() }

// takesWholePort reports whether a service without an address gets all TCP to its port. Istio's ServiceEntries
// do. A Service that only another cluster has must not, since nobody here has asked for that.
func takesWholePort(service *model.DescribedService) bool {
	return service.Origin.Kind == "ServiceEntry"
}

// bindOf returns the address of an Egress's own listener, which is unset if it has none.
func (r Resolver) bindOf(egress ir.Egress) netip.Addr {
	anyIP, _ := r.anyAddresses()
	switch {
	case xds.IsSidecarPort(uint16(egress.Port.Get())) || egress.Uncaptured && egress.Bind.IsValid() && !r.Client.Families().Reach(egress.Bind):
		return netip.Addr{}
	case egress.Bind.IsUnspecified():
		return anyIP
	case egress.Bind.IsValid() || !egress.Uncaptured:
		return egress.Bind
	case anyIP.Is6():
		return netip.IPv6Loopback()
	default:
		return netip.AddrFrom4([...]byte{127, 0, 0, 1})
	}
}

func (r Resolver) outboundListener(address netip.AddrPort) ResourceSpec {
	ip, port := address.Addr(), address.Port()
	l := r.newOutboundListener(xds.ListenerName(address), address)
	for _, egress := range r.egress() {
		if egress.Port.Get() == uint32(port) && r.bindOf(egress) == ip {
			l.Binds = egress.Uncaptured
			return r.boundListener(l)
		}
	}
	if anyIP, _ := r.anyAddresses(); ip == anyIP {
		if l, needed := r.portListener(l); needed {
			return r.demanding(l)
		}
		return nil
	}
	if ip.IsUnspecified() || ip.IsLoopback() {
		return nil
	}
	if own := r.addressListener(l); own != nil {
		return own
	}
	return r.demandedListener(l)
}

// addressListener is that of a service's own address.
func (r Resolver) addressListener(l OutboundListener) ResourceSpec {
	ip, port := l.Address.Addr(), l.Address.Port()
	services := slices.DeleteFunc(r.servicesOn(port, r.hostsAt(ip)), func(s servicePort) bool {
		return !s.Headless && !slices.Contains(r.vipsOf(s.DescribedService), netip.PrefixFrom(ip, ip.BitLen()))
	})
	goesByHost := func(s servicePort) bool {
		return !usesOwnAddress(s.DescribedService, s.port) && !r.awaitsDemand(s.DescribedService, port)
	}
	// A later claim must not take a Service's cluster IP, though that has no listener.
	if len(services) > 0 && goesByHost(services[0]) && !takesWholePort(services[0].DescribedService) {
		return nil
	}
	services = slices.DeleteFunc(services, goesByHost)
	if len(services) == 0 {
		return nil
	}
	if r.bypassesCluster(services[0], ip) {
		l.Default = streamTo(xds.Passthrough)
		return l
	}
	return r.serviceListenerAt(l, services)
}

// bypassesCluster reports whether an address is that of a pod without a sidecar, which its headless service's cluster
// cannot tell from the others. The TLS that a rule asks for holds for all of them.
func (r Resolver) bypassesCluster(service servicePort, ip netip.Addr) bool {
	if !slices.Contains(r.listed(Key{UnmeshedKey, r.Client.Cluster(), ip.String()}), service.Host) {
		return false
	}
	to, _ := r.Destination(service.cluster())
	return !to.policy.RequiresTLS()
}

func (r Resolver) hostsAt(ip netip.Addr) hostList {
	return slices.Concat(r.listed(Key{AddressKey, r.Client.Cluster(), ip.String()}), r.listed(Key{AddressKey, "", ip.String()}))
}

// serviceListenerAt gives all that comes to a listener to the first of some services. Those that share its address are told apart by SNI.
func (r Resolver) serviceListenerAt(l OutboundListener, services []servicePort) OutboundListener {
	first := services[0]
	if first.port.Speaks().MayBeHTTP() {
		l.Routes, l.OnlyHTTP = xds.HostPort(first.Host, first.port.Number), first.port.Speaks().IsHTTP()
	}
	if l.OnlyHTTP {
		return l
	}
	var rules streamRules
	for i, service := range services {
		rest := r.addStreamRoutes(&rules, service, nil)
		if i == 0 {
			l.Default = rest
		} else if service.port.Speaks() == model.TLS {
			rules.add(nil, []string{service.Host}, rest)
		}
	}
	l.Streams, l.ServerMaySpeakFirst = model.ListOf(rules.list...), first.port.Speaks() == model.TCP
	return l
}

// boundListener is that of an Egress. No address tells its services apart.
func (r Resolver) boundListener(l OutboundListener) ResourceSpec {
	services := r.servicesOn(l.Address.Port(), r.listed(portKey(l.Address.Port())))
	if len(services) == 0 {
		return nil
	}
	l = r.serviceListenerAt(l, services)
	if l.Routes != "" {
		l.Routes = strconv.Itoa(int(l.Address.Port()))
	}
	return l
}

// portListener is the listener for all addresses that have none of their own.
func (r Resolver) portListener(l OutboundListener) (_ OutboundListener, needed bool) {
	port := l.Address.Port()
	var rules streamRules
	hasHTTP, taken := port == defaultPort && len(r.undefinedRouteHosts()) > 0, false
	for _, service := range r.servicesOn(port, r.listed(portKey(port))) {
		protocol := service.port.Speaks()
		if !r.usesAnyAddress(service.DescribedService, service.port) {
			// Its first connection is sniffed here before it is demanded.
			l.ServerMaySpeakFirst = l.ServerMaySpeakFirst || protocol == model.TCP && r.awaitsDemand(service.DescribedService, port)
			continue
		}
		hasHTTP = hasHTTP || protocol.MayBeHTTP()
		if protocol.IsHTTP() {
			continue
		}
		blocks := slices.DeleteFunc(r.vipsOf(service.DescribedService), netip.Prefix.IsSingleIP)
		switch rest := r.addStreamRoutes(&rules, service, blocks); {
		case len(blocks) > 0:
			rules.add(blocks, nil, rest)
		case protocol == model.TLS:
			rules.add(nil, []string{service.Host}, rest)
		case !taken && takesWholePort(service.DescribedService):
			l.Default, taken = rest, true
		}
		l.ServerMaySpeakFirst = l.ServerMaySpeakFirst || protocol == model.TCP
	}
	if hasHTTP {
		l.Routes = strconv.Itoa(int(port))
	}
	l.Streams = model.ListOf(rules.list...)
	return l, hasHTTP || len(rules.list) > 0 || taken
}
