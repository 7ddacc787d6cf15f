package resolve

import (
	"cmp"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// StreamRule takes the connections to a block of addresses, with a server name, or both.
type StreamRule struct {
	Destination netip.Prefix
	// ServerName may start with "*.".
	ServerName string
	StreamAction
}

// StreamAction passes whole connections on.
type StreamAction struct {
	Targets model.List[Target]
	// HashesSource keeps a caller on one endpoint.
	HashesSource bool
	// Relabels means that a target's cluster would tell the other sidecar to expect HTTP.
	Relabels bool
	// LookupPort, if set, is that of a target which resolves the server name.
	LookupPort uint16
	// These are those of the first target.
	IdleTimeout, MaxDuration ir.Optional[time.Duration]
	Tunnel                   ir.Optional[ir.Tunnel]
}

func streamTo(cluster xds.ClusterName) StreamAction {
	return StreamAction{Targets: model.ListOf(Target{Cluster: cluster, Weight: 1})}
}

func (a StreamAction) clusters() (clusters []xds.ClusterName) {
	for target := range a.Targets.All() {
		clusters = append(clusters, target.Cluster)
	}
	return clusters
}

// streamRules keeps the first rule for each match, since Envoy rejects a listener in which two are the same.
type streamRules struct {
	list  []StreamRule
	taken map[StreamRule]bool
}

// maxStreamRules bounds a listener's filter chains, which each take Envoy some kilobytes.
const maxStreamRules = 20_000

var serverName = regexp.MustCompile(`^(\*\.)?[-\w][-\w.]*$`)

// IsServerName reports whether Envoy can match a name. It rejects a wildcard that is not a whole label,
// and takes ".a" for a second "*.a".
func IsServerName(name string) bool { return serverName.MatchString(name) }

// add takes an empty list for any. One of them must not be empty.
func (s *streamRules) add(destinations []netip.Prefix, names []string, action StreamAction) {
	if s.taken == nil {
		s.taken = map[StreamRule]bool{}
	}
	names = slices.Clone(names)
	if len(names) == 0 {
		names = []string{""}
	} else {
		names = slices.DeleteFunc(names, func(name string) bool { return !IsServerName(name) })
	}
	if len(destinations) == 0 {
		destinations = []netip.Prefix{{}}
	}
	for _, destination := range destinations {
		for _, name := range names {
			if len(s.list) == maxStreamRules {
				return
			}
			if match := (StreamRule{Destination: destination, ServerName: strings.ToLower(name)}); !s.taken[match] {
				s.taken[match] = true
				match.StreamAction = action
				s.list = append(s.list, match)
			}
		}
	}
}

// addStreamRoutes adds the TLS and TCP routes of a service's port, within some blocks unless they name their own.
// It returns the action for the service's other connections.
func (r Resolver) addStreamRoutes(rules *streamRules, service servicePort, within []netip.Prefix) StreamAction {
	host, port := r.Host(service.Host).ForStreams(), service.port.Number
	if merged := r.MergedRoutes(host, port); len(merged) > 0 { // Those have no matches, so the oldest takes all.
		return r.routedStream(host, merged[0], slices.Concat(merged[0].Object.TLS, merged[0].Object.TCP)[0], port)
	}
	set, found := r.RouteSetOn(host, port)
	if !found {
		return r.defaultStream(service)
	}
	routes := set.Object.TCP
	if service.port.Speaks() == model.TLS {
		routes = slices.Concat(set.Object.TLS, routes)
	}
	for _, route := range routes {
		action := sync.OnceValue(func() StreamAction { return r.routedStream(host, set, route, port) })
		if len(route.Matches) == 0 {
			return action()
		}
		for _, match := range route.Matches {
			destinations, names := subnetsOf(match), match.SNIHosts
			if slices.Contains(names, "*") {
				names = nil
			}
			switch {
			case !match.Gateways.IncludeMesh() || !selects(match.Caller, r.Client, port) || len(destinations) < len(match.DestinationSubnets):
			case len(destinations) > 0:
				rules.add(destinations, names, action())
			case len(names) > 0:
				rules.add(within, names, action())
			default:
				return action()
			}
		}
	}
	return r.defaultStream(service)
}

func subnetsOf(match ir.StreamMatch) (blocks []netip.Prefix) {
	for _, text := range match.DestinationSubnets {
		if block, ok := ir.ParseIPBlock(text); ok {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func (r Resolver) defaultStream(service servicePort) StreamAction {
	to, _ := r.Destination(service.cluster())
	return streamThrough([]Target{{Cluster: to.Name, Weight: 1}}, []Destination{to})
}

// routedStream lets a destination that does not exist keep its share, which then fails.
func (r Resolver) routedStream(host HostConfig, set RouteSet, route ir.StreamRoute, port uint16) StreamAction {
	var targets []Target
	var destinations []Destination
	for _, weighted := range route.Destinations {
		target := Target{Cluster: xds.BlackHole, Weight: weighted.Weight}
		if len(route.Destinations) == 1 {
			target.Weight = 1
		} else if target.Weight == 0 || target.Weight > math.MaxInt32 { // It was negative.
			continue
		}
		if to, ok := r.DestinationOf(host, set, weighted.Destination, port); ok {
			target.Cluster, destinations = to.Name, append(destinations, to)
		}
		targets = append(targets, target)
	}
	if len(destinations) == 0 {
		return streamTo(xds.BlackHole)
	}
	return streamThrough(targets, destinations)
}

func streamThrough(targets []Target, destinations []Destination) StreamAction {
	first := destinations[0].policy
	pool := first.ConnectionPool.Get().TCP
	action := StreamAction{Targets: model.ListOf(targets...), IdleTimeout: pool.IdleTimeout, MaxDuration: pool.MaxConnectionDuration, Tunnel: first.Tunnel}
	ownTLS := false
	for _, to := range destinations {
		action.HashesSource = action.HashesSource || to.Hash().Get().SourceIP
		action.Relabels = action.Relabels || to.port.Speaks().MayBeHTTP()
		ownTLS = ownTLS || to.policy.RequiresTLS() && to.policy.TLS.Get().Mode != ir.MeshTLS
		if to.Service.Resolution == model.DynamicDNS {
			action.LookupPort = cmp.Or(to.port.TargetNumber, to.port.Number)
		}
	}
	action.Relabels = action.Relabels && !ownTLS
	return action
}
