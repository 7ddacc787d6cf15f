package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/grpc"
)

const (
	callsFail = "calls that go this way fail at once with UNAVAILABLE, or HTTP status 503"
	// maxShadowers bounds the earlier matches that each is compared with.
	maxShadowers = 512
)

// routeSet checks one set, and returns the hosts that it routes for the mesh.
func (a *auditor) routeSet(set resolve.RouteSet) []string {
	if !set.Object.Gateways.IncludeMesh() {
		return nil
	}
	a.streams(set, "spec.tls", set.Object.TLS)
	a.streams(set, "spec.tcp", set.Object.TCP)
	if len(set.Object.HTTP) == 0 {
		return nil
	}
	var hosts []string
	for i, host := range set.Object.Hosts {
		hosts = append(hosts, a.mesh.FullHost(host, set.Ref.Namespace))
		a.routedHost(set.Source, model.ItemPath("spec.hosts", i), hosts[i])
	}
	a.mirrors(set)
	if len(hosts) > 0 {
		hostConfig := a.hostConfig(hosts[0])
		a.delegations(hostConfig, set)
		a.destinations(set, hosts, a.liveBranches(hostConfig, set))
	}
	return hosts
}

func (a *auditor) delegations(hostConfig resolve.HostConfig, root resolve.RouteSet) {
	for i := range root.Object.HTTP {
		route := &root.Object.HTTP[i]
		if _, ok := hostConfig.Delegate(root, route); !ok && route.Delegate.IsSet() {
			finding := root.Finding(model.Error, model.ItemPath("spec.http", i)+".delegate", a.delegateFault(root, route), callsFail)
			a.findings = append(a.findings, finding.Coded(model.CodeMissingDestination))
		}
	}
}

// delegateFault says why a route's delegate is not at hand.
func (a *auditor) delegateFault(root resolve.RouteSet, route *ir.HTTPRoute) string {
	if delegate := a.resolver(nil).DelegateNamed(route.Delegate.Get()); delegate.Source != nil {
		return delegate.Name() + " is not exported to namespace " + root.Ref.Namespace
	}
	return a.noDelegate(route.Delegate.Get())
}

// mirrors reports those that lead nowhere for the clients of the set's own namespace.
func (a *auditor) mirrors(set resolve.RouteSet) {
	for i, route := range set.Object.HTTP {
		for j, mirror := range route.Mirrors {
			host := a.mesh.FullHost(mirror.Host, set.Ref.Namespace)
			if f := a.destinationFault(sample{namespace: set.Ref.Namespace}, set, host, mirror.Destination, nil); f != (fault{}) {
				a.warn(model.CodeMissingDestination, set.Source, model.ItemPath(model.ItemPath("spec.http", i)+".mirrors", j)+".destination"+f.field, f.cause, "no copy is sent")
			}
		}
	}
}

// streams reports the destinations of TLS or TCP routes that lead nowhere for the sidecars of the set's own namespace.
func (a *auditor) streams(set resolve.RouteSet, list string, routes []ir.StreamRoute) {
	for i, route := range routes {
		for j, to := range route.Destinations {
			var dialled []uint16
			if to.Port != 0 {
				dialled = []uint16{to.Port}
			}
			if f := a.destinationFault(sample{namespace: set.Ref.Namespace}, set, a.mesh.FullHost(to.Host, set.Ref.Namespace), to.Destination, dialled); f != (fault{}) {
				a.warn(model.CodeMissingDestination, set.Source, destinationPath(model.ItemPath(list, i), j)+f.field, f.cause, "proxies close the connections that go this way")
			}
		}
	}
}

func routePath(b resolve.Branch) string { return model.ItemPath("spec.http", b.RouteIndex) }

func matchPath(b resolve.Branch) string {
	if b.MatchIndex < 0 {
		return routePath(b)
	}
	return model.ItemPath(routePath(b)+".match", b.MatchIndex)
}

// shadower is one alternative of a branch.
type shadower struct {
	branch resolve.Branch
	match  ir.RequestMatch
}

