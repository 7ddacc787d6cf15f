package resolve

import (
	"cmp"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Settings holds what the command line says of the mesh.
type Settings struct {
	// Domain is the suffix of Kubernetes service names, such as cluster.local.
	Domain string
	// Namespace is the control plane's. It holds mesh-wide rules unless MeshConfig names another.
	Namespace string
}

// mesh is what applies to every host.
type mesh struct {
	Settings
	// config is nil without a MeshConfig, which its getters allow.
	config              *meshv1.MeshConfig
	sidecars            *namespaceIndex[*networking.Sidecar]
	peerAuthentications *namespaceIndex[*security.PeerAuthentication]
	gateways            model.List[model.NetworkGateway]
	// unread has a key for each policy that has never been read, under its unreadScope.
	unread tree[bool]
}

func (m mesh) rootNamespace() string { return cmp.Or(m.config.GetRootNamespace(), m.Namespace) }

// sameForAll compares what concerns every host and client, and leaves out the rules of single namespaces.
func (m mesh) sameForAll(other mesh) bool {
	root := m.rootNamespace()
	return m.config == other.config && m.gateways == other.gateways && m.unread == other.unread &&
		(m.sidecars == nil) == (other.sidecars == nil) && m.sidecars.of(root) == other.sidecars.of(root) &&
		m.meshWideMode() == other.meshWideMode()
}

func unreadScope(kind, namespace string) string { return kind + "/" + namespace }

// mayLack reports whether text that has never been read may hold a policy of a kind for a namespace.
func (m mesh) mayLack(kind *config.Kind, namespace string) bool {
	if m.unread.len() == 0 {
		return false
	}
	for _, scope := range [...]string{"", m.rootNamespace(), namespace} {
		for range m.unread.under(keyOf(unreadScope(kind.Name, scope), "")) {
			return true
		}
	}
	return false
}

// ConfigIndex is an immutable index of the mesh's policy. Host configs made from two ConfigIndex
// are equal where the objects that concern them are the same.
type ConfigIndex struct {
	mesh             mesh
	objects          tree[*config.Object]
	destinationRules hostIndex[*indexedDestinationRule]
	virtualServices  hostIndex[*networking.VirtualService]
	delegates        tree[virtualService]
	// roots holds the VirtualServices that delegate, under the name of each delegate.
	roots         tree[virtualService]
	authorization *namespaceIndex[*security.AuthorizationPolicy]
}

// IsRule reports whether an object belongs in ConfigIndex, as opposed to a registry.
func IsRule(object *config.Object) bool {
	switch object.Spec.(type) {
	case *networking.ServiceEntry, *networking.WorkloadEntry:
		return false
	default:
		return true
	}
}

// NewConfigIndex returns the rules of a mesh that has no objects.
func NewConfigIndex(settings Settings) *ConfigIndex {
	return &ConfigIndex{mesh: mesh{Settings: settings}}
}

// HostConfig makes a host's host config from its definitions.
func (r *ConfigIndex) HostConfig(host string, services []*model.Service) HostConfig {
	if selected, ok := parseInboundHost(host); ok {
		return r.inboundConfig(selected)
	}
	if namespace, ok := strings.CutPrefix(host, ScopeHost("")); ok {
		return HostConfig{mesh: r.mesh, workloads: workloadConfig{sidecars: r.mesh.sidecars.of(namespace)}}
	}
	routes := r.virtualServices.lookup(host)
	return HostConfig{
		host: host, mesh: r.mesh, services: sortedServices(services), clusterLocal: len(services) > 0 && r.mesh.clusterLocal(host),
		destinationRules: r.destinationRules.lookup(host), virtualServices: routes, delegates: r.delegatesOf(routes),
	}
}

// ScopeHost is no real host. Its host config changes with a namespace's Sidecars, so
// whatever was resolved by a client's namespace must count as having read it.
func ScopeHost(namespace string) string { return "|scope|" + namespace }

// HasScopes reports whether any client may have a Sidecar. When that changes, so does every host config.
func (r *ConfigIndex) HasScopes() bool { return r.mesh.sidecars != nil }

// fullHost expands a host as a rule writes it: a name without a dot is a Service in the rule's namespace.
func (m mesh) fullHost(host, namespace string) string {
	host = strings.ToLower(host)
	if host != "*" && !strings.ContainsAny(host, ".:") {
		return model.ClusterLocalKey(host, namespace, m.Domain).Host
	}
	return strings.TrimSuffix(host, ".")
}

// exportOr returns an object's exportTo, or else the mesh's default for its kind.
func exportOr(exportTo, meshDefault []string) model.ExportTo {
	if len(exportTo) == 0 {
		return meshDefault
	}
	return exportTo
}

// clusterLocal reports whether clients see only their own cluster's endpoints
// of a host. The most specific setting wins, and the mesh's beats a default.
func (m mesh) clusterLocal(host string) bool {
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
	discovery, _, _ := strings.Cut(m.config.GetDefaultConfig().GetDiscoveryAddress(), ":")
	for _, name := range []string{"*.kube-system.svc", "kubernetes.default.svc", "istiod" + controlPlane, "pilotd" + controlPlane, discovery} {
		consider(strings.TrimSuffix(name, "."+m.Domain)+"."+m.Domain, true)
	}
	for _, setting := range m.config.GetServiceSettings() {
		for _, pattern := range setting.GetHosts() {
			consider(pattern, setting.GetSettings().GetClusterLocal())
		}
	}
	return local
}

// HasUnread reports whether any policy may be in text that has never been read.
func (r *ConfigIndex) HasUnread() bool { return r.mesh.unread.len() > 0 }

// MayLackTLSRule reports whether such text may hold a DestinationRule that asks for TLS.
func (r *ConfigIndex) MayLackTLSRule() bool { return r.mesh.mayLack(config.DestinationRule, "") }

// MayLackTraffic reports whether such text may define services or routes.
func (r *ConfigIndex) MayLackTraffic() bool { return r.mesh.mayLack(config.VirtualService, "") }
