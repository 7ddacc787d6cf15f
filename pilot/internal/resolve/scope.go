package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// egressFor returns that of the Scope which selects a client, else of its namespace's, else of the mesh's.
func (m Mesh) egressFor(client *model.TrackedProxy) []ir.Egress {
	if m.Scopes == nil {
		return nil
	}
	own := m.Scopes.Of(client.Namespace())
	if scope := cmp.Or(own.Selecting(client).Spec, own.NamespaceWide().Spec, m.Scopes.Of(m.RootNamespace()).NamespaceWide().Spec); scope != nil {
		return scope.Egress
	}
	return nil
}

// Imports is ImportsOn for any port.
func (m Mesh) Imports(client *model.TrackedProxy, namespace, host string) bool {
	egress := m.egressFor(client)
	return len(egress) == 0 || slices.ContainsFunc(egress, func(e ir.Egress) bool { return lists(e, client, namespace, host) })
}

// ImportsOn reports whether a client's Scope lets it see what a namespace says of a port
// of a host. That limits what it can dial and what a wildcard covers. Clusters stay available
// by name, since an imported route may lead anywhere.
func (m Mesh) ImportsOn(client *model.TrackedProxy, namespace, host string, port uint16) bool {
	egress := m.egressFor(client)
	onPort := func(e ir.Egress) bool { return e.Port.Get() == uint32(port) }
	taken := slices.ContainsFunc(egress, onPort)
	return len(egress) == 0 || slices.ContainsFunc(egress, func(e ir.Egress) bool {
		return (onPort(e) || !taken && !e.Port.IsSet()) && lists(e, client, namespace, host)
	})
}

// lists reports whether one of the imports matches, and none of those that exclude.
func lists(egress ir.Egress, client *model.TrackedProxy, namespace, host string) (listed bool) {
	for _, item := range egress.Imports {
		if from := item.Namespace; (from == "*" || from == namespace || from == "." && client.In(namespace)) && matchHost(item.Host, host) {
			if item.Exclude {
				return false
			}
			listed = true
		}
	}
	return listed
}

// OnPort returns the host config with only the RouteSets that the client imports on a port.
func (p HostConfig) OnPort(client *model.TrackedProxy, port uint16) HostConfig {
	if len(p.RouteSets) == 0 || !slices.ContainsFunc(p.Mesh.egressFor(client), func(e ir.Egress) bool { return e.Port.IsSet() }) {
		return p
	}
	unseen := func(rule RouteSet) bool { return !p.Mesh.ImportsOn(client, rule.Ref.Namespace, p.Host, port) }
	sets := p.RouteSets
	p.RouteSets = nil
	for _, set := range sets {
		if rules := slices.DeleteFunc(slices.Clone(set.Rules), unseen); len(rules) > 0 {
			p.RouteSets = append(p.RouteSets, newRuleSet(rules))
		}
	}
	return p
}

// definition is ServiceFor among the definitions that the client imports, if it imports any.
func (r Resolver) definition(p HostConfig) *model.Service {
	if len(p.Services) < 2 {
		return p.ServiceFor(r.Client)
	}
	imported := p
	imported.Services = slices.DeleteFunc(slices.Clone(p.Services), func(s *model.Service) bool { return !p.Mesh.Imports(r.Client, s.Namespace, s.Host) })
	if service := imported.ServiceFor(r.Client); service != nil {
		return service
	}
	return p.ServiceFor(r.Client)
}
