package endpoints

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// GatewayShard stands for the shard of an east-west gateway.
const GatewayShard = "gateway"

// Explain says what becomes of each endpoint of a cluster's port. It runs the
// very merge that builds the resource.
func Explain(c resolve.Cluster, a resolve.Assignment, shards model.EndpointShards) (rows []report.Endpoint) {
	if a.Backends.Within.Get().Hostname != "" {
		shards = Narrow(a.Backends, shards)
	}
	reasons := map[*model.Endpoint]string{}
	members := merger{Backends: a.Backends, shards: shards, withNames: c.Resolution != model.Static, reasons: reasons}.members()
	if c.Resolution == model.Alias {
		members = InlineOf(c, nil).members
	}
	origins := map[*model.Endpoint]report.Origin{}
	for _, m := range members {
		origins[m.origin] = report.Origin{Secured: m.secured, BehindGateway: len(m.gateways) > 0}
		reasons[m.origin] = "the locality distribution gives its locality no share"
		if c.Name.Lead() != "" {
			reasons[m.origin] = "it is not a fallback of this share of the calls"
		} else if len(m.gateways) > 0 {
			reasons[m.origin] = "it is on another network, so its share goes to that network's gateways"
		}
	}

	for _, g := range groupsAsTried(members, c, a) {
		var total uint64
		for _, m := range g.members {
			total += m.weight
		}
		for _, m := range g.members {
			// This is the member's own weight, unless a distribution has set the group's.
			weight := max(g.weight*m.weight/total, 1)
			row := report.Endpoint{Address: addressText(m.Address, m.port), Shard: GatewayShard, Priority: g.priority, Weight: weight}
			if m.origin != nil {
				row.Shard, row.Workload, row.Locality = m.shard.String(), m.workload.Name, m.workload.Locality.String()
				row.Origin = report.Origin{Endpoint: m.origin, Cluster: m.shard.Cluster, Secured: m.secured}
			} else if m.Hostname != "" {
				row.Shard = "DNS"
			}
			if a.Backends.TLS.PerEndpoint {
				row.Transport = map[bool]string{true: "plaintext", false: "mutual TLS"}[m.transport == ""]
			}
			delete(reasons, m.origin)
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b report.Endpoint) int { return cmp.Compare(a.Priority, b.Priority) })
	for _, shard := range shards {
		for i, e := range shard.Endpoints {
			if reason := reasons[&shard.Endpoints[i]]; reason != "" {
				origin := origins[&shard.Endpoints[i]]
				origin.Endpoint, origin.Cluster = &shard.Endpoints[i], shard.Key.Cluster
				rows = append(rows, report.Endpoint{
					Address: addressText(e.Address, e.Port), Shard: shard.Key.String(), Origin: origin,
					Workload: e.Workload.Name, Locality: e.Workload.Locality.String(), LeftOut: reason,
				})
			}
		}
	}
	return rows
}

// groupsAsTried follows cluster: each part of an aggregate comes after all priorities of the one before.
func groupsAsTried(members []member, c resolve.Cluster, a resolve.Assignment) []group {
	if len(members) == 1 && members[0].named() {
		return []group{{weight: members[0].weight, members: members}}
	}
	if c.Sidecar {
		return groupMembers(members, a.Preference.Get(), a.Layout)
	}
	byPart := map[string][]member{}
	for _, m := range members {
		part := xds.PartOf(m.Address, m.port)
		byPart[part] = append(byPart[part], m)
	}
	parts := partsOf(c, members)
	if len(parts) == 0 {
		parts = []resolve.Part{{Name: xds.IPMember}}
	}
	var groups []group
	for _, part := range parts {
		next := []group{{weight: part.Weight, members: byPart[part.Name]}}
		if part.Name == xds.IPMember {
			next = groupMembers(byPart[part.Name], a.Preference.Get(), a.Layout)
		}
		first := 0
		if len(groups) > 0 {
			first = groups[len(groups)-1].priority + 1
		}
		for _, g := range next {
			g.priority += first
			groups = append(groups, g)
		}
	}
	return groups
}

func addressText(address model.Address, port uint16) string {
	sockets := []string{xds.HostPort(address.Host(), port)}
	if address.SecondIP.IsValid() {
		sockets = append(sockets, xds.HostPort(address.SecondIP.String(), port))
	}
	return strings.Join(sockets, ",")
}
