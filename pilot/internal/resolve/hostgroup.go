package resolve

import (
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// HostGroup is the piece of a route table that is resolved, encoded and indexed as one. An edit to a host leaves the other groups as they are.
type HostGroup struct {
	readsNoEndpoints
	Hosts model.List[VirtualHost]
	// LongestBody is that of their direct responses.
	LongestBody int
	// inherited is the size of the rules that they take over from wider hosts.
	inherited int
}

func groupOf(hosts ...VirtualHost) HostGroup {
	group := HostGroup{Hosts: model.ListOf(hosts...)}
	for _, host := range hosts {
		group.LongestBody = max(group.LongestBody, host.LongestBody())
	}
	return group
}

// Clusters implements Leading.
func (g HostGroup) Clusters() (clusters []xds.ClusterName) {
	for host := range g.Hosts.All() {
		clusters = append(clusters, host.Clusters()...)
	}
	return clusters
}

// Parts lets the owner of a Resolver keep groups from one resolution of a name to the next. It may answer with the
// earlier group of the same name while nothing has changed that either the whole or the group has read, but for keys that ListGroups.
type Parts func(name string, resolve func(Catalog) HostGroup) HostGroup

// ListsGroups reports whether a key only tells which groups there are.
func (k Key) ListsGroups() bool { return k.Kind == AttachedGroupsKey }

// part resolves one group. Anything else that its outcome depends on must be in its name.
func (r Resolver) part(name string, resolve func(Resolver) HostGroup) HostGroup {
	if r.Parts == nil {
		return resolve(r)
	}
	return r.Parts(name, func(catalog Catalog) HostGroup {
		return resolve(Resolver{Catalog: catalog, Client: r.Client, Lowering: r.Lowering})
	})
}
