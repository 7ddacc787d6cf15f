package server

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/eastwest"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// settingsIn returns the new version of the mesh's one object of a kind, which is nil if that is gone.
func settingsIn[S proto.Message](changes []config.Change) (spec S, changed bool) {
	for _, change := range changes {
		if found, isOfKind := cmp.Or(change.New, change.Old).Spec.(S); isOfKind {
			if change.New != nil {
				spec = found
			}
			return spec, true
		}
	}
	return spec, false
}

// noteMeshConfig keeps the MeshConfig for the injector, and its selectors for the clusters' clients.
func (s *server) noteMeshConfig(changes []config.Change) {
	mesh, changed := settingsIn[*meshv1.MeshConfig](changes)
	if !changed {
		return
	}
	s.meshConfig.Store(mesh)
	s.gateways.PodsChanged()
	if !s.surveying { // A survey learns the MeshConfig last, and so reads every namespace.
		s.selectors.Store(kubeclient.Selectors{AnyOf: istio.DiscoverySelectors(mesh), Always: []string{s.options.Namespace, mesh.GetRootNamespace()}})
	}
}

func (s *server) noteNetworks(gateways *eastwest.Registry) func([]config.Change) {
	return func(changes []config.Change) {
		if spec, changed := settingsIn[*meshv1.MeshNetworks](changes); changed {
			networks := istio.Networks(spec)
			gateways.Declare(networks, func() { s.networks.Store(networks) })
		}
	}
}

func (s *server) notePeerRoots(changes []config.Change) {
	switch mesh, changed := settingsIn[*meshv1.MeshConfig](changes); {
	case !changed:
	case s.authority != nil:
		s.authority.TrustPeers(istio.PeerRoots(mesh))
	case len(mesh.GetCaCertificates()) == 0:
		s.findings.Set("ca/peers")
	default:
		s.findings.Set("ca/peers", model.Finding{
			Severity: model.Warning, Object: model.ObjectRef{Kind: "MeshConfig"}, Field: "caCertificates",
			Cause: "workloads take their roots from the outside CA", Effect: "they trust these only if that CA hands them out too",
		})
	}
}

// skips reports whether the discoverySelectors leave out a namespace of the local cluster.
func (s *server) skips(namespace string) bool {
	if len(s.selectors.Get().AnyOf) == 0 || s.local == nil {
		return false
	}
	selection, _ := s.local.Selection()
	return !selection.Has(namespace)
}
