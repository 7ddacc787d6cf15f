package resolve

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// RouteSet is an ir.RouteSet under one of its hosts.
type RouteSet = HostRule[*ir.RouteSet]

// RouteSetOf leaves the host unset.
func RouteSetOf(spec *ir.RouteSet) RouteSet { return RouteSet{Source: spec.Source, Spec: spec} }

// routedHosts returns, in full, the hosts that a RouteSet routes for the mesh.
func (r *ConfigIndex) routedHosts(rule RouteSet) (hosts []string) {
	if rule.Spec.Gateways.IncludeMesh() && len(rule.Spec.HTTP) > 0 {
		for _, host := range rule.Spec.Hosts {
			hosts = append(hosts, r.Mesh.FullHost(host, rule.Ref.Namespace))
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
		for _, route := range root.Spec.HTTP {
			if route.Delegate.IsSet() && !yield(route.Delegate.Get()) {
				return
			}
		}
	}
}

// editDelegation enters a RouteSet as a delegate or as a root, or takes it out.
func (r *ConfigIndex) editDelegation(rule RouteSet, present bool) {
	if len(rule.Spec.Hosts) == 0 {
		r.delegates = r.delegates.with(rule.ObjectName().String(), rule, present)
	} else if rule.Spec.Gateways.IncludeMesh() {
		for name := range delegateNames(rule) {
			r.roots = r.roots.with(keyOf(name.String(), rule.ObjectName().String()), rule, present)
		}
	}
}

// RootsOf yields the mesh's RouteSets that delegate to a name.
func (r *ConfigIndex) RootsOf(delegate ir.ObjectName) iter.Seq[RouteSet] {
	return r.roots.under(keyOf(delegate.String(), ""))
}

// delegatesOf returns the delegates that the given rules name and that exist.
func (r *ConfigIndex) delegatesOf(roots HostRules[*ir.RouteSet]) map[ir.ObjectName]RouteSet {
	if r.delegates.len() == 0 || len(roots) == 0 {
		return nil
	}
	delegates := map[ir.ObjectName]RouteSet{}
	for root := range roots.All() {
		for name := range delegateNames(root) {
			if delegate := r.delegates.get(name.String()); delegate.Source != nil {
				delegates[name] = delegate
			}
		}
	}
	return delegates
}

// Delegate finds the target of a route's delegation, if it is exported to the root's namespace.
func (p HostConfig) Delegate(root RouteSet, route *ir.HTTPRoute) (RouteSet, bool) {
	delegate, found := p.delegates[route.Delegate.Get()]
	return delegate, found && p.ExportsRoutes(delegate, root.Ref.Namespace)
}

// ExportsRoutes reports whether the clients of a namespace may get a RouteSet.
func (p HostConfig) ExportsRoutes(rule RouteSet, namespace string) bool {
	return p.exportOfRoutes(rule).Includes(rule.Ref.Namespace, namespace)
}

func (p HostConfig) exportOfRoutes(rule RouteSet) model.ExportTo {
	return exportOr(rule.Spec.ExportTo, p.Mesh.Config.RouteExportTo)
}

// RouteSetFor returns the one RouteSet that a client gets. The most
// specific host wins; then a rule exported to the client's namespace by name or
// as ".", then a public one from that namespace, then the oldest.
func (r Resolver) RouteSetFor(p HostConfig) (best RouteSet, found bool) {
	client := r.Client
	rank := func(rule RouteSet) int {
		return model.TrueFirst(!p.ExportsRoutes(rule, ""), true)*2 + model.TrueFirst(client.In(rule.Ref.Namespace), true)
	}
	for rule := range p.RouteSets.All() {
		if !client.Sees(p.exportOfRoutes(rule), rule.Ref.Namespace) || !r.Imports(rule.Ref.Namespace, p.Host) {
			continue
		}
		if !found || rule.Pattern == best.Pattern && rank(rule) < rank(best) {
			best, found = rule, true
		}
	}
	return best, found
}

// Delegates yields the RouteSets that have no hosts.
func (r *ConfigIndex) Delegates() iter.Seq[RouteSet] { return r.delegates.under("") }
