package resolve

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// NoHost stands among the hosts for the resources that a sidecar or a gateway has whatever services there are.
const NoHost = ""

// WildcardNames returns the names that a wildcard subscription covers for one host.
func (r Resolver) WildcardNames(typ xds.Type, host string) []string {
	if r.Client.IsSidecar() && typ == xds.Listener {
		return r.listenerNames(host)
	}
	if typ == xds.ScopedRoute || typ == xds.Listener && r.Client.IsGateway() {
		switch {
		case host != NoHost:
			return nil
		case typ == xds.ScopedRoute:
			return r.scopeNames()
		default:
			return r.gatewayListenerNames()
		}
	}
	if r.Client.IsManaged() && typ == xds.Cluster && host == NoHost {
		return r.ownClusterNames()
	}
	hostConfig := r.Host(host)
	service := r.definition(hostConfig)
	if r.Client.IsManaged() && service != nil && service.Resolution == model.Alias {
		// A route to an alias leads to its target, which may be needed for that alone.
		if target := r.Service(host); target != nil && target.Host != host {
			return append(r.namesOfPorts(typ, hostConfig, service), r.namesOfPorts(typ, r.Host(target.Host), target)...)
		}
	}
	return r.namesOfPorts(typ, hostConfig, service)
}

func (r Resolver) namesOfPorts(typ xds.Type, hostConfig HostConfig, service *model.DescribedService) (names []string) {
	if !coversService(typ, service) {
		return nil
	}
	host := service.Host
	for _, port := range service.Ports {
		ways := r.waysTo(service, port)
		if len(ways) > 0 && typ == xds.Listener {
			names = append(names, xds.HostPort(host, port.Number))
			continue
		}
		for _, way := range ways {
			names = append(names, xds.ClusterName{Host: host, Port: port.Number, Crossing: way}.String())
			for _, rule := range hostConfig.BackendPoliciesFor(r.Client, service.Namespace) {
				for _, subset := range rule.Object.Subsets {
					names = append(names, xds.ClusterName{Host: host, Port: port.Number, Crossing: way, Subset: subset.Name}.String())
				}
			}
		}
	}
	return names
}

// waysTo returns the kinds of cluster that the client's wildcard has for a port. The usual one is 0.
func (r Resolver) waysTo(service *model.DescribedService, port model.Port) []xds.Crossing {
	ways := r.crossings(service, port)
	if r.covers(service, port.Number) {
		ways = append(ways, 0)
	}
	return ways
}

// coversService takes a wildcard of endpoints, which no client can ask for, to be those that its wildcard of clusters leads to.
func coversService(typ xds.Type, service *model.DescribedService) bool {
	return service != nil && (typ != xds.Endpoint || service.Resolution == model.Static)
}

// CoversWhatExists reports whether the client's wildcard of a type covers each name that resolves.
func (r Resolver) CoversWhatExists(typ xds.Type) bool {
	return typ == xds.ScopedRoute || typ == xds.Listener && r.Client.IsManaged()
}

// InWildcard reports whether a wildcard subscription covers a name.
func (r Resolver) InWildcard(typ xds.Type, name string) bool {
	if r.CoversWhatExists(typ) {
		return true
	}
	cluster, ok := xds.ParseClusterName(name)
	if ok && typ == xds.Cluster && !cluster.IsOutbound() {
		return r.Client.IsManaged() && r.ownCluster(cluster) != nil
	}
	if typ == xds.Listener {
		cluster = xds.ClusterName{}
		cluster.Host, cluster.Port, ok = xds.SplitTarget(name)
		ok = ok && name == xds.HostPort(cluster.Host, cluster.Port)
	}
	if !ok || cluster.Member != "" {
		return false
	}
	hostConfig := r.Host(cluster.Host)
	service := r.definition(hostConfig)
	if !coversService(typ, service) {
		return false
	}
	port, hasPort := service.Port(cluster.Port)
	return hasPort && slices.Contains(r.waysTo(service, port), cluster.Crossing) && (cluster.Subset == "" || SubsetOf(hostConfig.BackendPoliciesFor(r.Client, service.Namespace), cluster.Subset) != nil)
}
