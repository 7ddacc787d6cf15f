package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// serviceSummary is a row of the status page.
type serviceSummary struct {
	Host      string      `json:"host"`
	Namespace string      `json:"namespace"`
	Ports     []uint16    `json:"ports"`
	Groups    []zoneCount `json:"groups"`
}

// zoneCount counts the workloads of one shard in one zone.
type zoneCount struct {
	Shard    string `json:"shard"`
	Zone     string `json:"zone"`
	Ready    int    `json:"ready"`
	NotReady int    `json:"notReady,omitempty"`
}

func (o Options) services() []serviceSummary {
	all := []serviceSummary{}
	for key, shards := range o.Engine.Shards() {
		service := shards.Service()
		if service == nil {
			continue
		}
		summary := serviceSummary{Host: key.Host, Namespace: key.Namespace, Ports: []uint16{}, Groups: []zoneCount{}}
		for _, port := range service.Ports {
			summary.Ports = append(summary.Ports, port.Number)
		}
		for _, shard := range shards {
			summary.Groups = append(summary.Groups, countByZone(shard)...)
		}
		all = append(all, summary)
	}
	slices.SortFunc(all, func(a, b serviceSummary) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Namespace, b.Namespace))
	})
	return all
}

// countByZone counts a workload once, however many ports it serves.
func countByZone(shard model.KeyedShard) []zoneCount {
	type identity struct {
		model.Address
		name string
	}
	counts, seen := map[string]zoneCount{}, map[identity]bool{}
	for _, e := range shard.Endpoints {
		if seen[identity{e.Address, e.Workload.Name}] {
			continue
		}
		seen[identity{e.Address, e.Workload.Name}] = true
		zone := model.Locality{Region: e.Workload.Locality.Region, Zone: e.Workload.Locality.Zone}.String()
		count := counts[zone]
		count.Shard, count.Zone = shard.Key.String(), zone
		if e.Health == model.Ready {
			count.Ready++
		} else {
			count.NotReady++
		}
		counts[zone] = count
	}
	return slices.SortedFunc(maps.Values(counts), func(a, b zoneCount) int { return cmp.Compare(a.Zone, b.Zone) })
}
