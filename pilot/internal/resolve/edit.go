package resolve

import (
	"cmp"
	"maps"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
)

// Edits holds the new version of each object that has changed, or nil for one that is gone.
type Edits map[config.Key]*config.Object

// Affected names the hosts whose host configs an edit may have changed.
type Affected struct {
	// Hosts may start with "*". A lone "*" covers the made-up hosts too.
	Hosts []string
	// Namespaces stands for the hosts of their services.
	Namespaces []string
	// Scopes holds, in order, the namespaces whose Sidecars changed, so that their clients may see other hosts.
	Scopes []string
}

// edit is one batch of changes on its way through the indexes.
type edit struct {
	// objects holds both the old and the new versions, and gone the old ones.
	objects []*config.Object
	gone    map[*config.Object]bool
}

// indexed is an index's entry for an object.
type indexed interface{ object() *config.Object }

// edited returns a list without the entries that are gone and with the new ones, the oldest first.
func edited[R indexed](e edit, list, changed []R) []R {
	list = slices.DeleteFunc(slices.Concat(list, changed), func(rule R) bool { return e.gone[rule.object()] })
	slices.SortStableFunc(list, byAge)
	return list
}

func byAge[R indexed](first, second R) int {
	a, b := first.object(), second.object()
	if order := a.Created.Compare(b.Created); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace))
}

// Replace returns the rules made of objects alone.
func (r *ConfigIndex) Replace(objects []*config.Object) *ConfigIndex {
	edits := make(Edits, len(objects))
	for _, object := range objects {
		edits[object.Key()] = object
	}
	next, _ := NewConfigIndex(r.mesh.Settings).With(edits)
	return next
}

// With returns the rules after some edits. It looks only at the edited objects,
// and at those that share a host or a selector with them.
func (r *ConfigIndex) With(edits Edits) (*ConfigIndex, Affected) {
	next, e := *r, edit{gone: map[*config.Object]bool{}}
	for key, object := range edits {
		old := r.objects.get(key.String())
		if old == object {
			continue
		}
		next.objects = next.objects.with(key.String(), object, object != nil)
		if old != nil {
			e.gone[old] = true
			next.enter(&e, old)
		}
		if object != nil {
			next.enter(&e, object)
		}
	}

	var affected Affected
	next.editHostRules(e, &affected)
	next.editWorkloadRules(e, &affected)
	if !next.mesh.sameForAll(r.mesh) {
		affected = Affected{Hosts: []string{"*"}, Scopes: affected.Scopes}
	}
	return &next, affected
}

// enter applies an object that concerns the whole mesh, and leaves any other to the indexes.
func (r *ConfigIndex) enter(e *edit, object *config.Object) {
	meshConfig, isMeshConfig := object.Spec.(*meshv1.MeshConfig)
	switch {
	case object.Unread:
		r.mesh.unread = r.mesh.unread.with(keyOf(unreadScope(object.Ref.Kind, object.Ref.Namespace), object.Ref.Name), true, !e.gone[object])
	case !isMeshConfig:
		e.objects = append(e.objects, object)
	case !e.gone[object]:
		r.mesh.config = meshConfig
	case r.mesh.config == meshConfig:
		r.mesh.config = nil
	}
}

func (r *ConfigIndex) editHostRules(e edit, affected *Affected) {
	governed, routed := map[string][]destinationRule{}, map[string][]virtualService{}
	var delegates []objectName
	for _, object := range e.objects {
		switch spec := object.Spec.(type) {
		case *networking.DestinationRule:
			host := r.mesh.fullHost(spec.GetHost(), object.Ref.Namespace)
			governed[host] = append(governed[host], destinationRule{object, indexSubsets(spec), host})
		case *networking.VirtualService:
			rule := virtualService{Object: object, spec: spec}
			r.editDelegation(rule, !e.gone[object])
			if len(spec.GetHosts()) == 0 {
				delegates = append(delegates, rule.name())
			}
			for _, rule.pattern = range r.routedHosts(rule) {
				routed[rule.pattern] = append(routed[rule.pattern], rule)
			}
		}
	}
	r.destinationRules, r.virtualServices = r.destinationRules.with(e, governed), r.virtualServices.with(e, routed)

	affected.Hosts = slices.AppendSeq(slices.AppendSeq(affected.Hosts, maps.Keys(governed)), maps.Keys(routed))
	for _, name := range delegates {
		for root := range r.rootsOf(name) {
			affected.Hosts = append(affected.Hosts, r.routedHosts(root)...)
		}
	}
}

func (r *ConfigIndex) editWorkloadRules(e edit, affected *Affected) {
	var sidecars, peers, policies []selection
	r.mesh.sidecars, sidecars = r.mesh.sidecars.with(e, func(spec *networking.Sidecar) map[string]string {
		return spec.GetWorkloadSelector().GetLabels()
	})
	r.mesh.peerAuthentications, peers = r.mesh.peerAuthentications.with(e, func(spec *security.PeerAuthentication) map[string]string {
		return spec.GetSelector().GetMatchLabels()
	})
	r.authorization, policies = r.authorization.with(e, func(spec *security.AuthorizationPolicy) map[string]string {
		return spec.GetSelector().GetMatchLabels()
	})

	affected.Scopes, affected.Namespaces = namespacesOf(sidecars), namespacesOf(peers)
	for _, namespace := range affected.Scopes {
		affected.Hosts = append(affected.Hosts, ScopeHost(namespace))
	}
	for _, namespace := range slices.Concat(affected.Namespaces, namespacesOf(policies)) {
		affected.Hosts = append(affected.Hosts, inboundHost(selection{namespace: namespace}))
	}
	for _, changed := range policies {
		affected.Hosts = append(affected.Hosts, inboundHost(changed))
	}
}

func namespacesOf(selections []selection) []string {
	namespaces := make([]string, len(selections))
	for i, s := range selections {
		namespaces[i] = s.namespace
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
