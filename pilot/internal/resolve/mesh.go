package resolve

import (
	"cmp"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Settings holds what the command line says of the mesh.
type Settings struct {
	// Domain is the suffix of Kubernetes service names, such as cluster.local.
	Domain string
	// Namespace is the control plane's. It holds mesh-wide rules unless the ir.Mesh names another.
	Namespace string
	// LoadReports has gRPC clients report their calls.
	LoadReports bool
}

// Mesh is what applies to every host and client.
type Mesh struct {
	Settings
	Config   *ir.Mesh
	gateways model.List[model.NetworkGateway]
	// localByDefault holds the patterns of the hosts that are cluster-local unless Config says otherwise.
	localByDefault model.List[string]
	// Each of these is false while no namespace has one, and a client's own need not be looked at.
	hasScopes, hasTelemetries bool
	// hasAutoPassthrough spares each of a gateway's clusters a dependency while no server is one.
	hasAutoPassthrough bool
	// peerMode is that of the root namespace.
	peerMode ir.PeerMode
	// unread has a key for each policy that has never been read, under its unreadScope.
	unread tree[bool]
}

// Equal implements Input.
func (m Mesh) Equal(other Input) bool { return m == other.(Mesh) }

// RootNamespace returns the namespace whose policies hold for the whole mesh.
func (m Mesh) RootNamespace() string { return cmp.Or(m.Config.RootNamespace, m.Namespace) }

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

// FullHost expands a host as a rule writes it: a name without a dot is a Service in the rule's namespace.
func (m Mesh) FullHost(host, namespace string) string {
	host = strings.ToLower(host)
	if host != "*" && !strings.ContainsAny(host, ".:") {
		return model.KubeServiceKey(host, namespace, m.Domain).Host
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
	for pattern := range m.localByDefault.All() {
		consider(pattern, true)
	}
	for _, setting := range m.Config.ClusterLocal {
		for _, pattern := range setting.Hosts {
			consider(pattern, setting.Local)
		}
	}
	return local
}

func (m *Mesh) setConfig(config *ir.Mesh) {
	controlPlane := "." + m.Namespace + ".svc"
	hosts := []string{"*.kube-system.svc", "kubernetes.default.svc", "istiod" + controlPlane, "pilotd" + controlPlane, config.DiscoveryHost}
	for i, host := range hosts {
		hosts[i] = strings.TrimSuffix(host, "."+m.Domain) + "." + m.Domain
	}
	m.Config, m.localByDefault = config, model.ListOf(hosts...)
}
