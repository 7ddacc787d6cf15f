package resolve

import (
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// HostGroup is the piece of a route table that is resolved, encoded and indexed as one. An edit to a host leaves the other groups as they are.
type HostGroup struct {
	readsNoEndpoints
	// It has Hosts, or else Encoded stands for them.
	Hosts   model.List[VirtualHost]
	Encoded ir.Optional[EncodedHosts]
	// LongestBody is that of their direct responses.
	LongestBody int
	// InEveryScope means that many tables of one gateway may have it.
	InEveryScope bool
	// inherited is the size of the rules that they take over from wider hosts.
	inherited int
}

// EncodedHosts is some virtual hosts as a generator has written them.
type EncodedHosts struct {
	Bytes string
	Hash  uint64
	// clusters has a line for each that they lead to.
	clusters string
}

// EncodedAs returns the group with bytes in place of its hosts.
func (g HostGroup) EncodedAs(bytes string, hash uint64) HostGroup {
	var clusters []string
	for _, cluster := range g.Clusters() {
		clusters = append(clusters, cluster.String())
	}
	g.Hosts, g.Encoded = model.List[VirtualHost]{}, ir.Some(EncodedHosts{bytes, hash, strings.Join(clusters, "\n")})
	return g
}

// Empty reports whether it has no host, in either form.
func (g HostGroup) Empty() bool { return g.Hosts.Empty() && !g.Encoded.IsSet() }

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
	for line := range strings.SplitSeq(g.Encoded.Get().clusters, "\n") {
		if cluster, ok := xds.ParseClusterName(line); ok {
			clusters = append(clusters, cluster)
		}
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
