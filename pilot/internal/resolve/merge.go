package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// RouteSets that merge all count for a host, where of the others one does. The Gateway API says in which order.

func byAgeAndNamespace(a, b RouteSet) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace), cmp.Compare(a.Ref.Name, b.Ref.Name))
}

// The Gateway API leaves the place of a regular expression open. Before the prefix "/", it can be reached.
var pathRanks = map[ir.TextKind]int{ir.Exact: 0, ir.Segments: 1, ir.Prefix: 1, ir.Regex: 2, ir.AnyText: 3}

func bySpecificity(first, second Branch) int {
	a, b := first.Match.RequestMatch, second.Match.RequestMatch
	hasMethod := func(m ir.RequestMatch) bool {
		return slices.ContainsFunc(m.Headers.Slice(), func(header ir.HeaderMatch) bool { return header.Name == ":method" })
	}
	if order := cmp.Or(pathRanks[a.Path.Kind]-pathRanks[b.Path.Kind], len(b.Path.Value)-len(a.Path.Value)); order != 0 {
		return order
	}
	return cmp.Or(model.TrueFirst(hasMethod(a), hasMethod(b)), b.Headers.Len()-a.Headers.Len(), b.Query.Len()-a.Query.Len())
}

// MergedRoutes returns those that the client gets for a port of a host, the oldest first. Its own namespace's come before
// the service's, and a RouteSet that names the host before both. For a config that is ForStreams, they are those of TLS and TCP.
func (r Resolver) MergedRoutes(host HostConfig, port uint16) []RouteSet {
	var consumers, producers []RouteSet
	for set := range host.merging.All() {
		onPort := func(parent ir.Destination) bool {
			return parent.Host == host.Host && (parent.Port == 0 || parent.Port == port)
		}
		switch {
		case (len(set.Object.HTTP) == 0) != host.forStreams || !slices.ContainsFunc(set.Object.Services, onPort):
		case set.Ref.Namespace == NamespaceOf(host.Host):
			producers = append(producers, set)
		case r.Client.In(set.Ref.Namespace):
			consumers = append(consumers, set)
		}
	}
	if len(consumers) == 0 {
		consumers = producers
	}
	if len(consumers) == 0 {
		return nil
	}
	if named, found := r.RouteSetOn(host, port); found && named.Pattern == host.Host {
		return nil
	}
	slices.SortStableFunc(consumers, byAgeAndNamespace)
	return consumers
}

func mergedBranches(host HostConfig, sets []RouteSet) (branches []Branch) {
	for _, set := range sets {
		branches = slices.AppendSeq(branches, host.Branches(set))
	}
	slices.SortStableFunc(branches, bySpecificity)
	return branches
}

// Merging yields all RouteSets that merge for the host, whichever clients they are for.
func (hostConfig HostConfig) Merging() []RouteSet { return slices.Collect(hostConfig.merging.All()) }
