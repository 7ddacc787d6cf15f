package resolve

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Affected says what an edit may have changed.
type Affected struct {
	Keys []Key
	// Wildcards holds patterns that start with "*", and stand for the HostKey of each host that they cover.
	Wildcards []string
}

// AddMesh notes a change of the Mesh, which may change what a wildcard covers of any host.
func (a *Affected) AddMesh() {
	a.Keys, a.Wildcards = append(a.Keys, Key{Kind: MeshKey}), []string{"*"}
}

func (a *Affected) addHosts(patterns iter.Seq[string]) {
	for pattern := range patterns {
		if strings.HasPrefix(pattern, "*") {
			a.Wildcards = append(a.Wildcards, pattern)
		} else {
			a.Keys = append(a.Keys, Key{Kind: HostKey, Name: pattern})
		}
	}
}

// addSelections adds the empty selector too, since it has the namespace's shapes, which any edit may change.
func (a *Affected) addSelections(kind KeyKind, selections []selection) {
	for _, s := range selections {
		a.Keys = append(a.Keys, Key{kind, s.namespace, ""}, Key{kind, s.namespace, s.selector})
	}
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

// With returns the index after some edits. It looks only at the edited objects,
// and at those that share a host or a selector with them.
func (index *ConfigIndex) With(edits ir.Edits) (*ConfigIndex, Affected) {
	next, e := *index, edit{gone: map[*ir.Source]bool{}}
	next.objects = next.objects.asDraft()
	for key, object := range edits {
		old := index.objects.get(key)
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
	next.objects = next.objects.finished()

	var affected Affected
	next.editHostRules(e, &affected)
	next.editGateways(e, &affected)
	next.editWorkloadRules(e, &affected)
	next.editKeySets(e, &affected)
	if next.Mesh != index.Mesh {
		affected.AddMesh()
	}
	return &next, affected
}

// enter applies an object that concerns the whole mesh, and leaves any other to the indexes.
func (index *ConfigIndex) enter(e *edit, object ir.Object) {
	present := !e.gone[object.Origin()]
	switch object := object.(type) {
	case *ir.Unread:
		index.Mesh.unread = index.Mesh.unread.with(keyOf(unreadScope(object.MayHold, object.Ref.Namespace), object.Ref.Name), true, present)
	case *ir.Mesh:
		if present {
			index.Mesh.setConfig(object)
		} else if index.Mesh.Config == object {
			index.Mesh.setConfig(ir.DefaultMesh)
		}
	default:
		e.objects = append(e.objects, object)
	}
}

func (index *ConfigIndex) editHostRules(e edit, affected *Affected) {
	governed, routed, streamed := map[string][]BackendPolicy{}, map[string][]RouteSet{}, map[string][]RouteSet{}
	merged := map[string][]RouteSet{}
	var delegates []ir.ObjectName
	for _, object := range e.objects {
		switch spec := object.(type) {
		case *ir.BackendPolicy:
			host := index.Mesh.FullHost(spec.Host, spec.Ref.Namespace)
			governed[host] = append(governed[host], BackendPolicy{spec.Source, indexSubsets(spec), host})
		case *ir.RouteSet:
			rule := RouteSetOf(spec)
			index.editDelegation(rule, !e.gone[spec.Source])
			if len(spec.Hosts) == 0 {
				delegates = append(delegates, rule.ObjectName())
			}
			for _, host := range index.routedHosts(rule) {
				rule.Pattern = host
				routed[host] = append(routed[host], rule)
			}
			for _, host := range index.streamHosts(rule) {
				rule.Pattern = host
				streamed[host] = append(streamed[host], rule)
			}
			for _, service := range spec.Services {
				rule.Pattern = service.Host
				merged[service.Host] = slices.Compact(append(merged[service.Host], rule))
			}
			index.editDestinations(spec, !e.gone[spec.Source], affected)
		}
	}
	index.backendPolicies, index.routeSets = index.backendPolicies.with(e, governed), index.routeSets.with(e, routed)

	affected.addHosts(maps.Keys(governed))
	affected.addHosts(maps.Keys(routed))
	index.streamRoutes = index.streamRoutes.with(e, streamed)
	affected.addHosts(maps.Keys(streamed))
	index.merging = index.merging.with(e, merged)
	affected.addHosts(maps.Keys(merged))
	if len(routed) > 0 {
		affected.Keys = append(affected.Keys, Key{Kind: UndefinedRoutesKey})
	}
	for _, name := range delegates {
		for root := range index.RootsOf(name) {
			affected.addHosts(slices.Values(index.routedHosts(root)))
		}
	}
}

func (index *ConfigIndex) editWorkloadRules(e edit, affected *Affected) {
	var scopes, peers, authorizations, authentications, telemetries []selection
	index.Scopes, scopes = index.Scopes.with(e, func(spec *ir.Scope) model.Labels { return spec.Selector })
	index.PeerAuthentications, peers = index.PeerAuthentications.with(e, func(spec *ir.PeerAuthentication) model.Labels { return spec.Selector })
	index.authorizations, authorizations = index.authorizations.with(e, func(spec *ir.Authorization) model.Labels { return spec.Selector })
	index.authentications, authentications = index.authentications.with(e, func(spec *ir.RequestAuthentication) model.Labels { return spec.Selector })
	index.telemetries, telemetries = index.telemetries.with(e, func(spec *ir.Telemetry) model.Labels { return spec.Selector })
	for _, s := range scopes {
		affected.Keys = append(affected.Keys, Key{ScopesKey, s.namespace, ""})
	}
	for _, s := range peers {
		affected.Keys = append(affected.Keys, Key{PeerAuthenticationsKey, s.namespace, ""})
	}
	affected.addSelections(SelectedPeersKey, peers)
	affected.addSelections(SelectedAuthorizationsKey, authorizations)
	affected.addSelections(SelectedAuthenticationsKey, authentications)
	affected.addSelections(SelectedTelemetriesKey, telemetries)
	index.Mesh.hasScopes, index.Mesh.hasTelemetries = index.Scopes != nil, index.telemetries != nil
	index.Mesh.peerMode = modeOn(index.PeerAuthentications.Of(index.Mesh.RootNamespace()).NamespaceWide().Object, 0)
}
