package plan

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

func (r *Rules) addVirtualService(object *config.Object, spec *networking.VirtualService) {
	if len(spec.GetHosts()) == 0 {
		r.delegates[objectName{object.Ref.Namespace, object.Ref.Name}] = virtualService{Object: object, spec: spec}
	} else if config.ForMesh(spec.GetGateways()) && len(spec.GetHttp()) > 0 {
		for _, host := range spec.GetHosts() {
			r.virtualServices.add(object, spec, r.mesh.fullHost(host, object.Ref.Namespace))
		}
	}
}

type objectName struct {
	namespace, name string
}

func delegateName(root virtualService, route *networking.HTTPRoute) objectName {
	return objectName{cmp.Or(route.GetDelegate().GetNamespace(), root.Ref.Namespace), route.GetDelegate().GetName()}
}

// delegatesOf returns the delegates that the given rules name and that exist.
func (r *Rules) delegatesOf(roots []virtualService) []virtualService {
	var delegates []virtualService
	for _, root := range roots {
		for _, route := range root.spec.GetHttp() {
			if route.GetDelegate() == nil {
				continue
			}
			if delegate, ok := r.delegates[delegateName(root, route)]; ok {
				delegates = append(delegates, delegate)
			}
		}
	}
	return delegates
}

// delegate finds the target of a route's delegation, if it is exported to the root's namespace.
func (p Plan) delegate(root virtualService, route *networking.HTTPRoute) (virtualService, bool) {
	for _, delegate := range p.delegates {
		if (objectName{delegate.Ref.Namespace, delegate.Ref.Name}) == delegateName(root, route) {
			return delegate, p.exportsRoutes(delegate, root.Ref.Namespace)
		}
	}
	return virtualService{}, false
}

func (p Plan) exportsRoutes(rule virtualService, namespace string) bool {
	return p.exportOfRoutes(rule).Includes(rule.Ref.Namespace, namespace)
}

func (p Plan) exportOfRoutes(rule virtualService) model.ExportTo {
	return exportOr(rule.spec.GetExportTo(), p.mesh.config.GetDefaultVirtualServiceExportTo())
}

// virtualServiceFor returns the one VirtualService that a client gets. The most
// specific host wins; then a rule exported to the client's namespace by name or
// as ".", then a public one from that namespace, then the oldest.
func (p Plan) virtualServiceFor(client *model.Viewer) (best virtualService, found bool) {
	rank := func(rule virtualService) int {
		return model.TrueFirst(!p.exportsRoutes(rule, ""), true)*2 + model.TrueFirst(client.In(rule.Ref.Namespace), true)
	}
	for _, rule := range p.virtualServices {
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

func (b branch) selects(client *model.Viewer, port uint16) bool {
	return selects(b.rootMatch, client, port) && selects(b.match, client, port)
}

// branches yields a VirtualService's branches in order. A route whose delegate
// is missing is yielded as it is: it has no destination, so its calls fail, and
// do not fall through to a route that was not meant for them.
func (p Plan) branches(root virtualService) iter.Seq[branch] {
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
