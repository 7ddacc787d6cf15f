package generate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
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
func groupMembers(members []member, preference plan.Preference) []group {
	fitWeights(members)
	wanted := preference.WantedLabels()
	for i := range members {
		members[i].rank = labelRank(&members[i], wanted)*localityRanks + localityRank(members[i].workload.Locality, preference)
	}
	order := func(a, b member) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.workload.Locality.Compare(b.workload.Locality))
	}
	slices.SortStableFunc(members, order)

	var groups []group
	priority := 0
	for i, m := range members {
		if i > 0 && m.rank != members[i-1].rank {
			priority++
		}
		if i == 0 || order(members[i-1], m) != 0 {
			groups = append(groups, group{priority: priority, locality: m.workload.Locality, members: members[i:i]})
		}
		last := &groups[len(groups)-1]
		last.members = last.members[:len(last.members)+1]
		last.weight += m.weight
	}
	if preference.Distribute != nil {
		return distribute(groups, preference.Distribute.GetTo())
	}
	return groups
}

// labelRank counts the wanted labels from the first mismatch on.
func labelRank(m *member, wanted [][2]string) int {
	for i, pair := range wanted {
		if m.workload.Label(pair[0], m.cluster) != pair[1] {
			return len(wanted) - i
		}
	}
	return 0
}

const localityRanks = 5

func localityRank(to model.Locality, preference plan.Preference) int {
	switch from := preference.From; {
	case from == model.Locality{} || from == to:
		return 0
	case from.Region == to.Region && from.Zone == to.Zone:
		return 1
	case from.Region == to.Region:
		return 2
	case preference.FailoverRegion == "" || preference.FailoverRegion == to.Region:
		return 3
	default:
		return 4
	}
}

// distribute splits each pattern's percentage among its localities by their
// weights. A locality belongs to its most specific pattern, and without one gets no traffic.
func distribute(groups []group, percentages map[string]uint32) []group {
	const unitsPerPercent = 10_000
	patterns := slices.SortedFunc(maps.Keys(percentages), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(strings.TrimRight(b, "/*")), len(strings.TrimRight(a, "/*"))), cmp.Compare(a, b))
	})
	patternOf := func(g group) string {
		if i := slices.IndexFunc(patterns, g.locality.Within); i >= 0 {
			return patterns[i]
		}
		return ""
	}
	groups = slices.DeleteFunc(groups, func(g group) bool { return percentages[patternOf(g)] == 0 })
	totals := map[string]float64{}
	for _, g := range groups {
		totals[patternOf(g)] += float64(g.weight)
	}
	for i, g := range groups {
		pattern := patternOf(g)
		share := float64(percentages[pattern]) * float64(g.weight) / totals[pattern]
		groups[i].weight = uint64(math.Ceil(share * unitsPerPercent))
	}
	return groups
}
