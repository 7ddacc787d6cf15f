package resolve

import (
	"iter"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// narrower returns the hosts that two patterns have in common, as one of them.
func narrower(a, b string) (string, bool) {
	if matchHost(a, b) {
		return b, true
	}
	return a, matchHost(b, a)
}

// PatternsOver returns a host, and then the wider patterns of whole labels that cover it.
func PatternsOver(host string) []string {
	return slices.Compact(slices.Concat([]string{host}, wildcardsOver(host), []string{"*"}))
}

// serverOwners holds the isolated servers of one port, by host.
type serverOwners map[string]*ir.Server

func hostOwners(servers []BoundServer) serverOwners {
	owners := serverOwners{}
	for _, server := range slices.Backward(servers) {
		for _, host := range server.Hosts {
			if server.Isolated {
				owners[host.Host] = server.Server
			}
		}
	}
	return owners
}

// of returns the most specific server for a host, or nil.
func (owners serverOwners) of(host string) *ir.Server {
	if len(owners) == 1 && owners["*"] != nil {
		return owners["*"]
	}
	for _, pattern := range PatternsOver(host) {
		if server := owners[pattern]; server != nil {
			return server
		}
	}
	return nil
}

// groupsAt returns the groups, but for wildcardGroup, in which a server may have routes.
func (r Resolver) groupsAt(server BoundServer, view tableView) (groups []string) {
	for _, own := range server.Hosts {
		if isWildcard(own.Host) {
			return append(view.split(r.listed(groupsKey(server.AttachedAs, view.prefix))), unhashedGroup)
		}
		if group := view.groupOf(own.Host); view.has(group) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// attachedIn yields a server's routes of one group, each under the hosts for which the server takes it.
func (r Resolver) attachedIn(group string, server BoundServer, owners serverOwners) iter.Seq[RouteSet] {
	return func(yield func(RouteSet) bool) {
		defaultExport := r.Catalog.Mesh().Config.RouteExportTo
		for _, rule := range r.Catalog.Lookup(Key{AttachedKey, group, server.AttachedAs}).(attachedRoutes) {
			if !rule.Object.Merges && !r.Client.Sees(exportOr(rule.Object.ExportTo, defaultExport), rule.Ref.Namespace) {
				continue
			}
			written := strings.ToLower(rule.Pattern)
			for _, own := range server.Hosts {
				var shared bool
				rule.Pattern, shared = narrower(own.Host, written)
				admitted := own.Namespace == "*" || own.Namespace == rule.Ref.Namespace
				if shared && admitted && (!server.Isolated || owners.of(rule.Pattern) == server.Server) && !yield(rule) {
					return
				}
			}
		}
	}
}

// Takes reports whether a server has one of a VirtualService's hosts, for its namespace.
func (m Mesh) Takes(server ir.Server, set RouteSet) bool {
	return slices.ContainsFunc(server.Hosts, func(own ir.ServerHost) bool {
		return (own.Namespace == "*" || own.Namespace == set.Ref.Namespace) && slices.ContainsFunc(set.Object.Hosts, func(host string) bool {
			_, shared := narrower(own.Host, m.FullHost(host, set.Ref.Namespace))
			return shared
		})
	})
}

// gatewayStreams yields the server names of a server that routes whole connections, the oldest route's first.
func (r Resolver) gatewayStreams(server BoundServer, owners serverOwners) iter.Seq2[string, StreamAction] {
	return func(yield func(string, StreamAction) bool) {
		config := HostConfig{Mesh: r.Catalog.Mesh()}
		sets := slices.Collect(r.attachedIn(wildcardGroup, server, owners))
		for _, group := range r.groupsAt(server, tableView{}) {
			sets = slices.AppendSeq(sets, r.attachedIn(group, server, owners))
		}
		slices.SortStableFunc(sets, ByAge)
		for _, set := range sets {
			// Istio has only TLS that is passed through routed by its name.
			routes := set.Object.TCP
			if server.TLS.Get().Mode == ir.PassthroughTLS || set.Object.Merges && server.TLS.IsSet() {
				routes = set.Object.TLS
			}
			for _, route := range routes {
				for _, host := range r.streamHostsAt(server, set, route) {
					if !yield(host, r.routedStream(config, set, route, server.Port)) {
						return
					}
				}
			}
		}
	}
}

func (r Resolver) streamHostsAt(server BoundServer, set RouteSet, route ir.StreamRoute) (hosts []string) {
	matches := route.Matches
	if len(matches) == 0 {
		matches = []ir.StreamMatch{{}}
	}
	for _, match := range matches {
		switch {
		case !match.Gateways.Allow(server.Gateway.Name) || !selects(match.Caller, r.Client, server.Port):
		case !server.TLS.IsSet():
			return []string{"*"}
		case len(match.SNIHosts) == 0:
			hosts = append(hosts, set.Pattern)
		default:
			for _, name := range match.SNIHosts {
				if host, shared := narrower(set.Pattern, strings.ToLower(name)); shared {
					hosts = append(hosts, host)
				}
			}
		}
	}
	return hosts
}
