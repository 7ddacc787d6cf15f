package resolve

import (
	"cmp"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// sidecarFor returns the Sidecar that selects a client, else its namespace's, else the mesh's, or nil.
func (m mesh) sidecarFor(client *model.TrackedProxy) *networking.Sidecar {
	if m.sidecars == nil {
		return nil
	}
	own := m.sidecars.of(client.Namespace())
	return cmp.Or(own.selecting(client).spec, own.namespaceWide().spec, m.sidecars.of(m.rootNamespace()).namespaceWide().spec)
}

// imports is importsOn for any port.
func (m mesh) imports(client *model.TrackedProxy, namespace, host string) bool {
	egress := m.sidecarFor(client).GetEgress()
	return len(egress) == 0 || slices.ContainsFunc(egress, func(listener *networking.IstioEgressListener) bool {
		return lists(listener, client, namespace, host)
	})
}

// importsOn reports whether a client's Sidecar lets it see what a namespace says of a port
// of a host. That limits what it can dial and what a wildcard covers. Clusters stay available
// by name, since an imported route may lead anywhere.
//
// A listener with a port has that port to itself, and those without one have all others.
func (m mesh) importsOn(client *model.TrackedProxy, namespace, host string, port uint16) bool {
	egress := m.sidecarFor(client).GetEgress()
	onPort := func(listener *networking.IstioEgressListener) bool {
		return listener.GetPort().GetNumber() == uint32(port)
	}
	taken := slices.ContainsFunc(egress, onPort)
	return len(egress) == 0 || slices.ContainsFunc(egress, func(listener *networking.IstioEgressListener) bool {
		return (onPort(listener) || !taken && listener.GetPort() == nil) && lists(listener, client, namespace, host)
	})
}

// lists reports whether one of a listener's hosts matches, and none of those that "~" excludes.
func lists(listener *networking.IstioEgressListener, client *model.TrackedProxy, namespace, host string) (listed bool) {
	for _, entry := range listener.GetHosts() {
		from, pattern, _ := strings.Cut(entry, "/")
		from, excludes := strings.CutPrefix(from, "~")
		if (from == "*" || from == "" || from == namespace || from == "." && client.In(namespace)) && matchHost(strings.ToLower(pattern), host) {
			if excludes {
				return false
			}
			listed = true
		}
	}
	return listed
}

// onPort returns the host config with only the VirtualServices that the client imports on a port.
func (p HostConfig) onPort(client *model.TrackedProxy, port uint16) HostConfig {
	hasPort := func(listener *networking.IstioEgressListener) bool { return listener.GetPort() != nil }
	if len(p.virtualServices) == 0 || !slices.ContainsFunc(p.mesh.sidecarFor(client).GetEgress(), hasPort) {
		return p
	}
	unseen := func(rule virtualService) bool { return !p.mesh.importsOn(client, rule.Ref.Namespace, p.host, port) }
	sets := p.virtualServices
	p.virtualServices = nil
	for _, set := range sets {
		if rules := slices.DeleteFunc(slices.Clone(set.rules), unseen); len(rules) > 0 {
			p.virtualServices = append(p.virtualServices, newRuleSet(rules))
		}
	}
	return p
}

// definition is ServiceFor among the definitions that the client imports, if it imports any.
func (r Resolver) definition(p HostConfig) *model.Service {
	if len(p.services) < 2 {
		return p.ServiceFor(r.Client)
	}
	imported := p
	imported.services = slices.DeleteFunc(slices.Clone(p.services), func(s *model.Service) bool { return !p.mesh.imports(r.Client, s.Namespace, s.Host) })
	if service := imported.ServiceFor(r.Client); service != nil {
		return service
	}
	return p.ServiceFor(r.Client)
}
