package endpoints

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// group is the members of one locality at one priority.
type group struct {
	priority int
	locality model.Locality
	weight   uint64
	members  []member
}

// groupMembers arranges members as clients require: each locality once per
// priority, with a weight of at least one, and priorities from 0 with no gap.
func groupMembers(members []member, preference resolve.Preference, layout resolve.Layout) []group {
	rank := preference.Ranking()
	for i := range members {
		m := &members[i]
		m.rank = rank(m.workload, m.shard.Cluster)
		if layout == resolve.ByLocality || layout == resolve.ByLocalityAndWeight {
			m.locality = m.workload.Locality
		}
	}
	// A gateway stands for several localities, so their shares are settled before it takes their place.
	distributed := !preference.Distribute.Empty() && slices.ContainsFunc(members, func(m member) bool { return len(m.gateways) > 0 })
	if distributed {
		members = distributeMembers(members, preference)
	}
	members = replaceByGateways(members)
	fitWeights(members)
	order := func(a, b member) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.locality.Compare(b.locality))
	}
	slices.SortStableFunc(members, order)

	var groups []group
	priority := 0
	for i, m := range members {
		if i > 0 && m.rank != members[i-1].rank {
			priority++
		}
		if i == 0 || order(members[i-1], m) != 0 {
			groups = append(groups, group{priority: priority, locality: m.locality, members: members[i:i]})
		}
		last := &groups[len(groups)-1]
		last.members = last.members[:len(last.members)+1]
		last.weight += m.weight
	}
	if !preference.Distribute.Empty() && !distributed {
		groups = distribute(groups, preference)
	}
	if layout == resolve.ByLocalityAndWeight || layout == resolve.ByWeight {
		groups = splitByWeight(groups)
	}
	if layout != resolve.ByLocality && priority > 0 {
		nameApart(groups)
	}
	return groups
}

// nameApart renames a locality that an earlier priority has too. Java keeps only the last of each name.
func nameApart(groups []group) {
	taken := make(map[model.Locality]bool, len(groups))
	for i := range groups {
		g := &groups[i]
		for taken[g.locality] {
			g.locality.SubZone += "~priority-" + strconv.Itoa(g.priority)
		}
		taken[g.locality] = true
	}
}

// splitByWeight divides each group whose members differ in weight into
// sub-zones of equal members, which share the group's weight in proportion.
func splitByWeight(groups []group) []group {
	split := make([]group, 0, len(groups))
	for _, g := range groups {
		if !slices.ContainsFunc(g.members, func(m member) bool { return m.weight != g.members[0].weight }) {
			split = append(split, g)
			continue
		}
		byWeight, total := map[uint64][]member{}, uint64(0)
		for _, m := range g.members {
			byWeight[m.weight] = append(byWeight[m.weight], m)
			total += m.weight
		}
		for _, weight := range slices.Sorted(maps.Keys(byWeight)) {
			part := group{priority: g.priority, locality: g.locality, members: byWeight[weight]}
			part.weight = max(g.weight*weight*uint64(len(part.members))/total, 1)
			// The name must not be that of a real sub-zone beside it.
			taken := func(other group) bool { return other.locality == part.locality }
			part.locality.SubZone += "~weight-" + strconv.FormatUint(weight, 10)
			for slices.ContainsFunc(groups, taken) {
				part.locality.SubZone += "~"
			}
			split = append(split, part)
		}
	}
	return split
}

// distribute gives each group its share, and drops those that have none.
func distribute(groups []group, preference resolve.Preference) []group {
	shares := make([]resolve.Share, len(groups))
	for i, g := range groups {
		shares[i] = resolve.Share{Locality: g.locality, Weight: g.weight}
	}
	preference.Divide(shares)
	for i, share := range shares {
		groups[i].weight = share.Weight
	}
	return slices.DeleteFunc(groups, func(g group) bool { return g.weight == 0 })
}
