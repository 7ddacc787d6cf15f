package resolve

import (
	"cmp"
	"iter"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

type virtualService = hostRule[*networking.VirtualService]

// matchForMesh applies a match's gateways, which replace those of its VirtualService.
func matchForMesh(spec *networking.VirtualService, match *networking.HTTPMatchRequest) bool {
	if len(match.GetGateways()) > 0 {
		return config.ForMesh(match.GetGateways())
	}
	return config.ForMesh(spec.GetGateways())
}

// routedHosts returns, in full, the hosts that a VirtualService routes for the mesh.
func (r *ConfigIndex) routedHosts(rule virtualService) (hosts []string) {
	if config.ForMesh(rule.spec.GetGateways()) && len(rule.spec.GetHttp()) > 0 {
		for _, host := range rule.spec.GetHosts() {
			hosts = append(hosts, r.mesh.fullHost(host, rule.Ref.Namespace))
		}
	}
	return hosts
}

type objectName struct {
	namespace, name string
}

func (n objectName) String() string { return n.namespace + "/" + n.name }

func (r hostRule[S]) name() objectName { return objectName{r.Ref.Namespace, r.Ref.Name} }

func delegateName(root virtualService, route *networking.HTTPRoute) objectName {
	return objectName{cmp.Or(route.GetDelegate().GetNamespace(), root.Ref.Namespace), route.GetDelegate().GetName()}
}

// delegateNames yields what a VirtualService delegates to.
func delegateNames(root virtualService) iter.Seq[objectName] {
	return func(yield func(objectName) bool) {
		for _, route := range root.spec.GetHttp() {
			if route.GetDelegate() != nil && !yield(delegateName(root, route)) {
				return
			}
		}
	}
}

// editDelegation enters a VirtualService as a delegate or as a root, or takes it out.
func (r *ConfigIndex) editDelegation(rule virtualService, present bool) {
	if len(rule.spec.GetHosts()) == 0 {
		r.delegates = r.delegates.with(rule.name().String(), rule, present)
	} else if config.ForMesh(rule.spec.GetGateways()) {
		for name := range delegateNames(rule) {
			r.roots = r.roots.with(keyOf(name.String(), rule.name().String()), rule, present)
		}
	}
}

// rootsOf yields the mesh's VirtualServices that delegate to a name.
func (r *ConfigIndex) rootsOf(delegate objectName) iter.Seq[virtualService] {
	return r.roots.under(keyOf(delegate.String(), ""))
}

// delegatesOf returns the delegates that the given rules name and that exist.
func (r *ConfigIndex) delegatesOf(roots hostRules[*networking.VirtualService]) map[objectName]virtualService {
	if r.delegates.len() == 0 || len(roots) == 0 {
		return nil
	}
	delegates := map[objectName]virtualService{}
	for root := range roots.all() {
		for name := range delegateNames(root) {
			if delegate := r.delegates.get(name.String()); delegate.Object != nil {
				delegates[name] = delegate
			}
		}
	}
	return delegates
}

// delegate finds the target of a route's delegation, if it is exported to the root's namespace.
func (p HostConfig) delegate(root virtualService, route *networking.HTTPRoute) (virtualService, bool) {
	delegate, found := p.delegates[delegateName(root, route)]
	return delegate, found && p.exportsRoutes(delegate, root.Ref.Namespace)
}

func (p HostConfig) exportsRoutes(rule virtualService, namespace string) bool {
	return p.exportOfRoutes(rule).Includes(rule.Ref.Namespace, namespace)
}

func (p HostConfig) exportOfRoutes(rule virtualService) model.ExportTo {
	return exportOr(rule.spec.GetExportTo(), p.mesh.config.GetDefaultVirtualServiceExportTo())
}

// virtualServiceFor returns the one VirtualService that a client gets. The most
// specific host wins; then a rule exported to the client's namespace by name or
// as ".", then a public one from that namespace, then the oldest.
func (p HostConfig) virtualServiceFor(client *model.TrackedProxy) (best virtualService, found bool) {
	rank := func(rule virtualService) int {
		return model.TrueFirst(!p.exportsRoutes(rule, ""), true)*2 + model.TrueFirst(client.In(rule.Ref.Namespace), true)
	}
	for rule := range p.virtualServices.all() {
		if !client.Sees(p.exportOfRoutes(rule), rule.Ref.Namespace) || !p.mesh.imports(client, rule.Ref.Namespace, p.host) {
			continue
		}
		if !found || rule.pattern == best.pattern && rank(rule) < rank(best) {
			best, found = rule, true
		}
	}
	return best, found
}

// branch is one match of one route, with delegation resolved.
type branch struct {
	// owner holds route and match. If it is a delegate, rootRoute and rootMatch are those that led to it.
	owner            virtualService
	route, rootRoute *networking.HTTPRoute
	match, rootMatch *networking.HTTPMatchRequest
}

func (b branch) selects(client *model.TrackedProxy, port uint16) bool {
	return selects(b.rootMatch, client, port) && selects(b.match, client, port)
}

// branches yields a VirtualService's branches in order. A route whose delegate
// is missing is yielded as it is: it has no destination, so its calls fail, and
// do not fall through to a route that was not meant for them.
func (p HostConfig) branches(root virtualService) iter.Seq[branch] {
	return func(yield func(branch) bool) {
		for _, route := range root.spec.GetHttp() {
			matches := slices.DeleteFunc(matchesOf(route), func(m *networking.HTTPMatchRequest) bool { return !matchForMesh(root.spec, m) })
			delegate, delegated := p.delegate(root, route)
			if !delegated {
				for _, match := range matches {
					if !yield(branch{owner: root, route: route, match: match}) {
						return
					}
				}
				continue
			}
			for _, own := range delegate.spec.GetHttp() {
				for _, ownMatch := range matchesOf(own) {
					for _, match := range matches {
						if config.ForMesh(ownMatch.GetGateways()) && !yield(branch{delegate, own, route, ownMatch, match}) {
							return
						}
					}
				}
			}
		}
	}
}

// matchesOf returns a copy of a route's matches, or one nil match if it has none.
func matchesOf(route *networking.HTTPRoute) []*networking.HTTPMatchRequest {
	if len(route.GetMatch()) == 0 {
		return []*networking.HTTPMatchRequest{nil}
	}
	return slices.Clone(route.GetMatch())
}
