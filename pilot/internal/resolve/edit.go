package resolve

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Affected names the hosts whose host configs an edit may have changed.
type Affected struct {
	// Hosts may start with "*". A lone "*" covers the made-up hosts too.
	Hosts []string
	// Namespaces stands for the hosts of their services.
	Namespaces []string
	// Scopes holds, in order, the namespaces whose Scopes changed, so that their clients may see other hosts.
	Scopes []string
}

// edit is one batch of changes on its way through the indexes.
type edit struct {
	// objects holds both the old and the new versions, and gone the old ones.
	objects []ir.Object
	gone    map[*ir.Source]bool
}

// edited returns a list without the entries that are gone and with the new ones, the oldest first.
func edited[R ir.Object](e edit, list, changed []R) []R {
	list = slices.DeleteFunc(slices.Concat(list, changed), func(rule R) bool { return e.gone[rule.Origin()] })
	slices.SortStableFunc(list, ByAge)
	return list
}

// ByAge orders objects as conflicts are settled, the oldest first.
func ByAge[R ir.Object](first, second R) int {
	a, b := first.Origin(), second.Origin()
	if order := a.Created.Compare(b.Created); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace))
}

// With returns the rules after some edits. It looks only at the edited objects,
// and at those that share a host or a selector with them.
func (r *ConfigIndex) With(edits ir.Edits) (*ConfigIndex, Affected) {
	next, e := *r, edit{gone: map[*ir.Source]bool{}}
	for key, object := range edits {
		old := r.objects.get(key)
		if old == object {
			continue
		}
		next.objects = next.objects.with(key, object, object != nil)
		if old != nil {
			e.gone[old.Origin()] = true
			next.enter(&e, old)
		}
		if object != nil {
			next.enter(&e, object)
		}
	}

	var affected Affected
	next.editHostRules(e, &affected)
	next.editWorkloadRules(e, &affected)
	if !next.Mesh.sameForAll(r.Mesh) {
		affected = Affected{Hosts: []string{"*"}, Scopes: affected.Scopes}
	}
	return &next, affected
}

// enter applies an object that concerns the whole mesh, and leaves any other to the indexes.
func (r *ConfigIndex) enter(e *edit, object ir.Object) {
	present := !e.gone[object.Origin()]
	switch object := object.(type) {
	case *ir.Unread:
		r.Mesh.unread = r.Mesh.unread.with(keyOf(unreadScope(object.MayHold, object.Ref.Namespace), object.Ref.Name), true, present)
	case *ir.Mesh:
		if present {
			r.Mesh.Config = object
		} else if r.Mesh.Config == object {
			r.Mesh.Config = ir.DefaultMesh
		}
	default:
		e.objects = append(e.objects, object)
	}
}

func (r *ConfigIndex) editHostRules(e edit, affected *Affected) {
	governed, routed := map[string][]BackendPolicy{}, map[string][]RouteSet{}
	var delegates []ir.ObjectName
	for _, object := range e.objects {
		switch spec := object.(type) {
		case *ir.BackendPolicy:
			host := r.Mesh.FullHost(spec.Host, spec.Ref.Namespace)
			governed[host] = append(governed[host], BackendPolicy{spec.Source, indexSubsets(spec), host})
		case *ir.RouteSet:
			rule := RouteSetOf(spec)
			r.editDelegation(rule, !e.gone[spec.Source])
			if len(spec.Hosts) == 0 {
				delegates = append(delegates, rule.ObjectName())
			}
			for _, rule.Pattern = range r.routedHosts(rule) {
				routed[rule.Pattern] = append(routed[rule.Pattern], rule)
			}
		}
	}
	r.backendPolicies, r.routeSets = r.backendPolicies.with(e, governed), r.routeSets.with(e, routed)

	affected.Hosts = slices.AppendSeq(slices.AppendSeq(affected.Hosts, maps.Keys(governed)), maps.Keys(routed))
	for _, name := range delegates {
		for root := range r.RootsOf(name) {
			affected.Hosts = append(affected.Hosts, r.routedHosts(root)...)
		}
	}
}

func (r *ConfigIndex) editWorkloadRules(e edit, affected *Affected) {
	var sidecars, peers, policies []selection
	r.Mesh.Scopes, sidecars = r.Mesh.Scopes.with(e, func(spec *ir.Scope) model.Labels { return spec.Selector })
	r.Mesh.PeerAuthentications, peers = r.Mesh.PeerAuthentications.with(e, func(spec *ir.PeerAuthentication) model.Labels { return spec.Selector })
	r.authorization, policies = r.authorization.with(e, func(spec *ir.Authorization) model.Labels { return spec.Selector })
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
