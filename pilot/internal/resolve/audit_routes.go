package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	neverMatches = "no call matches, except through Envoy"
	callsFail    = "calls that go this way fail at once with UNAVAILABLE"
	// maxShadowers bounds the earlier matches that each is compared with.
	maxShadowers = 512
)

// virtualService checks one rule, and returns the hosts that it routes for the mesh.
func (a *auditor) virtualService(rule virtualService) []string {
	if !config.ForMesh(rule.spec.GetGateways()) || len(rule.spec.GetHttp()) == 0 {
		return nil
	}
	for i, route := range rule.spec.GetHttp() {
		for j, match := range route.GetMatch() {
			if matchForMesh(rule.spec, match) {
				a.conditions(rule.Object, model.ItemPath(model.ItemPath("spec.http", i)+".match", j), match)
			}
		}
	}
	var hosts []string
	for i, host := range rule.spec.GetHosts() {
		hosts = append(hosts, a.rules.mesh.fullHost(host, rule.Ref.Namespace))
		a.routedHost(rule.Object, model.ItemPath("spec.hosts", i), hosts[i])
	}
	if len(hosts) > 0 {
		p := a.HostConfig(hosts[0])
		a.delegations(p, rule)
		a.destinations(rule, hosts, a.liveBranches(p, rule))
	}
	return hosts
}

// conditions reports the parts of a match that no gRPC call meets, or that cannot be checked.
func (a *auditor) conditions(object *config.Object, path string, match *networking.HTTPMatchRequest) {
	if len(match.GetQueryParams()) > 0 {
		a.warn(object, path+".queryParams", "a gRPC call has no query", neverMatches)
	}
	for c := range conditionsOf(match) {
		field := path + "." + c.field
		const hidden = "gRPC does not route by binary headers, or by those that its transport adds"
		switch {
		case c.unseen() && c.without:
			a.warn(object, field, hidden, "gRPC clients' calls match whether they have it or not")
		case c.unseen():
			a.warn(object, field, hidden, neverMatches)
		case c.verdict("") != unmet:
		case c.header == ":method":
			a.warn(object, field, "every gRPC call is a POST", neverMatches)
		case fixedHeaders[c.header] != "":
			a.warn(object, field, fmt.Sprintf("every gRPC call is routed as having %s %q", c.header, fixedHeaders[c.header]), neverMatches)
		default:
			a.warn(object, field, "every gRPC call has this header", neverMatches)
		}
	}
}

func (a *auditor) delegations(p HostConfig, root virtualService) {
	for i, route := range root.spec.GetHttp() {
		if route.GetDelegate() == nil {
			continue
		}
		delegate, ok := p.delegate(root, route)
		if ok {
			continue
		}
		var cause string
		if delegate.Object != nil {
			cause = nameOf(delegate.Object) + " is not exported to namespace " + root.Ref.Namespace
		} else {
			cause = a.noDelegate(delegateName(root, route))
		}
		a.findings = append(a.findings, root.Finding(model.Error, model.ItemPath("spec.http", i)+".delegate", cause, callsFail))
	}
}

// places tells where branches are written. It indexes a rule when it is first asked about it.
type places struct {
	routes  map[*networking.HTTPRoute]int
	matches map[*networking.HTTPMatchRequest]int
}

func newPlaces() places {
	return places{map[*networking.HTTPRoute]int{}, map[*networking.HTTPMatchRequest]int{}}
}

func (p places) routePath(b branch) string {
	if _, indexed := p.routes[b.route]; !indexed {
		for i, route := range b.owner.spec.GetHttp() {
			p.routes[route] = i
			for j, match := range route.GetMatch() {
				p.matches[match] = j
			}
		}
	}
	return model.ItemPath("spec.http", p.routes[b.route])
}

func (p places) matchPath(b branch) string {
	path := p.routePath(b)
	if b.match == nil {
		return path
	}
	return model.ItemPath(path+".match", p.matches[b.match])
}

// shadower is one alternative of a branch.
type shadower struct {
	branch
	Match
}

