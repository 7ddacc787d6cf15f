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

// groupsPerScope leaves a few hosts in each group, at some thousands.
const groupsPerScope = 16

// groupOfPattern is the same on every replica. The name of any other group starts with that of its scope.
func groupOfPattern(pattern string) string {
	host := strings.ToLower(pattern)
	switch scope, hashed := xds.ScopeOf(host); {
	case isWildcard(pattern):
		return wildcardGroup
	case !hashed:
		return unhashedGroup
	default:
		return groupPrefix(scope) + strconv.Itoa(int(crc32.ChecksumIEEE([]byte(host))%groupsPerScope))
	}
}

func groupPrefix(scope uint8) string { return strconv.Itoa(int(scope)) + "." }

// groupListings returns the AttachedGroupsKeys that have a group: that of the whole, and that of its scope.
func groupListings(server, group string) []Key {
	return []Key{{AttachedGroupsKey, "", server}, {AttachedGroupsKey, group[:strings.Index(group, ".")+1], server}}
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
	return strings.HasPrefix(group, v.prefix) || group == wildcardGroup || group == unhashedGroup
}

// isScoped is false where a server's own hosts leave few for its table.
func (r Resolver) isScoped(server BoundServer) bool {
	takesMany := !server.TLS.IsSet() || slices.ContainsFunc(server.Hosts, func(own ir.ServerHost) bool { return isWildcard(own.Host) })
	return r.Client.ScopedRoutes() && server.HTTP && !server.Closed && takesMany
}

func (r Resolver) scopedTables() (tables []string) {
	for _, server := range r.Servers() {
		if r.isScoped(server) {
			tables = append(tables, server.RoutesName())
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

func (r Resolver) scopeNames() (names []string) {
	for _, table := range r.scopedTables() {
		names = append(names, xds.ScopesOf(table)...)
	}
	return names
}

func (r Resolver) routeScope(text string) ResourceSpec {
	if name, ok := xds.ParseScopeName(text); ok && slices.Contains(r.scopedTables(), name.Table) {
		return RouteScope{Name: name}
	}
	return nil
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
