package analysis

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// routeSetVerdicts says which of a host's VirtualServices the client gets, and why not the others.
func routeSetVerdicts(r resolve.Resolver, route xds.ClusterName) (verdicts []report.Verdict) {
	p := r.Host(route.Host)
	winner, _ := r.RouteSetOn(p, route.Port)
	for rule := range p.RouteSets.All() {
		verdict := report.Verdict{Rule: rule.Ref.String()}
		switch {
		case rule == winner:
			if !hasRouteIn(r, p, rule, route.Port) {
				verdict.LostBecause = "none of its routes is for this client and port"
			}
		case !p.ExportsRoutes(rule, r.Client.Namespace()):
			verdict.LostBecause = notExported(r.Client)
		case !r.ImportsOn(rule.Ref.Namespace, route.Host, route.Port):
			verdict.LostBecause = "the client's Sidecar does not import it"
		case rule.Pattern != winner.Pattern:
			verdict.LostBecause = "its host " + rule.Pattern + " is less specific"
		default:
			verdict.LostBecause = "only one applies, and " + winner.Name() + " comes first by namespace or age"
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func hasRouteIn(r resolve.Resolver, p resolve.HostConfig, root resolve.RouteSet, port uint16) bool {
	for b := range p.Branches(root) {
		if b.Selects(r.Client, port) {
			return true
		}
	}
	return false
}

// backendPolicyVerdicts says which of a cluster's DestinationRules the client gets, and why not the others.
func backendPolicyVerdicts(r resolve.Resolver, name xds.ClusterName) (verdicts []report.Verdict) {
	to, ok := r.Destination(name)
	if !ok {
		return nil
	}
	p := to.Host
	winners := p.BackendPoliciesFor(r.Client, to.Service.Namespace)
	for rule := range p.BackendPolicies.All() {
		verdict := report.Verdict{Rule: rule.Ref.String()}
		switch namespace := rule.Ref.Namespace; {
		case slices.Contains(winners, rule):
		case !p.AppliesTo(rule, r.Client) && rule.Spec.Selector.IsSet():
			verdict.LostBecause = "its workloadSelector does not select the client"
		case !p.AppliesTo(rule, r.Client):
			verdict.LostBecause = notExported(r.Client)
		case namespace != r.Client.Namespace() && namespace != to.Service.Namespace && namespace != p.Mesh.RootNamespace():
			verdict.LostBecause = "it is not in the client's namespace, the service's or the root"
		case len(winners) > 0 && namespace == winners[0].Ref.Namespace:
			verdict.LostBecause = "its host " + rule.Pattern + " is less specific"
		default:
			verdict.LostBecause = "the client's namespace comes first, then the service's, then the root"
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func notExported(client *model.TrackedProxy) string {
	return "it is not exported to namespace " + client.Namespace()
}