// liveBranches returns the branches that some call can take, and reports the
// others. A delegate's match is dead only if it is so under every match of the root.
func (a *auditor) liveBranches(p HostConfig, root virtualService) []branch {
	var live []branch
	var earlier []shadower
	dead, routes, size := map[branch]string{}, 0, 0
	at, compiled := newPlaces(), expressions{}
	// A route's destinations are resolved once, however many matches lead to it.
	type dialled struct {
		route *networking.HTTPRoute
		port  uint16
	}
	resolved := map[dialled]RouteRule{}
	own := func(b branch) branch { return branch{owner: b.owner, route: b.route, match: b.match} }
	for b := range p.branches(root) {
		if !reachable(b.rootMatch, "") || !reachable(b.match, "") {
			continue
		}
		alternatives := narrow(b.rootMatch, b.match, "")
		rule, known := resolved[dialled{b.route, b.port()}]
		if !known {
			rule = a.resolver(sample{namespace: root.Ref.Namespace}.client()).routeRule(p, b, b.port())
			resolved[dialled{b.route, b.port()}] = rule
			a.hashKeys(p, b, rule.Hash, at)
		}
		for _, rule.Match = range alternatives {
			size += rule.size()
		}
		if routes += len(alternatives); routes > config.MaxRoutes || size > maxRouteSize {
			cause := fmt.Sprintf("with its delegates it expands to more than %d routes, or than a client accepts in bytes", config.MaxRoutes)
			a.warn(root.Object, "spec.http", cause, "the later ones are left out")
			break
		}
		if len(alternatives) == 0 {
			dead[own(b)] = cmp.Or(dead[own(b)], "its path is not within the one that "+nameOf(root.Object)+" delegates, or together they have too many withoutHeaders")
		} else if by, shadowed := shadowOf(earlier, b, alternatives, compiled); shadowed {
			place := at.matchPath(by)
			if by.owner.Object != b.owner.Object {
				place += " of " + nameOf(by.owner.Object)
			}
			dead[own(b)] = place + " comes first, and takes every call that this would"
		} else {
			if live = append(live, b); asksAuthority(b.rootMatch) || asksAuthority(b.match) {
				continue // It leaves the calls of those who dial another name.
			}
			for _, match := range alternatives[:min(len(alternatives), maxShadowers-len(earlier))] {
				earlier = append(earlier, shadower{b, match})
			}
		}
	}
	for _, b := range live {
		delete(dead, own(b))
	}
	for b, cause := range dead {
		a.warn(b.owner.Object, at.matchPath(b), cause, "gRPC clients never use it")
	}
	return live
}

// hashKeys reports the destinations that hash on another key than their route does.
func (a *auditor) hashKeys(p HostConfig, b branch, used *networking.LoadBalancerSettings_ConsistentHashLB, at places) {
	if used == nil {
		return
	}
	r := a.resolver(sample{namespace: b.owner.Ref.Namespace}.client())
	for i, weighted := range b.route.GetRoute() {
		to, _ := r.destinationOf(p, b.owner, weighted.GetDestination(), b.port())
		own := to.policy.LoadBalancer.GetConsistentHash()
		if own != nil && (own.GetHttpHeaderName() != used.GetHttpHeaderName() || own.GetUseSourceIp() != used.GetUseSourceIp()) {
			a.warn(b.owner.Object, model.ItemPath(at.routePath(b)+".route", i),
				"a route has one hash key, and this destination's differs from an earlier one's", "the earlier key is used for both")
		}
	}
}

// shadowOf reports whether earlier branches take all the calls of b, and returns one of them.
func shadowOf(earlier []shadower, b branch, alternatives []Match, compiled expressions) (by branch, shadowed bool) {
	// Whatever selects the client that b asks the least of selects all of b's.
	client, port := b.sample().client(), b.port()
	for _, match := range alternatives {
		i := slices.IndexFunc(earlier, func(s shadower) bool {
			return s.covers(match, compiled) && selects(s.rootMatch, client, port) && selects(s.match, client, port)
		})
		if i < 0 {
			return branch{}, false
		}
		by = earlier[i].branch
	}
	return by, true
}

// sample returns a client with just what the branch's matches ask for.
func (b branch) sample() sample {
	labels := map[string]string{}
	maps.Copy(labels, b.rootMatch.GetSourceLabels())
	maps.Copy(labels, b.match.GetSourceLabels())
	return sample{cmp.Or(b.match.GetSourceNamespace(), b.rootMatch.GetSourceNamespace()), model.NewLabels(labels)}
}

// port returns the dialled port that the branch asks for, or 0.
func (b branch) port() uint16 { return uint16(cmp.Or(b.match.GetPort(), b.rootMatch.GetPort())) }

// covers reports whether m is known to match every call that other does.
func (m Match) covers(other Match, compiled expressions) bool {
	switch {
	case m.Path.Kind == AnyText:
	case m.IgnoreCase && other.Path.Kind != Regex:
		m.Path.Value, other.Path.Value = strings.ToLower(m.Path.Value), strings.ToLower(other.Path.Value)
	case other.IgnoreCase:
		return false
	}
	if !m.Path.covers(other.Path, compiled) {
		return false
	}
	for need := range m.Headers.All() {
		implied := false
		for have := range other.Headers.All() {
			implied = implied || need == have || need.Name == have.Name && !need.Invert && !have.Invert && need.covers(have.TextMatch, compiled)
		}
		if !implied {
			return false
		}
	}
	return true
}