// liveBranches returns the branches that some call can take, and reports those
// that gRPC's cannot. A delegate's match is dead only if it is so under every match of the root.
func (a *auditor) liveBranches(hostConfig resolve.HostConfig, root resolve.RouteSet) []resolve.Branch {
	var live []resolve.Branch
	var earlier []shadower
	dead, routes, size := map[resolve.Branch]string{}, 0, 0
	compiled, r := ir.Regexps{}, a.resolver(sample{namespace: root.Ref.Namespace}.client())
	// A route's destinations are resolved once, however many matches lead to it.
	type dialled struct {
		route *ir.HTTPRoute
		port  uint16
	}
	resolved := map[dialled]resolve.RouteRule{}
	own := func(b resolve.Branch) resolve.Branch {
		b.Root, b.RootRoute, b.RootMatch = resolve.RouteSet{}, nil, nil
		return b
	}
	for b := range hostConfig.Branches(root) {
		match, within := b.Request()
		if !grpc.Reachable(match) {
			if within { // An Envoy's requests may take it.
				live = append(live, b)
			}
			continue
		}
		var alternatives []ir.RequestMatch
		if within {
			alternatives = grpc.LowerMatch(match, "")
		}
		rule, known := resolved[dialled{b.Route, portOf(b)}]
		if !known {
			rule = r.Lowering.Action(r.RouteRule(hostConfig, b, portOf(b)))
			resolved[dialled{b.Route, portOf(b)}] = rule
			a.hashKeys(hostConfig, b, rule.Hash)
		}
		for _, alternative := range alternatives {
			rule.Match = alternative
			size += r.Lowering.Size(rule)
		}
		routes += len(alternatives)
		if routes > ir.MaxRoutes || size > resolve.MaxRouteBytes {
			cause := fmt.Sprintf("with its delegates it expands to more than %d routes, or than a client accepts in bytes", ir.MaxRoutes)
			a.warn(model.CodeIgnored, root.Source, "spec.http", cause, "the later ones are left out")
			break
		}
		if len(alternatives) == 0 {
			dead[own(b)] = cmp.Or(dead[own(b)], "its path is not within the one that "+root.Name()+" delegates, or together they have too many withoutHeaders")
		} else if by, shadowed := shadowOf(earlier, b, alternatives, compiled); shadowed {
			place := matchPath(by)
			if by.Owner.Source != b.Owner.Source {
				place += " of " + by.Owner.Name()
			}
			dead[own(b)] = place + " comes first, and takes every call that this would"
		} else {
			live = append(live, b)
			if match.AsksAuthority() {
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
		a.warn(model.CodeOverridden, b.Owner.Source, matchPath(b), cause, "gRPC clients never use it")
	}
	return live
}

// hashKeys reports the destinations that hash on another key than their route does.
func (a *auditor) hashKeys(hostConfig resolve.HostConfig, b resolve.Branch, used ir.Optional[ir.HashKey]) {
	if !used.IsSet() {
		return
	}
	r := a.resolver(sample{namespace: b.Owner.Ref.Namespace}.client())
	for i, weighted := range b.Route.Destinations {
		to, _ := r.DestinationOf(hostConfig, b.Owner, weighted.Destination, portOf(b))
		if own := to.Hash(); own.IsSet() && own != used {
			a.warn(model.CodeOverridden, b.Owner.Source, model.ItemPath(routePath(b)+".route", i),
				"a route has one hash key, and this destination's differs from an earlier one's", "the earlier key is used for both")
		}
	}
}

// shadowOf reports whether earlier branches take all the calls of b, and returns one of them.
func shadowOf(earlier []shadower, b resolve.Branch, alternatives []ir.RequestMatch, compiled ir.Regexps) (by resolve.Branch, shadowed bool) {
	// Whatever selects the client that b asks the least of selects all of b's.
	client, port := sampleOf(b).client(), portOf(b)
	for _, match := range alternatives {
		i := slices.IndexFunc(earlier, func(s shadower) bool { return covers(s.match, match, compiled) && s.branch.Selects(client, port) })
		if i < 0 {
			return resolve.Branch{}, false
		}
		by = earlier[i].branch
	}
	return by, true
}

// sampleOf returns a client with just what a branch's matches ask for.
func sampleOf(b resolve.Branch) sample {
	return sample{cmp.Or(b.Match.Namespace, b.RootMatch.Namespace), b.RootMatch.Labels.With(b.Match.Labels)}
}

// portOf returns the dialled port that a branch asks for, or 0.
func portOf(b resolve.Branch) uint16 { return cmp.Or(b.Match.Port, b.RootMatch.Port) }

// covers reports whether m is known to match every call that other does.
func covers(m, other ir.RequestMatch, compiled ir.Regexps) bool {
	switch {
	case m.Path.Kind == ir.AnyText:
	case m.IgnoreCase && other.Path.Kind != ir.Regex:
		m.Path.Value, other.Path.Value = strings.ToLower(m.Path.Value), strings.ToLower(other.Path.Value)
	case other.IgnoreCase:
		return false
	}
	if !m.Path.Covers(other.Path, compiled) {
		return false
	}
	for need := range m.Headers.All() {
		implied := false
		for have := range other.Headers.All() {
			implied = implied || need == have || need.Name == have.Name && !need.Invert && !have.Invert && need.Covers(have.TextMatch, compiled)
		}
		if !implied {
			return false
		}
	}
	return true
}
