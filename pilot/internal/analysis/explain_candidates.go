package analysis

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// routeSetCandidates says which of a host's routes the client gets, and why not the others.
func routeSetCandidates(r resolve.Resolver, hostConfig resolve.HostConfig, route xds.ClusterName) (candidates []report.Candidate) {
	winner, _ := r.RouteSetOn(hostConfig, route.Port)
	merged := r.MergedRoutes(hostConfig, route.Port)
	for _, rule := range hostConfig.Merging() {
		candidate := report.Candidate{Rule: rule.Ref.String()}
		switch {
		case slices.Contains(merged, rule):
		case winner.Pattern == route.Host:
			candidate.LostBecause = winner.Name() + " names the same host, and comes first"
		default:
			candidate.LostBecause = "it is for another port, protocol or namespace, or the client's namespace has routes of its own"
		}
		if len(rule.Object.HTTP) > 0 || candidate.LostBecause == "" {
			candidates = append(candidates, candidate)
		}
	}
	for rule := range hostConfig.RouteSets.All() {
		candidate := report.Candidate{Rule: rule.Ref.String()}
		switch {
		case rule == winner && len(merged) > 0:
			candidate.LostBecause = "its host " + rule.Pattern + " is less specific"
		case rule == winner:
			if len(rule.Object.TLS)+len(rule.Object.TCP) == 0 && !hasRouteIn(r, hostConfig, rule, route.Port) {
				candidate.LostBecause = "none of its routes is for this client and port"
			}
		case !hostConfig.ExportsRoutes(rule, r.Client.Namespace()):
			candidate.LostBecause = notExported(r.Client)
		case !r.ImportsOn(rule.Ref.Namespace, route.Host, route.Port):
			candidate.LostBecause = "the client's Sidecar does not import it"
		case rule.Pattern != winner.Pattern:
			candidate.LostBecause = "its host " + rule.Pattern + " is less specific"
		default:
			candidate.LostBecause = "only one applies, and " + winner.Name() + " comes first by namespace or age"
		}
		candidates = append(candidates, candidate)
	}
	return candidates
}

func hasRouteIn(r resolve.Resolver, hostConfig resolve.HostConfig, root resolve.RouteSet, port uint16) bool {
	for b := range hostConfig.Branches(root) {
		if b.Selects(r.Client, port) {
			return true
		}
	}
	return false
}

// backendPolicyCandidates says which of a cluster's DestinationRules the client gets, and why not the others.
func backendPolicyCandidates(r resolve.Resolver, name xds.ClusterName) (candidates []report.Candidate) {
	to, ok := r.Destination(name)
	if !ok {
		return nil
	}
	hostConfig := to.Host
	winners := hostConfig.BackendPoliciesFor(r.Client, to.Service.Namespace)
	for rule := range hostConfig.BackendPolicies.All() {
		candidate := report.Candidate{Rule: rule.Ref.String()}
		switch namespace := rule.Ref.Namespace; {
		case slices.Contains(winners, rule):
		case !hostConfig.AppliesTo(rule, r.Client) && rule.Object.Selector.IsSet():
			candidate.LostBecause = "its workloadSelector does not select the client"
		case !hostConfig.AppliesTo(rule, r.Client):
			candidate.LostBecause = notExported(r.Client)
		case namespace != r.Client.Namespace() && namespace != to.Service.Namespace && namespace != hostConfig.Mesh.RootNamespace():
			candidate.LostBecause = "it is not in the client's namespace, the service's or the root"
		case len(winners) > 0 && namespace == winners[0].Ref.Namespace:
			candidate.LostBecause = "its host " + rule.Pattern + " is less specific"
		default:
			candidate.LostBecause = "the client's namespace comes first, then the service's, then the root"
		}
		candidates = append(candidates, candidate)
	}
	return candidates
}

func notExported(client *model.TrackedProxy) string {
	return "it is not exported to namespace " + client.Namespace()
}
