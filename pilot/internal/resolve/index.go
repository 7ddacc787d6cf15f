package resolve

import (
	"cmp"
	"iter"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Settings holds what the command line says of the mesh.
type Settings struct {
	// Domain is the suffix of Kubernetes service names, such as cluster.local.
	Domain string
	// Namespace is the control plane's. It holds mesh-wide rules unless MeshConfig names another.
	Namespace string
}

// Mesh is what applies to every host.
type Mesh struct {
	Settings
	Config              *ir.Mesh
	Scopes              *NamespaceIndex[*ir.Scope]
	PeerAuthentications *NamespaceIndex[*ir.PeerAuthentication]
	gateways            model.List[model.NetworkGateway]
	// unread has a key for each policy that has never been read, under its unreadScope.
	unread tree[bool]
}

// RootNamespace returns the namespace whose policies hold for the whole mesh.
func (m Mesh) RootNamespace() string { return cmp.Or(m.Config.RootNamespace, m.Namespace) }

// sameForAll compares what concerns every host and client, and leaves out the rules of single namespaces.
func (m Mesh) sameForAll(other Mesh) bool {
	root := m.RootNamespace()
	return m.Config == other.Config && m.gateways == other.gateways && m.unread == other.unread &&
		(m.Scopes == nil) == (other.Scopes == nil) && m.Scopes.Of(root) == other.Scopes.Of(root) &&
		m.meshWideMode() == other.meshWideMode()
}

func unreadScope(kind ir.UnreadKind, namespace string) string { return string(kind) + "/" + namespace }

// mayLack reports whether text that has never been read may hold a policy of a kind for a namespace.
func (m Mesh) mayLack(kind ir.UnreadKind, namespace string) bool {
	if m.unread.len() == 0 {
		return false
	}
	for _, scope := range [...]string{"", m.RootNamespace(), namespace} {
		for range m.unread.under(keyOf(unreadScope(kind, scope), "")) {
			return true
		}
	}
	return false
}

// ConfigIndex is an immutable index of the mesh's policy. Host configs made from two ConfigIndex
// are equal where the objects that concern them are the same.
type ConfigIndex struct {
	Mesh            Mesh
	objects         tree[ir.Object]
	backendPolicies hostIndex[*IndexedPolicy]
	routeSets       hostIndex[*ir.RouteSet]
	delegates       tree[RouteSet]
	// roots holds the RouteSets that delegate, under the name of each delegate.
	roots         tree[RouteSet]
	authorization *NamespaceIndex[*ir.Authorization]
}

// NewConfigIndex returns the rules of a mesh that has no objects.
func NewConfigIndex(settings Settings) *ConfigIndex {
	return &ConfigIndex{Mesh: Mesh{Settings: settings, Config: ir.DefaultMesh}}
}

// HostConfig makes a host's host config from its definitions.
func (r *ConfigIndex) HostConfig(host string, services []*model.Service) HostConfig {
	if selected, ok := parseInboundHost(host); ok {
		return r.inboundConfig(selected)
	}
	if namespace, ok := strings.CutPrefix(host, ScopeHost("")); ok {
		return HostConfig{Mesh: r.Mesh, workloads: workloadConfig{scopes: r.Mesh.Scopes.Of(namespace)}}
	}
	routes := r.routeSets.lookup(host)
	return HostConfig{
		Host: host, Mesh: r.Mesh, Services: sortedServices(services), clusterLocal: len(services) > 0 && r.Mesh.ClusterLocal(host),
		BackendPolicies: r.backendPolicies.lookup(host), RouteSets: routes, delegates: r.delegatesOf(routes),
	}
}

// ScopeHost is no real host. Its host config changes with a namespace's Scopes, so
// whatever was resolved by a client's namespace must count as having read it.
func ScopeHost(namespace string) string { return "|scope|" + namespace }

// HasScopes reports whether any client may have a Scope. When that changes, so does every host config.
func (r *ConfigIndex) HasScopes() bool { return r.Mesh.Scopes != nil }

// FullHost expands a host as a rule writes it: a name without a dot is a Service in the rule's namespace.
func (m Mesh) FullHost(host, namespace string) string {
	host = strings.ToLower(host)
	if host != "*" && !strings.ContainsAny(host, ".:") {
		return model.ClusterLocalKey(host, namespace, m.Domain).Host
	}
	return strings.TrimSuffix(host, ".")
}

// exportOr returns an object's exportTo, or else the mesh's default for its kind.
func exportOr(exportTo, meshDefault model.ExportTo) model.ExportTo {
	if len(exportTo) == 0 {
		return meshDefault
	}
	return exportTo
}

// ClusterLocal reports whether clients see only their own cluster's endpoints
// of a host. The most specific setting wins, and the mesh's beats a default.
func (m Mesh) ClusterLocal(host string) bool {
	local, best := false, -1
	consider := func(pattern string, value bool) {
		specificity := len(pattern)
		if pattern == host {
			specificity += len("**")
		}
		if matchHost(pattern, host) && specificity >= best {
			local, best = value, specificity
		}
	}
	controlPlane := "." + m.Namespace + ".svc"
	for _, name := range []string{"*.kube-system.svc", "kubernetes.default.svc", "istiod" + controlPlane, "pilotd" + controlPlane, m.Config.DiscoveryHost} {
		consider(strings.TrimSuffix(name, "."+m.Domain)+"."+m.Domain, true)
	}
	for _, setting := range m.Config.ClusterLocal {
		for _, pattern := range setting.Hosts {
			consider(pattern, setting.Local)
		}
	}
	return local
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
