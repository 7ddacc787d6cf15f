package resolve

import (
	"cmp"
	"iter"
	"net/http"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

var misdirected = model.ListOf(RouteRule{
	Name: "misdirected", HTTPAction: ir.HTTPAction{DirectResponse: ir.Some(ir.DirectResponse{Status: http.StatusMisdirectedRequest})},
})

func widerPatterns(domain string, server BoundServer, rules model.List[RouteRule]) []string {
	if server.Server == nil || !server.Isolated {
		return nil
	}
	for rule := range rules.All() {
		if rule.Match == (ir.RequestMatch{}) {
			return nil
		}
	}
	return PatternsOver(domain)[1:]
}

// GatewayBranches returns a host's branches in the order in which they are tried.
func (r Resolver) GatewayBranches(host GatewayHost) (branches []Branch) {
	sets := slices.Clone(host.Sets)
	slices.SortStableFunc(sets, func(a, b ServedRoutes) int { return byAgeAndNamespace(a.RouteSet, b.RouteSet) })
	merges := false
	for i, set := range sets {
		if i > 0 && set.Object == sets[i-1].Object && set.server.Gateway == sets[i-1].server.Gateway {
			continue
		}
		merges = merges || set.Object.Merges
		for b := range r.withDelegates(set.RouteSet).branchesAt(set.RouteSet, set.server.Gateway.Name) {
			if len(branches) < ir.MaxRoutes && b.Selects(r.Client, set.server.Port) {
				branches = append(branches, b)
			}
		}
	}
	if merges {
		slices.SortStableFunc(branches, bySpecificity)
	} else if len(sets) > 1 { // One VirtualService's last resort must not hide the next one's routes.
		takesAll := func(b Branch) bool { match, _ := b.Request(); return match == ir.RequestMatch{} }
		slices.SortStableFunc(branches, func(a, b Branch) int { return model.TrueFirst(!takesAll(a), !takesAll(b)) })
	}
	return branches
}

func (r Resolver) withDelegates(root RouteSet) HostConfig {
	config := HostConfig{Mesh: r.Catalog.Mesh()}
	for name := range delegateNames(root) {
		if delegate := r.DelegateNamed(name); delegate.Source != nil {
			if config.delegates == nil {
				config.delegates = map[ir.ObjectName]RouteSet{}
			}
			config.delegates[name] = delegate
		}
	}
	return config
}

// DelegateNamed returns a delegate, wherever it is exported to, or the zero value.
func (r Resolver) DelegateNamed(name ir.ObjectName) RouteSet {
	return r.Catalog.Lookup(Key{Kind: DelegateKey, Name: name.String()}).(namedDelegate).RouteSet
}

func (r Resolver) gatewayRules(host GatewayHost) model.List[RouteRule] {
	if host.Server.Server == nil {
		return misdirected
	}
	return model.ListOf(r.GatewayRules(host.Server, r.GatewayBranches(host)...)...)
}

// GatewayRules returns what a server makes of some branches.
func (r Resolver) GatewayRules(server BoundServer, branches ...Branch) []RouteRule {
	scheme := "http"
	if server.TLS.IsSet() {
		scheme = "https"
	}
	lower := func(rule RouteRule) RouteRule {
		if redirect := rule.Redirect.Get(); redirect.PortFromRequest {
			redirect.Scheme = cmp.Or(redirect.Scheme, scheme) // It tells which port goes without saying.
			rule.Redirect = ir.Some(redirect)
		}
		return r.lowerRule(rule)
	}
	return r.rulesOf(HostConfig{Mesh: r.Catalog.Mesh()}, slices.Values(branches), xds.ClusterName{Port: server.Port}, lower)
}

// DomainFor returns the one of some domains or server names that Envoy chooses for a host.
func DomainFor(domains iter.Seq[string], host string) (best string, found bool) {
	for domain := range domains {
		if domain == host {
			return domain, true
		}
		if matchHost(domain, host) && len(domain) > len(best) {
			best, found = domain, true
		}
	}
	return best, found
}
