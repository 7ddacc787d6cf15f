package resolve

import (
	"cmp"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// MaxRouteBytes keeps a route configuration within the 4 MiB that a client accepts.
const MaxRouteBytes = 4<<20 - 256<<10

// RouteConfig is the route configuration of one port of a host.
type RouteConfig struct {
	Name      xds.ClusterName
	Proxyless bool
	Rules     model.List[RouteRule]
	// Prefetch names clusters that the client should fetch, though no call goes to them yet.
	Prefetch model.List[xds.ClusterName]
}

// RouteRule is one match of an ir.HTTPRoute, with clusters in place of its destinations.
type RouteRule struct {
	Name    string
	Match   ir.RequestMatch
	Targets model.List[Target]
	Mirrors model.List[Mirror]
	// Hash is the key for targets that balance by hash.
	Hash ir.Optional[ir.HashKey]
	ir.HTTPAction
}

// Target is a cluster and its share of a rule's calls.
type Target struct {
	Cluster xds.ClusterName
	Weight  uint32
	Headers ir.Optional[ir.HeaderEdits]
}

// Mirror is a cluster that gets a copy of some of a rule's calls.
type Mirror struct {
	Cluster xds.ClusterName
	Percent float64
}

// Clusters returns the clusters that calls may go to, each once.
func (r RouteConfig) Clusters() []xds.ClusterName {
	var clusters []xds.ClusterName
	listed := map[xds.ClusterName]bool{}
	add := func(cluster xds.ClusterName) {
		if !listed[cluster] && cluster != xds.Invalid {
			clusters, listed[cluster] = append(clusters, cluster), true
		}
	}
	for rule := range r.Rules.All() {
		for target := range rule.Targets.All() {
			add(target.Cluster)
		}
		for mirror := range rule.Mirrors.All() {
			add(mirror.Cluster)
		}
	}
	return clusters
}

// LongestBody returns the length of the longest direct response.
func (r RouteConfig) LongestBody() (longest int) {
	for rule := range r.Rules.All() {
		longest = max(longest, len(rule.DirectResponse.Get().Body))
	}
	return longest
}

var defaultRetry = ir.Some(ir.DefaultRetry)

func (r Resolver) route(name xds.ClusterName) ResourceSpec {
	host := r.Host(name.Host)
	parts := splitter{r, map[xds.ClusterName][]Part{}}
	lower := func(rule RouteRule) RouteRule {
		rule = r.lowerRule(rule)
		rule.Targets = parts.split(rule.Targets)
		return rule
	}
	rules, selected := r.routeRules(host, name, lower)
	// As in Istio, a RouteSet with nothing for this client and port leaves the default route.
	if !selected {
		to, ok := r.Destination(xds.ClusterName{Host: name.Host, Port: name.Port})
		if !ok {
			return nil
		}
		rules = []RouteRule{lower(RouteRule{Name: "default", Targets: model.ListOf(Target{Cluster: to.Name, Weight: 1}), Hash: to.Hash()})}
	}
	return RouteConfig{Name: name, Proxyless: r.Client.Proxyless(), Rules: model.ListOf(rules...)}
}

func (r Resolver) lowerRule(rule RouteRule) RouteRule {
	rule.Retry = cmp.Or(rule.Retry, r.Catalog.Mesh().Config.Retry, defaultRetry)
	return r.Lowering.Action(rule)
}

// routeRules resolves the RouteSets that the client gets, and reports whether any of their branches is for the client.
func (r Resolver) routeRules(host HostConfig, name xds.ClusterName, lower func(RouteRule) RouteRule) (rules []RouteRule, selected bool) {
	if branches := r.branchesOn(host, name.Port, &selected); branches != nil {
		rules = r.rulesOf(host, branches, name, lower)
	}
	return rules, selected
}

// branchesOn returns nil if the client gets no RouteSet. It sets selected once it is known that one is for the client.
func (r Resolver) branchesOn(host HostConfig, port uint16, selected *bool) iter.Seq[Branch] {
	if sets := r.MergedRoutes(host, port); len(sets) > 0 {
		*selected = true
		return slices.Values(mergedBranches(host, sets))
	}
	root, ok := r.RouteSetOn(host, port)
	if !ok {
		return nil
	}
	return func(yield func(Branch) bool) {
		for b := range host.Branches(root) {
			if !b.Selects(r.Client, port) {
				continue
			}
			*selected = true
			if !yield(b) {
				return
			}
		}
	}
}

// RouteBranches yields what a RouteConfig's rules are made from, in their order: each branch, with the number of its rules.
func (r Resolver) RouteBranches(name xds.ClusterName) iter.Seq2[Branch, int] {
	host := r.Host(name.Host)
	branches := r.branchesOn(host, name.Port, new(bool))
	return func(yield func(Branch, int) bool) {
		if branches != nil {
			branches(func(b Branch) bool {
				return yield(b, len(r.rulesOf(host, slices.Values([]Branch{b}), name, r.lowerRule)))
			})
		}
	}
}

func (r Resolver) rulesOf(host HostConfig, branches iter.Seq[Branch], name xds.ClusterName, lower func(RouteRule) RouteRule) (rules []RouteRule) {
	var action RouteRule
	var resolved Branch
	authority, size := name.Authority(), 0
	for b := range branches {
		if b.Route != resolved.Route || b.RootRoute != resolved.RootRoute { // A route's matches come together.
			action, resolved = lower(r.RouteRule(host, b, name.Port)), b
		}
		var within bool
		action.Match, within = b.Request()
		if !within {
			continue
		}
		for _, rule := range r.Lowering.Match(action, authority) {
			size += r.Lowering.Size(rule)
			if size <= MaxRouteBytes {
				rules = append(rules, rule)
			}
		}
		if len(rules) >= ir.MaxRoutes || size > MaxRouteBytes { // Delegates can add up to more than any one of them may have.
			break
		}
	}
	return rules
}

// RouteRule resolves all of a branch but its match, and does not lower it. A delegate's route inherits what it does not set.
func (r Resolver) RouteRule(host HostConfig, b Branch, dialledPort uint16) RouteRule {
	rule := RouteRule{Name: cmp.Or(b.Route.Name, b.RootRoute.Name), HTTPAction: b.Route.Under(b.RootRoute.HTTPAction)}
	var targets []Target
	missing, found := xds.BlackHole, false
	if b.Owner.Object.MissingIsError && !r.Client.Proxyless() {
		missing = xds.Invalid
	}
	for _, weighted := range b.Route.Destinations {
		target := Target{missing, weighted.Weight, weighted.Headers}
		if len(b.Route.Destinations) == 1 {
			target.Weight = 1
		} else if target.Weight == 0 {
			continue
		}
		if to, ok := r.DestinationOf(host, b.Owner, weighted.Destination, dialledPort); ok {
			target.Cluster, rule.Hash, found = to.Name, cmp.Or(rule.Hash, to.Hash()), true
		}
		targets = append(targets, target)
	}
	if len(targets) == 0 {
		targets = []Target{{Cluster: xds.BlackHole, Weight: 1}}
	}
	if !found && missing == xds.Invalid && !rule.Answers() {
		rule.DirectResponse = ir.Some(ir.DirectResponse{Status: http.StatusInternalServerError})
	}
	rule.Targets, rule.Mirrors = model.ListOf(targets...), r.mirrors(host, b, dialledPort)
	return rule
}

// mirrors leaves out those that lead nowhere.
func (r Resolver) mirrors(host HostConfig, b Branch, dialledPort uint16) model.List[Mirror] {
	owner, written := b.Owner, b.Route.Mirrors
	if len(written) == 0 {
		owner, written = b.Root, b.RootRoute.Mirrors
	}
	var mirrors []Mirror
	for _, mirror := range written {
		if to, ok := r.DestinationOf(host, owner, mirror.Destination, dialledPort); ok && mirror.Percent > 0 {
			mirrors = append(mirrors, Mirror{to.Name, min(mirror.Percent, 100)})
		}
	}
	return model.ListOf(mirrors...)
}

// DestinationOf resolves a destination that a RouteSet names.
func (r Resolver) DestinationOf(host HostConfig, owner RouteSet, to ir.Destination, dialledPort uint16) (Destination, bool) {
	service := r.Service(host.Mesh.FullHost(to.Host, owner.Ref.Namespace))
	if service == nil {
		return Destination{}, false
	}
	return r.Destination(xds.ClusterName{Host: service.Host, Port: cmp.Or(to.Port, onlyPort(service), dialledPort), Subset: to.Subset})
}

// onlyPort returns the number of a service's port, or 0 unless it has exactly one.
func onlyPort(service *model.DescribedService) uint16 {
	if len(service.Ports) != 1 {
		return 0
	}
	return service.Ports[0].Number
}

// routeName gives a target routes of its own if a rule tells it from the host's full name.
func (r Resolver) routeName(name xds.ClusterName, target string) xds.ClusterName {
	if target == name.Authority() {
		return name
	}
	host := r.Host(name.Host)
	for _, sets := range [...]iter.Seq[RouteSet]{host.RouteSets.All(), host.merging.All(), maps.Values(host.delegates)} {
		for set := range sets {
			for _, route := range set.Object.HTTP {
				if slices.ContainsFunc(route.Matches, ir.HTTPMatch.AsksAuthority) {
					name.Member = target
					return name
				}
			}
		}
	}
	return name
}
