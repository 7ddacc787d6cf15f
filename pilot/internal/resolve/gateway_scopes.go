package resolve

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// RouteScope leads the requests for some hosts of a gateway's table to the route configuration of the same name.
type RouteScope struct {
	readsNoEndpoints
	Name xds.ScopeName
}

// ScopeKeeper is the listener xds.ScopeKeeper.
type ScopeKeeper struct{ readsNoEndpoints }

// These groups are in every scope. wildcardGroup has all patterns, since each may concern the hosts
// of any other group, and unhashedGroup the hosts that xds.ScopeOf does not take.
const wildcardGroup, unhashedGroup = "*", "?"

// hostGroups balances what an edit costs in its own group against what it costs to go through all, at some
// thousands of hosts. A scope has few groups to go through, so there each is split into subgroups.
const hostGroups, subgroups = 256, 4

// groupOfPattern is the same on every replica. The name of any other group starts with that of its scope.
func groupOfPattern(pattern string) string {
	host := strings.ToLower(pattern)
	switch scope, hashed := xds.ScopeOf(host); {
	case isWildcard(pattern):
		return wildcardGroup
	case !hashed:
		return unhashedGroup
	default:
		return groupPrefix(scope) + strconv.Itoa(hashOfHost(host)%groupsInScope)
	}
}

const groupsInScope = hostGroups / xds.NumScopes

func hashOfHost(host string) int { return int(crc32.ChecksumIEEE([]byte(strings.ToLower(host))) >> 1) }

// subgroupOf returns a name that starts with that of the pattern's group. A group that is in every scope is not split.
func subgroupOf(pattern string) string {
	group := groupOfPattern(pattern)
	if isInEveryScope(group) {
		return group
	}
	return subgroupName(group, hashOfHost(pattern)/groupsInScope%subgroups)
}

func subgroupName(group string, index int) string { return group + "/" + strconv.Itoa(index) }

func isInEveryScope(group string) bool { return group == wildcardGroup || group == unhashedGroup }

func groupPrefix(scope uint8) string { return strconv.Itoa(int(scope)) + "." }

// groupsKey names the listing of a server's groups that start with a prefix.
func groupsKey(server, prefix string) Key {
	return Key{Kind: AttachedGroupsKey, Namespace: prefix, Name: server}
}

// groupListings returns the keys that list a group: that of the whole table, and that of its scope.
func groupListings(server, group string) []Key {
	scope, _, inOne := strings.Cut(group, ".")
	if !inOne {
		return nil
	}
	return []Key{groupsKey(server, ""), groupsKey(server, scope+".")}
}

// tableView is the whole of a route table, or one of its scopes.
type tableView struct {
	table string
	// prefix is empty for the whole.
	prefix string
}

func (r Resolver) viewNamed(name string) tableView {
	if scope, isScope := xds.ParseScopeName(name); isScope && r.Client.ScopedRoutes() {
		return tableView{scope.Table, groupPrefix(scope.Index)}
	}
	return tableView{table: name}
}

func (v tableView) has(group string) bool {
	return strings.HasPrefix(group, v.prefix) || isInEveryScope(group)
}

// groupOf returns a pattern's group or, in a scope, its subgroup.
func (v tableView) groupOf(pattern string) string {
	if v.prefix == "" {
		return groupOfPattern(pattern)
	}
	return subgroupOf(pattern)
}

// split returns a copy of some groups or, in a scope, their subgroups.
func (v tableView) split(groups []string) (split []string) {
	if v.prefix == "" {
		return slices.Clone(groups)
	}
	for _, group := range groups {
		for index := range subgroups {
			split = append(split, subgroupName(group, index))
		}
	}
	return split
}

// maxScopedTables bounds the scopes that an Envoy is offered, and the walks through its servers that resolving those takes.
const maxScopedTables = 16

// scopedTables returns those of the first servers that can take many hosts. Any other table goes whole.
func (r Resolver) scopedTables() (tables []string) {
	if !r.Client.ScopedRoutes() {
		return nil
	}
	for _, server := range r.Servers() {
		takesMany := !server.TLS.IsSet() || slices.ContainsFunc(server.Hosts, func(own ir.ServerHost) bool { return isWildcard(own.Host) })
		if takesMany && server.hasTable() && len(tables) < maxScopedTables && !slices.Contains(tables, server.RoutesName()) {
			tables = append(tables, server.RoutesName())
		}
	}
	return tables
}

func (r Resolver) scopeNames() (names []string) {
	for _, table := range r.scopedTables() {
		names = append(names, xds.ScopesOf(table)...)
	}
	return names
}

// routeScope exists for as long as its table does, scoped or not, since the connections of an earlier listener may still use it.
func (r Resolver) routeScope(text string) ResourceSpec {
	name, ok := xds.ParseScopeName(text)
	if ok && r.Client.ScopedRoutes() && slices.ContainsFunc(r.Servers(), func(s BoundServer) bool { return s.hasTableNamed(name.Table) }) {
		return RouteScope{Name: name}
	}
	return nil
}

// RouteNames returns the route configurations that a chain uses. Those of scopes have the scopes' names.
func (c GatewayChain) RouteNames() []string {
	if c.Scoped {
		return xds.ScopesOf(c.Routes)
	}
	return []string{c.Routes}
}

// ScopesSince returns the names of the scopes that the listener has, and an earlier version did not.
func (l GatewayListener) ScopesSince(earlier GatewayListener) (names []string) {
	known := map[string]bool{}
	for chain := range earlier.Chains.All() {
		known[chain.Routes] = chain.Scoped
	}
	for chain := range l.Chains.All() {
		if chain.Scoped && !known[chain.Routes] {
			names, known[chain.Routes] = append(names, xds.ScopesOf(chain.Routes)...), true
		}
	}
	return names
}
