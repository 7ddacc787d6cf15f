package resolve

import (
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A sidecar has only the clusters that its wildcard covers. So that covers all that its routes and filters may lead to, imported or not.

type routeSets []*ir.RouteSet

// Equal implements Input.
func (s routeSets) Equal(other Input) bool { return slices.Equal(s, other.(routeSets)) }

// editDestinations enters a RouteSet under the hosts that it leads to, or takes it out.
func (index *ConfigIndex) editDestinations(set *ir.RouteSet, present bool, affected *Affected) {
	if !set.Gateways.IncludeMesh() {
		return
	}
	for host := range index.destinationHosts(set) {
		index.routedTo = index.routedTo.with(keyOf(host, set.Key()), set, present)
		affected.Keys = append(affected.Keys, Key{Kind: RoutedToKey, Name: host})
	}
}

func (index *ConfigIndex) destinationHosts(set *ir.RouteSet) map[string]bool {
	hosts := map[string]bool{}
	add := func(to ir.Destination) { hosts[index.Mesh.FullHost(to.Host, set.Ref.Namespace)] = true }
	for i := range set.HTTP {
		for _, to := range set.HTTP[i].Destinations {
			add(to.Destination)
		}
		for _, mirror := range set.HTTP[i].Mirrors {
			add(mirror.Destination)
		}
	}
	for _, route := range slices.Concat(set.TLS, set.TCP) {
		for _, to := range route.Destinations {
			add(to.Destination)
		}
	}
	return hosts
}

// covers reports whether the client's wildcard of clusters includes a port of a service.
func (r Resolver) covers(service *model.DescribedService, port uint16) bool {
	if r.Client.IsGateway() {
		return r.isBackend(service.Host) || r.isProvider(service.Host, port)
	}
	if r.Client.OnDemand() { // Its session adds those that something leads to.
		return r.ImportsOn(service.Namespace, service.Host, port) && !r.awaitsDemand(service, port) || r.isProvider(service.Host, port)
	}
	return r.ImportsOn(service.Namespace, service.Host, port) || r.Client.IsSidecar() && (r.isRoutedTo(service.Host) || r.isProvider(service.Host, port))
}

// isRoutedTo takes every delegate, and every set that merges, for imported. That can only add a cluster which nothing leads to.
func (r Resolver) isRoutedTo(host string) bool {
	imported := func(set *ir.RouteSet) bool {
		return len(set.Hosts) == 0 || set.Merges || r.Client.Sees(exportOr(set.ExportTo, r.Catalog.Mesh().Config.RouteExportTo), set.Ref.Namespace) &&
			slices.ContainsFunc(set.Hosts, func(pattern string) bool {
				return strings.HasPrefix(pattern, "*") || r.Imports(set.Ref.Namespace, r.Catalog.Mesh().FullHost(pattern, set.Ref.Namespace))
			})
	}
	return slices.ContainsFunc(append(r.aliasesOf(host), host), func(name string) bool {
		return slices.ContainsFunc(r.Catalog.Lookup(Key{Kind: RoutedToKey, Name: name}).(routeSets), imported)
	})
}

func (r Resolver) isProvider(host string, port uint16) bool {
	return len(r.Catalog.Mesh().Config.Providers) > 0 && slices.Contains(r.providerClusters(), xds.ClusterName{Host: host, Port: port})
}

func (r Resolver) providerClusters() []xds.ClusterName {
	return slices.Concat(r.guard().Clusters(), r.telemetry().Clusters())
}

// aliasesOf returns the other names that the client knows a host by.
func (r Resolver) aliasesOf(host string) (aliases []string) {
	for next := []string{host}; len(next) > 0; next = next[1:] {
		for _, alias := range r.listed(Key{Kind: AliasKey, Name: next[0]}) {
			service := r.definitionOf(alias)
			if alias != host && service != nil && service.AliasFor == next[0] {
				aliases, next = append(aliases, alias), append(next, alias)
			}
		}
	}
	return aliases
}
