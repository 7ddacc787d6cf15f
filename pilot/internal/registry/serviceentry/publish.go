package serviceentry

import (
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// publish rebuilds the dirty services and sends the shards that differ.
func (work *batch) publish() {
	if len(work.dirty) == 0 {
		return
	}
	changed, removed := index[string, model.ServiceKey, *model.Shard]{}, index[string, model.ServiceKey, *model.Shard]{}
	for key := range work.dirty {
		shards, findings := work.build(key)
		work.options.Findings.Set("entry/service/"+key.Namespace+"/"+key.Host, findings...)
		old := work.published[key]
		for cluster, shard := range shards {
			if shard.Equal(old[cluster]) {
				shards[cluster] = old[cluster]
			} else {
				changed.put(cluster, key, shard)
			}
		}
		for cluster := range old {
			if shards[cluster] == nil {
				removed.put(cluster, key, nil)
			}
		}
		work.published[key] = shards
		if len(shards) == 0 {
			delete(work.published, key)
		}
	}
	// Removals go last, so that a service whose workloads move between clusters is never without any.
	for _, updates := range [...]index[string, model.ServiceKey, *model.Shard]{changed, removed} {
		for _, cluster := range slices.Sorted(maps.Keys(updates)) {
			work.options.Shards.UpdateShards(model.ShardUpdate{
				Key:    model.ShardKey{Provider: model.External, Cluster: cluster},
				Shards: updates[cluster],
			})
		}
	}
}
