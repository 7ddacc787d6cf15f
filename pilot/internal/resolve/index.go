package resolve

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ConfigIndex is an immutable index of the mesh's policy. Host configs made from two ConfigIndex
// are equal where the objects that concern them are the same.
type ConfigIndex struct {
	Mesh            Mesh
	objects         tree[ir.Object]
	backendPolicies hostIndex[*IndexedPolicy]
	routeSets       hostIndex[*ir.RouteSet]
	delegates       tree[RouteSet]
	// roots holds the RouteSets that delegate, under the name of each delegate.
	roots tree[RouteSet]

	Scopes              *NamespaceIndex[*ir.Scope]
	PeerAuthentications *NamespaceIndex[*ir.PeerAuthentication]
	authorizations      *NamespaceIndex[*ir.Authorization]
}

// NewConfigIndex returns the index of a mesh that has no objects.
func NewConfigIndex(settings Settings) *ConfigIndex {
	index := &ConfigIndex{Mesh: Mesh{Settings: settings}}
	index.Mesh.setConfig(ir.DefaultMesh)
	return index
}

// HostConfig makes a host's host config from its definitions.
func (r *ConfigIndex) HostConfig(host string, services []*model.Service) HostConfig {
	routes := r.routeSets.lookup(host)
	return HostConfig{
		Host: host, Mesh: r.Mesh, Services: sortedServices(services),
		BackendPolicies: r.backendPolicies.lookup(host), RouteSets: routes, delegates: r.delegatesOf(routes),
	}
}

// HasUnread reports whether any policy may be in text that has never been read.
func (r *ConfigIndex) HasUnread() bool { return r.Mesh.unread.len() > 0 }

// MayLackTLSRule reports whether such text may hold a BackendPolicy that asks for TLS.
func (r *ConfigIndex) MayLackTLSRule() bool { return r.Mesh.mayLack(ir.UnreadClientTLS, "") }

// MayLackTraffic reports whether such text may define services or routes.
func (r *ConfigIndex) MayLackTraffic() bool { return r.Mesh.mayLack(ir.UnreadTraffic, "") }

// Objects yields all that the index was made of.
func (r *ConfigIndex) Objects() iter.Seq[ir.Object] { return r.objects.under("") }

// Empty reports whether there is no object at all.
func (r *ConfigIndex) Empty() bool { return r.objects.len() == 0 }

// HasBackendPolicy reports whether any covers a host.
func (r *ConfigIndex) HasBackendPolicy(host string) bool {
	return len(r.backendPolicies.lookup(host)) > 0
}
