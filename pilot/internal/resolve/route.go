package resolve

import (
	"cmp"
	"net/http"
	"time"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Route is the route configuration of one port of a host.
type Route struct {
	Name  xds.ClusterName
	Rules model.List[RouteRule]
	// Warm names clusters that the client should fetch, though no call goes to them yet.
	Warm model.List[xds.ClusterName]
}

// RouteRule says what happens to the calls that match.
type RouteRule struct {
	Name    string
	Match   Match
	Targets model.List[Target]
	Timeout time.Duration
	Retries *networking.HTTPRetry
	Fault   *networking.HTTPFaultInjection
	// FailWith, if set, is the HTTP status of a response that gRPC cannot give. The call fails with its equivalent.
	FailWith uint32
	// Hash is the key for destinations that balance by hash.
	Hash *networking.LoadBalancerSettings_ConsistentHashLB

	// ForEnvoy means that nothing is approximated for gRPC. Only then is HTTP set.
	ForEnvoy bool
	HTTP     HTTPAction
}

// maxRouteSize keeps a route configuration within the 4 MiB that a client accepts.
const maxRouteSize = 4<<20 - 256<<10

// size is no less than the bytes that the rule takes in a response.
func (r RouteRule) size() int {
	const perRule, perHeader, perTarget = 320, 20, 32
	size := perRule + len(r.Name) + len(r.Match.Path.Value) + len(r.Hash.GetHttpHeaderName())
	for header := range r.Match.Headers.All() {
		size += perHeader + len(header.Name) + len(header.Value)
	}
	for query := range r.Match.Query.All() {
		size += perHeader + len(query.Name) + len(query.Value)
	}
	if r.ForEnvoy {
		size += r.HTTP.size() + len(r.Retries.GetRetryOn())
	}
	for target := range r.Targets.All() {
		size += perTarget + len(target.Cluster.Host) + len(target.Cluster.Subset) + len(target.Cluster.Member)
	}
	return size
}

// Target is a cluster and its share of a rule's calls.
type Target struct {
	Cluster xds.ClusterName
	Weight  uint32
}

// Clusters returns the clusters that calls may go to, each once.
func (r Route) Clusters() []xds.ClusterName {
	var clusters []xds.ClusterName
	listed := map[xds.ClusterName]bool{}
	for rule := range r.Rules.All() {
		for target := range rule.Targets.All() {
			if !listed[target.Cluster] {
				clusters, listed[target.Cluster] = append(clusters, target.Cluster), true
			}
		}
	}
	return clusters
}

// istioDefaultRetries is what Istio gives a route that sets none.
var istioDefaultRetries = &networking.HTTPRetry{Attempts: 2}

func (r Resolver) route(name xds.ClusterName) ResourceSpec {
	p := r.Catalog.HostConfig(name.Host)
	defaultRetries := cmp.Or(p.mesh.config.GetDefaultHttpRetryPolicy(), istioDefaultRetries)
	var rules []RouteRule
	selected, size := false, 0
	authority, names := name.Authority(), splitter{r, map[xds.ClusterName][]Part{}}
	if root, ok := p.onPort(r.Client, name.Port).virtualServiceFor(r.Client); ok {
		var rule RouteRule
		var resolved branch
		for b := range p.branches(root) {
			if !b.selects(r.Client, name.Port) {
				continue
			}
			selected = true
			if b.route != resolved.route || b.rootRoute != resolved.rootRoute { // A route's matches come together.
				rule, resolved = r.routeRule(p, b, name.Port), b
				rule.Retries, rule.Targets = cmp.Or(rule.Retries, defaultRetries), names.split(rule.Targets)
				if !r.Client.Proxyless() {
					rule = r.forEnvoy(rule, p, b, name.Port)
				}
			}
			for _, rule := range rule.rulesFor(b, authority) {
				if size += rule.size(); size <= maxRouteSize {
					rules = append(rules, rule)
				}
			}
			if len(rules) >= config.MaxRoutes || size > maxRouteSize { // Delegates can add up to more than any one of them may have.
				break
			}
		}
	}
	// As in Istio, a VirtualService with nothing for this client and port leaves the default route.
	if !selected {
		to, ok := r.destination(xds.ClusterName{Host: name.Host, Port: name.Port})
		if !ok {
			return nil
		}
		rules = []RouteRule{{
			Name: "default", Targets: names.split(model.ListOf(Target{to.name, 1})),
			Retries: defaultRetries, Hash: to.policy.LoadBalancer.GetConsistentHash(), ForEnvoy: !r.Client.Proxyless(),
		}}
	}
	return Route{Name: name, Rules: model.ListOf(rules...)}
}

// routeRule resolves all of a branch but its match. A delegate's route inherits what it does not set.
func (r Resolver) routeRule(p HostConfig, b branch, dialledPort uint16) RouteRule {
	rule := RouteRule{
		Name:     cmp.Or(b.route.GetName(), b.rootRoute.GetName()),
		Timeout:  cmp.Or(b.route.GetTimeout(), b.rootRoute.GetTimeout()).AsDuration(),
		Retries:  cmp.Or(b.route.GetRetries(), b.rootRoute.GetRetries()),
		Fault:    cmp.Or(b.route.GetFault(), b.rootRoute.GetFault()),
		FailWith: b.route.GetDirectResponse().GetStatus(),
	}
	if b.route.GetRedirect() != nil {
		rule.FailWith = http.StatusServiceUnavailable
	}
	var targets []Target
	places := map[xds.ClusterName]int{}
	for _, weighted := range b.route.GetRoute() {
		weight := uint32(weighted.GetWeight())
		if len(b.route.GetRoute()) == 1 {
			weight = 1
		} else if weight == 0 {
			continue
		}
		cluster := xds.BlackHole
		if to, ok := r.destinationOf(p, b.owner, weighted.GetDestination(), dialledPort); ok {
			cluster = to.name
			rule.Hash = cmp.Or(rule.Hash, to.policy.LoadBalancer.GetConsistentHash())
		}
		if i, listed := places[cluster]; listed {
			targets[i].Weight += weight
		} else {
			places[cluster] = len(targets)
			targets = append(targets, Target{cluster, weight})
		}
	}
	if len(targets) == 0 {
		targets = []Target{{xds.BlackHole, 1}}
	}
	rule.Targets = model.ListOf(targets...)
	return rule
}

// destinationOf resolves a route's destination. Without a port it has its service's only one, or else the one dialled.
func (r Resolver) destinationOf(p HostConfig, owner virtualService, to *networking.Destination, dialledPort uint16) (destination, bool) {
	service := r.service(p.mesh.fullHost(to.GetHost(), owner.Ref.Namespace))
	if service == nil {
		return destination{}, false
	}
	port := cmp.Or(uint16(to.GetPort().GetNumber()), onlyPort(service), dialledPort)
	return r.destination(xds.ClusterName{Host: service.Host, Port: port, Subset: to.GetSubset()})
}

// onlyPort returns the number of a service's port, or 0 unless it has exactly one.
func onlyPort(service *model.Service) uint16 {
	if len(service.Ports) != 1 {
		return 0
	}
	return service.Ports[0].Number
}

// DelayPercent returns the share of calls that a fault delays.
func DelayPercent(delay *networking.HTTPFaultInjection_Delay) float64 {
	if delay.GetPercentage() != nil {
		return delay.GetPercentage().GetValue()
	}
	return float64(delay.GetPercent()) //nolint:staticcheck // Older rules have it.
}
