package resolve

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// RouteSet is an ir.RouteSet under one of its hosts.
type RouteSet = HostRule[*ir.RouteSet]

// RouteSetOf leaves the host unset.
func RouteSetOf(spec *ir.RouteSet) RouteSet { return RouteSet{Source: spec.Source, Object: spec} }

// routedHosts returns, in full, the hosts that a RouteSet routes for the mesh.
func (index *ConfigIndex) routedHosts(rule RouteSet) []string {
	return index.meshHosts(rule, len(rule.Object.HTTP))
}

// streamHosts is routedHosts for TLS and TCP.
func (index *ConfigIndex) streamHosts(rule RouteSet) []string {
	return index.meshHosts(rule, len(rule.Object.TLS)+len(rule.Object.TCP))
}

func (index *ConfigIndex) meshHosts(rule RouteSet, routes int) (hosts []string) {
	if rule.Object.Gateways.IncludeMesh() && routes > 0 && !rule.Object.Merges {
		for _, host := range rule.Object.Hosts {
			hosts = append(hosts, index.Mesh.FullHost(host, rule.Ref.Namespace))
		}
	}
	return hosts
}

// ObjectName is how a route names the rule as its delegate.
func (r HostRule[S]) ObjectName() ir.ObjectName {
	return ir.ObjectName{Namespace: r.Ref.Namespace, Name: r.Ref.Name}
}

// delegateNames yields what a RouteSet delegates to.
func delegateNames(root RouteSet) iter.Seq[ir.ObjectName] {
	return func(yield func(ir.ObjectName) bool) {
		for _, route := range root.Object.HTTP {
			if route.Delegate.IsSet() && !yield(route.Delegate.Get()) {
				return
			}
		}
	}
}

// editDelegation enters a RouteSet as a delegate or as a root, or takes it out.
func (index *ConfigIndex) editDelegation(rule RouteSet, present bool) {
	if len(rule.Object.Hosts) == 0 {
		index.delegates = index.delegates.with(rule.ObjectName().String(), rule, present)
	} else {
		for name := range delegateNames(rule) {
			index.roots = index.roots.with(keyOf(name.String(), rule.ObjectName().String()), rule, present)
		}
	}
}

// RootsOf yields the RouteSets that delegate to a name.
func (index *ConfigIndex) RootsOf(delegate ir.ObjectName) iter.Seq[RouteSet] {
	return index.roots.under(keyOf(delegate.String(), ""))
}

// delegatesOf returns the delegates that the given rules name and that exist.
func (index *ConfigIndex) delegatesOf(roots HostRules[*ir.RouteSet]) map[ir.ObjectName]RouteSet {
	if index.delegates.len() == 0 || len(roots) == 0 {
		return nil
	}
	delegates := map[ir.ObjectName]RouteSet{}
	for root := range roots.All() {
		for name := range delegateNames(root) {
			if delegate := index.delegates.get(name.String()); delegate.Source != nil {
				delegates[name] = delegate
			}
		}
	}
	return delegates
}

// Delegate finds the target of a route's delegation, if it is exported to the root's namespace.
func (hostConfig HostConfig) Delegate(root RouteSet, route *ir.HTTPRoute) (RouteSet, bool) {
	delegate, found := hostConfig.delegates[route.Delegate.Get()]
	return delegate, found && hostConfig.ExportsRoutes(delegate, root.Ref.Namespace)
}

// ExportsRoutes reports whether the clients of a namespace may get a RouteSet.
func (hostConfig HostConfig) ExportsRoutes(rule RouteSet, namespace string) bool {
	return hostConfig.exportOfRoutes(rule).Includes(rule.Ref.Namespace, namespace)
}

func (hostConfig HostConfig) exportOfRoutes(rule RouteSet) model.ExportTo {
	return exportOr(rule.Object.ExportTo, hostConfig.Mesh.Config.RouteExportTo)
}

// RouteSetFor returns the one RouteSet that a client gets. The most
// specific host wins; then a rule exported to the client's namespace by name or
// as ".", then a public one from that namespace, then the oldest.
func (r Resolver) RouteSetFor(hostConfig HostConfig) (best RouteSet, found bool) {
	client := r.Client
	rank := func(rule RouteSet) int {
		rank := 0
		if hostConfig.ExportsRoutes(rule, "") { // It is public.
			rank += 2
		}
		if !client.In(rule.Ref.Namespace) {
			rank++
		}
		return rank
	}
	for rule := range hostConfig.RouteSets.All() {
		if !client.Sees(hostConfig.exportOfRoutes(rule), rule.Ref.Namespace) || !r.Imports(rule.Ref.Namespace, hostConfig.Host) {
			continue
		}
		if !found || rule.Pattern == best.Pattern && rank(rule) < rank(best) {
			best, found = rule, true
		}
	}
	return best, found
}

// Delegates yields the RouteSets that have no hosts.
func (index *ConfigIndex) Delegates() iter.Seq[RouteSet] { return index.delegates.under("") }
