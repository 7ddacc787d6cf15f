// Package resolve decides what a resource name means to a client. It is pure.
//
// A Resolver reads a Catalog and a client, and yields a ResourceSpec: a comparable value with
// exactly the inputs of one resource. Generators see the spec and never the client, so clients
// with equal specs can share bytes, and no cache key can miss an input.
//
// Clients also share a resolution if they agree in all that it looked at. So code here looks
// at a client only once a rule makes it matter, and prefers TrackedProxy.In to Namespace.
package resolve

import (
	"cmp"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// defaultPort stands in when a host without a service is dialled without a port.
const defaultPort = 80

// Resolver resolves resource names for one client.
type Resolver struct {
	Catalog Catalog
	Client  *model.TrackedProxy
	// Lowering is that of the client's generator.
	Lowering Lowering
	// Parts may be nil.
	Parts Parts
}

// Resolve returns what a name means to the client, or nil if no such resource exists.
func (r Resolver) Resolve(typ xds.Type, text string) ResourceSpec {
	if typ == xds.ScopedRoute {
		return r.routeScope(text)
	}
	if r.Client.IsSidecar() && (typ == xds.Listener || typ == xds.Route) {
		return r.sidecarResource(typ, text)
	}
	if r.Client.IsGateway() && (typ == xds.Listener || typ == xds.Route) {
		return r.gatewayResource(typ, text)
	}
	if address, ok := serverAddress(text); ok && typ == xds.Listener {
		return r.serverListener(text, address)
	}
	if typ == xds.Listener {
		return r.listener(text)
	}
	if typ == xds.Route {
		if name, ok := parseServerRouteName(text); ok {
			return r.serverRoute(name)
		}
	}
	if address, ok := xds.ParseDemandName(text); ok && typ == xds.Cluster {
		return r.demand(address)
	}
	name, ok := xds.ParseClusterName(text)
	switch {
	case !ok:
		return nil
	case name.Crossing != 0:
		return r.crossingResource(typ, name)
	case typ == xds.Cluster && !name.IsOutbound() && r.Client.IsManaged():
		return r.ownCluster(name)
	case !name.IsOutbound() && name != xds.BlackHole:
		return nil
	case typ == xds.Cluster:
		return r.cluster(name)
	case typ == xds.Endpoint:
		return r.assignment(name)
	case name == xds.BlackHole || name.Subset != "" || strings.HasPrefix(name.Host, "*"):
		return nil
	default:
		if _, _, ok := xds.SplitTarget(name.Authority()); !ok {
			return nil
		}
		return r.withSomeCluster(r.route(name))
	}
}

// withSomeCluster keeps routes from naming no cluster at all. Java would not apply those, and so keep the ones before.
func (r Resolver) withSomeCluster(spec ResourceSpec) ResourceSpec {
	if route, ok := spec.(RouteConfig); ok && r.Client.Java() && route.Rules.Empty() {
		route.Prefetch = model.ListOf(xds.BlackHole)
		return route
	}
	return spec
}

// listener tries a target as a service, then as a host that only a RouteSet has, and then as a pod.
func (r Resolver) listener(target string) ResourceSpec {
	host, port, ok := xds.SplitTarget(target)
	if !ok {
		return nil
	}
	candidates := r.candidateHosts(host)
	for _, host := range candidates {
		if service := r.Service(host); service != nil && r.importsPort(service, port) {
			return r.serviceListener(target, service.Host, service, port)
		}
	}
	for _, host := range candidates {
		name := xds.ClusterName{Host: host, Port: cmp.Or(port, defaultPort)}
		if _, ok := r.RouteSetOn(r.Host(host), name.Port); ok && r.route(name) != nil {
			return Listener{Name: target, Route: r.routeName(name, target)}
		}
	}
	host = r.podHost(host)
	if service, _ := r.pod(host, port); service != nil && r.importsPort(service, port) {
		return r.serviceListener(target, host, service, port)
	}
	return nil
}

// importsPort takes the port as it was dialled, which may be 0.
func (r Resolver) importsPort(service *model.DescribedService, port uint16) bool {
	return r.ImportsOn(service.Namespace, service.Host, cmp.Or(port, onlyPort(service)))
}

func (r Resolver) serviceListener(target, host string, service *model.DescribedService, port uint16) ResourceSpec {
	found, ok := PortOf(service, cmp.Or(port, onlyPort(service)))
	if !ok {
		return nil
	}
	return Listener{Name: target, Route: r.routeName(xds.ClusterName{Host: host, Port: found.Number}, target), SessionCookie: service.SessionCookie}
}

// candidateHosts returns what a dialled name may stand for, in order.
func (r Resolver) candidateHosts(host string) []string {
	namespace := ""
	if !strings.Contains(host, ".") {
		namespace = r.Client.Namespace()
	}
	if full := ExpandShortName(host, namespace, r.Catalog.Mesh().Domain); full != "" {
		return []string{full, host}
	}
	return []string{strings.TrimSuffix(host, ".")}
}

// Service returns the service that the client knows under a host, or nil. It
// follows aliases as far as they stay in the mesh.
func (r Resolver) Service(host string) *model.DescribedService {
	var found *model.DescribedService
	for range model.MaxAliasHops {
		next := r.definition(r.Host(host))
		if next == nil {
			return found
		}
		if next.Resolution != model.Alias {
			return next
		}
		found, host = next, next.AliasFor
	}
	return nil
}

// PortOf finds a port. An alias has every port, as it is only a DNS record.
func PortOf(service *model.DescribedService, number uint16) (model.Port, bool) {
	port, ok := service.Port(number)
	if !ok && service.Resolution == model.Alias {
		return model.Port{Number: number}, number != 0
	}
	return port, ok
}
