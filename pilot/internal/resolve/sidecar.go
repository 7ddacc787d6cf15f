package resolve

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Proxying is what all of a sidecar's listeners have in common.
type Proxying struct {
	Settings  ir.SidecarSettings
	Telemetry Telemetry
}

func (r Resolver) proxying() Proxying {
	return Proxying{r.Catalog.Mesh().Config.Sidecars, r.telemetry()}
}

// Leading is a spec that sends traffic to clusters, which the client must have first.
type Leading interface {
	ResourceSpec
	Clusters() []xds.ClusterName
}

// readsNoEndpoints implements ResourceSpec for those that embed it.
type readsNoEndpoints struct{}

func (readsNoEndpoints) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

func (r Resolver) sidecarResource(typ xds.Type, name string) ResourceSpec {
	if typ == xds.Route {
		if strings.HasPrefix(name, inboundPrefix) {
			return r.inboundRoutes(name)
		}
		return r.outboundRoutes(name)
	}
	switch address, ok := xds.ParseListenerName(name); {
	case name == xds.VirtualInbound:
		return r.inboundListener()
	case name == xds.VirtualOutbound:
		return r.demanding(r.virtualOutbound())
	case name == xds.Replay && r.Client.OnDemand():
		return ReplayListener{}
	case ok:
		return r.outboundListener(address)
	default:
		return nil
	}
}

// anyAddresses returns the addresses that stand for all in the client's families. The second may be unset.
func (r Resolver) anyAddresses() (first, second netip.Addr) {
	switch families := r.Client.Families(); {
	case families.IPv6 && families.IPv4:
		return netip.IPv4Unspecified(), netip.IPv6Unspecified()
	case families.IPv6:
		return netip.IPv6Unspecified(), second
	default:
		return netip.IPv4Unspecified(), second
	}
}

// unknownTraffic returns the cluster for destinations that no service stands for.
func (r Resolver) unknownTraffic() xds.ClusterName {
	if r.scope().RefuseUnknown.Or(r.Catalog.Mesh().Config.Sidecars.RefuseUnknown) {
		return xds.BlackHole
	}
	return xds.Passthrough
}

// listenerNames returns those that a host may give a sidecar.
func (r Resolver) listenerNames(host string) (names []string) {
	anyIP, _ := r.anyAddresses()
	add := func(ip netip.Addr, port uint16) {
		names = append(names, xds.ListenerName(netip.AddrPortFrom(ip, port)))
	}
	if host == NoHost {
		add(anyIP, defaultPort)
		for _, egress := range r.egress() {
			if ip := r.bindOf(egress); ip.IsValid() {
				add(ip, uint16(egress.Port.Get()))
			}
		}
		if r.Client.OnDemand() {
			names = append(names, xds.Replay)
		}
		return append(names, xds.VirtualInbound, xds.VirtualOutbound)
	}
	hostConfig := r.Host(host)
	if len(hostConfig.Services) == 0 && len(hostConfig.RouteSets.Named(host)) > 0 {
		add(anyIP, defaultPort)
	}
	service := r.definition(hostConfig)
	if service == nil || service.Resolution == model.Alias {
		return names
	}
	var ips []netip.Addr
	for _, vip := range r.vipsOf(service) {
		if vip.IsSingleIP() {
			ips = append(ips, vip.Addr())
		}
	}
	for _, pod := range r.Catalog.Lookup(Key{Kind: PodIPsKey, Name: host}).(podIPs) {
		if pod.Cluster == r.Client.Cluster() {
			ips = append(ips, pod.IP)
		}
	}
	for _, port := range service.Ports {
		if !r.ImportsOn(service.Namespace, host, port.Number) || r.awaitsDemand(service, port.Number) {
			continue
		}
		if r.usesAnyAddress(service, port) {
			add(anyIP, port.Number)
		}
		for _, ip := range ips {
			if usesOwnAddress(service, port) {
				add(ip, port.Number)
			}
		}
	}
	return names
}

// vipsOf returns those that mean the service in the client's cluster.
func (r Resolver) vipsOf(service *model.DescribedService) (vips []netip.Prefix) {
	for _, vip := range service.VIPs {
		if vip.Cluster == "" || vip.Cluster == r.Client.Cluster() {
			vips = append(vips, vip.Prefix)
		}
	}
	return vips
}

// servicePort is a port of a service that the client imports.
type servicePort struct {
	*model.DescribedService
	port model.Port
}

func (p servicePort) cluster() xds.ClusterName {
	return xds.ClusterName{Host: p.Host, Port: p.port.Number}
}

// servicesOn returns the client's definitions of some hosts, if they have a port. They are in order of precedence.
func (r Resolver) servicesOn(port uint16, hosts hostList) (found []servicePort) {
	for _, host := range hosts {
		service := r.definitionOf(host)
		if service == nil || service.Resolution == model.Alias {
			continue
		}
		if own, has := service.Port(port); has && own.Speaks() != model.UDP && r.ImportsOn(service.Namespace, host, port) {
			found = append(found, servicePort{service, own})
		}
	}
	slices.SortStableFunc(found, func(a, b servicePort) int { return compareServices(a.DescribedService, b.DescribedService) })
	return found
}
