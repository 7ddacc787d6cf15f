package plan

import (
	"cmp"
	"maps"
	"slices"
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
	gateways            model.List[model.Gateway]
}

func (m mesh) rootNamespace() string { return cmp.Or(m.config.GetRootNamespace(), m.Namespace) }

// Rules is an immutable index of the mesh's policy. Plans made from two Rules
// are equal where the objects that concern them are the same.
type Rules struct {
	mesh             mesh
	destinationRules hostIndex[*networking.DestinationRule]
	virtualServices  hostIndex[*networking.VirtualService]
	delegates        map[objectName]virtualService
	authorization    *namespaceIndex[*security.AuthorizationPolicy]
}

// IsRule reports whether an object belongs in Rules, as opposed to a registry.
func IsRule(object *config.Object) bool {
	switch object.Spec.(type) {
	case *networking.ServiceEntry, *networking.WorkloadEntry:
		return false
	default:
		return true
	}
}

// NewRules returns the rules of a mesh that has no objects.
func NewRules(settings Settings) *Rules { return &Rules{mesh: mesh{Settings: settings}} }

// Replace returns the rules made of objects alone, and takes ownership of the slice.
func (r *Rules) Replace(objects []*config.Object) *Rules {
	slices.SortFunc(objects, func(a, b *config.Object) int {
		if order := a.Created.Compare(b.Created); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace))
	})
	next := NewRules(r.mesh.Settings)
	next.delegates = map[objectName]virtualService{}
	next.mesh.sidecars = indexNamespaces(objects, r.mesh.sidecars)
	next.mesh.peerAuthentications = indexNamespaces(objects, r.mesh.peerAuthentications)
	next.authorization = indexNamespaces(objects, r.authorization)
	for _, object := range objects {
		switch spec := object.Spec.(type) {
		case *meshv1.MeshConfig:
			next.mesh.config = spec
		case *networking.DestinationRule:
			next.destinationRules.add(object, spec, next.mesh.fullHost(spec.GetHost(), object.Ref.Namespace))
		case *networking.VirtualService:
			next.addVirtualService(object, spec)
		}
	}
	return next
}

// ChangedSince returns the hosts whose plans may differ from those under old, or else that all may.
func (r *Rules) ChangedSince(old *Rules) (hosts []string, all bool) {
	governed, someGoverned := r.destinationRules.changedSince(&old.destinationRules)
	routed, someRouted := r.virtualServices.changedSince(&old.virtualServices)
	if r.mesh != old.mesh || !someGoverned || !someRouted || !maps.Equal(r.delegates, old.delegates) {
		return nil, true
	}
	return slices.Concat(governed, routed, []string{inboundHost}), false
}

// Plan makes a host's plan from its definitions, and takes ownership of the slice.
func (r *Rules) Plan(host string, services []*model.Service) Plan {
	if host == inboundHost {
		return Plan{mesh: r.mesh, authorization: r.authorization}
	}
	slices.SortFunc(services, compareServices)
	routes := r.virtualServices.lookup(host)
	return Plan{
		host: host, mesh: r.mesh, services: services, clusterLocal: len(services) > 0 && r.mesh.clusterLocal(host),
		destinationRules: r.destinationRules.lookup(host), virtualServices: routes, delegates: r.delegatesOf(routes),
	}
}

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
