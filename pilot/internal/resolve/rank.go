package resolve

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const localityRanks = 5

// Ranking returns a function that sorts the workloads of any cluster into tiers. Lower is preferred.
func (p Preference) Ranking() func(workload *model.Workload, cluster string) int {
	wanted := slices.Collect(p.Labels.All())
	return func(workload *model.Workload, cluster string) int {
		return labelRank(workload, cluster, wanted)*localityRanks + p.localityRank(workload.Locality)
	}
}

// labelRank counts the wanted labels from the first mismatch on.
func labelRank(workload *model.Workload, cluster string, wanted []Label) int {
	for i, label := range wanted {
		if workload.Label(label.Key, cluster) != label.Value {
			return len(wanted) - i
		}
	}
	return 0
}

func (p Preference) localityRank(to model.Locality) int {
	switch from := p.From; {
	case from == model.Locality{} || from == to:
		return 0
	case from.Region == to.Region && from.Zone == to.Zone:
		return 1
	case from.Region == to.Region:
		return 2
	case p.FailoverRegion == "" || p.FailoverRegion == to.Region:
		return 3
	default:
		return 4
	}
}

// Share is the weight of some endpoints in one locality.
type Share struct {
	Locality model.Locality
	Weight   uint64
}

// Divide applies the distribution, if there is one: it splits each pattern's percentage among its
// shares by their weights. A share belongs to its most specific pattern, and without one falls to zero.
func (p Preference) Divide(shares []Share) {
	if p.Distribute.Empty() {
		return
	}
	const unitsPerPercent = 10_000
	percentages := map[string]uint32{}
	for share := range p.Distribute.All() {
		percentages[share.Pattern] = share.Percent
	}
	patterns := slices.SortedFunc(maps.Keys(percentages), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(strings.TrimRight(b, "/*")), len(strings.TrimRight(a, "/*"))), cmp.Compare(a, b))
	})
	patternOf := func(s Share) string {
		if i := slices.IndexFunc(patterns, s.Locality.Within); i >= 0 {
			return patterns[i]
		}
		return ""
	}
	totals := map[string]float64{}
	for _, s := range shares {
		totals[patternOf(s)] += float64(s.Weight)
	}
	for i, s := range shares {
		pattern := patternOf(s)
		percent := float64(percentages[pattern]) * float64(s.Weight) / totals[pattern]
		shares[i].Weight = uint64(math.Ceil(percent * unitsPerPercent))
	}
}
