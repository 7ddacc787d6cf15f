package plan

import (
	"cmp"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// sidecarFor returns the Sidecar that selects a client, else its namespace's, else the mesh's, or nil.
func (m mesh) sidecarFor(client *model.Viewer) *networking.Sidecar {
	if m.sidecars == nil {
		return nil
	}
	selectsClient := func(s *networking.Sidecar) bool {
		return s.GetWorkloadSelector() != nil && client.Matches(s.GetWorkloadSelector().GetLabels())
	}
	selectsAll := func(s *networking.Sidecar) bool { return s.GetWorkloadSelector() == nil }
	return cmp.Or(
		m.sidecars.first(client.Namespace(), selectsClient),
		m.sidecars.first(client.Namespace(), selectsAll),
		m.sidecars.first(m.rootNamespace(), selectsAll),
	)
}

// imports reports whether a client's Sidecar lets it see what a namespace says
// of a host. That limits what it can dial and what a wildcard covers. Clusters
// stay available by name, since an imported route may lead anywhere.
func (m mesh) imports(client *model.Viewer, namespace, host string) bool {
	egress := m.sidecarFor(client).GetEgress()
	for _, listener := range egress {
		for _, entry := range listener.GetHosts() {
			from, pattern, _ := strings.Cut(entry, "/")
			if (from == "*" || from == namespace || from == "." && client.In(namespace)) && matchHost(strings.ToLower(pattern), host) {
				return true
			}
		}
	}
	return len(egress) == 0
}
