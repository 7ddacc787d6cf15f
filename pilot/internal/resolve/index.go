package resolve

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ConfigIndex is an immutable index of the mesh's policy. The HostConfigs of two indexes
// are equal where the objects that concern them are the same.
type ConfigIndex struct {
	Mesh            Mesh
	objects         tree[ir.Object]
	backendPolicies hostIndex[*IndexedPolicy]
	routeSets       hostIndex[*ir.RouteSet]
	// streamRoutes holds the RouteSets that have TLS or TCP routes, as routeSets holds those that have HTTP ones.
	streamRoutes hostIndex[*ir.RouteSet]
	// merging holds the RouteSets that merge, under their Services, and no other index does.
	merging     hostIndex[*ir.RouteSet]
	forGateways gatewayIndex
	// routedTo holds each RouteSet under the hosts of its destinations.
	routedTo  tree[*ir.RouteSet]
	delegates tree[RouteSet]
	// roots holds the RouteSets that delegate, under the name of each delegate.
	roots tree[RouteSet]

	Scopes              *NamespaceIndex[*ir.Scope]
	PeerAuthentications *NamespaceIndex[*ir.PeerAuthentication]
	authorizations      *NamespaceIndex[*ir.Authorization]
	authentications     *NamespaceIndex[*ir.RequestAuthentication]
	telemetries         *NamespaceIndex[*ir.Telemetry]
	keySets             tree[*ir.KeySet]
}

// NewConfigIndex returns the index of a mesh that has no objects.
func NewConfigIndex(settings Settings) *ConfigIndex {
	index := &ConfigIndex{Mesh: Mesh{Settings: settings}}
	index.Mesh.setConfig(ir.DefaultMesh)
	return index
}

// HostConfig gathers the services and the rules of a host.
func (index *ConfigIndex) HostConfig(host string, services []*model.DescribedService) HostConfig {
	return index.HostInput(host, services).config(host, index.Mesh)
}

// HostInput returns what stands under a HostKey.
func (index *ConfigIndex) HostInput(host string, services []*model.DescribedService) HostInput {
	in := HostInput{sortedServices(services), noRules}
	policies, routes := index.backendPolicies.lookup(host), index.routeSets.lookup(host)
	streams, merging := index.streamRoutes.lookup(host), index.merging.lookup(host)
	if len(policies)+len(routes)+len(streams)+len(merging) > 0 {
		in.rules = &hostRules{policies, routes, streams, merging, index.delegatesOf(routes)}
	}
	return in
}

// HasUnread reports whether any policy may be in text that has never been read.
func (index *ConfigIndex) HasUnread() bool { return index.Mesh.unread.len() > 0 }

// MayLackTLSRule reports whether such text may hold a BackendPolicy that asks for TLS.
func (index *ConfigIndex) MayLackTLSRule() bool { return index.Mesh.mayLack(ir.UnreadClientTLS, "") }

// MayLackTraffic reports whether such text may define services or routes.
func (index *ConfigIndex) MayLackTraffic() bool { return index.Mesh.mayLack(ir.UnreadTraffic, "") }

// Objects yields all that the index was made of.
func (index *ConfigIndex) Objects() iter.Seq[ir.Object] { return index.objects.under("") }

// Empty reports whether there is no object at all.
func (index *ConfigIndex) Empty() bool { return index.objects.len() == 0 }

// HasBackendPolicy reports whether any covers a host.
func (index *ConfigIndex) HasBackendPolicy(host string) bool {
	return len(index.backendPolicies.lookup(host)) > 0
}

// Object returns the one with a key, or nil.
func (index *ConfigIndex) Object(key string) ir.Object { return index.objects.get(key) }
