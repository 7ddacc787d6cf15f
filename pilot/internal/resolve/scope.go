package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

var noScope = &ir.Scope{}

// scope returns the Scope which selects the client, else its namespace's, else the mesh's, else an empty one.
func (r Resolver) scope() *ir.Scope {
	mesh := r.Catalog.Mesh()
	if !mesh.hasScopes || r.Client.IsGateway() {
		return noScope
	}
	scopesOf := func(namespace string) *NamespaceRules[*ir.Scope] {
		return r.Catalog.Lookup(Key{Kind: ScopesKey, Namespace: namespace}).(*NamespaceRules[*ir.Scope])
	}
	own := scopesOf(r.Client.Namespace())
	if scope := cmp.Or(own.Selecting(r.Client).Object, own.NamespaceWide().Object); scope != nil {
		return scope
	}
	return cmp.Or(scopesOf(mesh.RootNamespace()).NamespaceWide().Object, noScope)
}

func (r Resolver) egress() []ir.Egress { return r.scope().Egress }

// Imports is ImportsOn for any port.
func (r Resolver) Imports(namespace, host string) bool {
	egress := r.egress()
	return len(egress) == 0 || slices.ContainsFunc(egress, func(e ir.Egress) bool { return lists(e, r.Client, namespace, host) })
}

// ImportsOn reports whether a client's Scope lets it see what a namespace says of a port
// of a host. That limits what it can dial and what a wildcard covers. Clusters stay available
// by name, since an imported route may lead anywhere.
func (r Resolver) ImportsOn(namespace, host string, port uint16) bool {
	egress := r.egress()
	onPort := func(e ir.Egress) bool { return e.Port.Get() == uint32(port) }
	taken := slices.ContainsFunc(egress, onPort)
	return len(egress) == 0 || slices.ContainsFunc(egress, func(e ir.Egress) bool {
		return (onPort(e) || !taken && !e.Port.IsSet()) && lists(e, r.Client, namespace, host)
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

// RouteSetOn is RouteSetFor among those that the client imports on a port.
func (r Resolver) RouteSetOn(hostConfig HostConfig, port uint16) (RouteSet, bool) {
	if len(hostConfig.RouteSets) == 0 || !slices.ContainsFunc(r.egress(), func(e ir.Egress) bool { return e.Port.IsSet() }) {
		return r.RouteSetFor(hostConfig)
	}
	unseen := func(rule RouteSet) bool { return !r.ImportsOn(rule.Ref.Namespace, hostConfig.Host, port) }
	sets := hostConfig.RouteSets
	hostConfig.RouteSets = nil
	for _, set := range sets {
		if rules := slices.DeleteFunc(slices.Clone(set.Rules), unseen); len(rules) > 0 {
			hostConfig.RouteSets = append(hostConfig.RouteSets, newPatternRules(rules))
		}
	}
	return r.RouteSetFor(hostConfig)
}

// definition is ServiceFor among the definitions that the client imports, if it imports any.
func (r Resolver) definition(hostConfig HostConfig) *model.DescribedService {
	if len(hostConfig.Services) < 2 {
		return hostConfig.ServiceFor(r.Client)
	}
	imported := hostConfig
	imported.Services = slices.DeleteFunc(slices.Clone(hostConfig.Services), func(s *model.DescribedService) bool { return !r.Imports(s.Namespace, s.Host) })
	if service := imported.ServiceFor(r.Client); service != nil {
		return service
	}
	return hostConfig.ServiceFor(r.Client)
}

// definitions is the services of a host.
type definitions []*model.DescribedService

// Equal implements Input.
func (d definitions) Equal(other Input) bool {
	return slices.EqualFunc(d, other.(definitions), (*model.DescribedService).Equal)
}

// definitionOf is definition for one who reads none of the host's rules, and so is spared their edits.
func (r Resolver) definitionOf(host string) *model.DescribedService {
	services := r.Catalog.Lookup(Key{Kind: DefinitionsKey, Name: host}).(definitions)
	return r.definition(HostConfig{Host: host, Mesh: r.Catalog.Mesh(), Services: services})
}
