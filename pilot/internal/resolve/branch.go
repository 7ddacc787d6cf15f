package resolve

import (
	"iter"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Branch is one match of one route, with delegation resolved.
type Branch struct {
	// Owner holds Route and Match, at these places. MatchIndex is -1 for a route without matches.
	Owner                  RouteSet
	Route                  *ir.HTTPRoute
	Match                  *ir.HTTPMatch
	RouteIndex, MatchIndex int
	// If Owner is a delegate, these led to it. Otherwise RootRoute and RootMatch point to zero values.
	Root      RouteSet
	RootRoute *ir.HTTPRoute
	RootMatch *ir.HTTPMatch
}

var (
	noRoute  = &ir.HTTPRoute{}
	anyMatch = &ir.HTTPMatch{}
)

// Selects applies the conditions that only the control plane can check.
func (b Branch) Selects(client *model.TrackedProxy, port uint16) bool {
	return selects(b.RootMatch.Caller, client, port) && selects(b.Match.Caller, client, port)
}

func selects(caller ir.Caller, client *model.TrackedProxy, port uint16) bool {
	return (caller.Port == 0 || caller.Port == port) && (caller.Namespace == "" || client.In(caller.Namespace)) && client.Matches(caller.Labels)
}

// Request returns the conditions that are left to the client. It reports false
// if a delegate's path is not within its root's, and the branch is then left out.
func (b Branch) Request() (ir.RequestMatch, bool) { return b.Match.Under(b.RootMatch.RequestMatch) }

// Branches yields a RouteSet's branches in order. A route whose delegate
// is missing is yielded as it is: it has no destination, so its calls fail, and
// do not fall through to a route that was not meant for them.
func (hostConfig HostConfig) Branches(root RouteSet) iter.Seq[Branch] {
	return hostConfig.branchesAt(root, "")
}

// branchesAt is Branches for a gateway, or for the mesh given "".
func (hostConfig HostConfig) branchesAt(root RouteSet, gateway string) iter.Seq[Branch] {
	return func(yield func(Branch) bool) {
		for i := range root.Object.HTTP {
			own := branchesOf(root, i, gateway)
			delegate, delegated := hostConfig.Delegate(root, &root.Object.HTTP[i])
			if !delegated {
				for _, b := range own {
					if !yield(b) {
						return
					}
				}
				continue
			}
			for j := range delegate.Object.HTTP {
				for _, b := range branchesOf(delegate, j, gateway) {
					for _, parent := range own {
						b.Root, b.RootRoute, b.RootMatch = root, parent.Route, parent.Match
						if !yield(b) {
							return
						}
					}
				}
			}
		}
	}
}

func branchesOf(set RouteSet, routeIndex int, gateway string) (branches []Branch) {
	b := Branch{Owner: set, Route: &set.Object.HTTP[routeIndex], RouteIndex: routeIndex, RootRoute: noRoute, RootMatch: anyMatch}
	if len(b.Route.Matches) == 0 {
		b.Match, b.MatchIndex = anyMatch, -1
		return []Branch{b}
	}
	for i := range b.Route.Matches {
		b.Match, b.MatchIndex = &b.Route.Matches[i], i
		if b.Match.Gateways.Allow(gateway) {
			branches = append(branches, b)
		}
	}
	return branches
}
