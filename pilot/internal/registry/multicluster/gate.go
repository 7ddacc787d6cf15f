package multicluster

import (
	"maps"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// gate stands between one connection's registry and the mesh. It always knows
// the registry's whole view, and passes changes on only while it is open.
type gate struct {
	cluster  string
	shardsTo model.ShardSink
	podsTo   model.PodSink

	// mu is held while publishing, so that no update overtakes an opening or a closing.
	mu     sync.Mutex
	isOpen bool
	shards map[model.ServiceKey]*model.Shard
	pods   map[model.PodKey]*model.Pod
}

func (g *gate) UpdateShards(update model.ShardUpdate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shards = patched(g.shards, update.Shards, update.Complete)
	if g.isOpen {
		g.shardsTo.UpdateShards(update)
	}
}

func (g *gate) UpdatePods(update model.PodUpdate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pods = patched(g.pods, update.Pods, update.Complete)
	if g.isOpen {
		g.podsTo.UpdatePods(update)
	}
}

// open replaces whatever the mesh has of the cluster with the present view.
func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isOpen = true
	g.replace(maps.Clone(g.shards), maps.Clone(g.pods))
}

// hold closes the gate, and leaves what was published in place.
func (g *gate) hold() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isOpen = false
}

// withdraw closes the gate and takes the cluster out of the mesh.
func (g *gate) withdraw() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isOpen = false
	g.replace(nil, nil)
}

func (g *gate) replace(shards map[model.ServiceKey]*model.Shard, pods map[model.PodKey]*model.Pod) {
	g.podsTo.UpdatePods(model.PodUpdate{Cluster: g.cluster, Pods: pods, Complete: true})
	g.shardsTo.UpdateShards(model.ShardUpdate{
		Key: model.ShardKey{Provider: model.Kubernetes, Cluster: g.cluster}, Shards: shards, Complete: true,
	})
}

// patched applies changes, in which nil removes a key, to held.
func patched[K comparable, V any](held, changes map[K]*V, complete bool) map[K]*V {
	if held == nil || complete {
		held = make(map[K]*V, len(changes))
	}
	for key, value := range changes {
		if value == nil {
			delete(held, key)
		} else {
			held[key] = value
		}
	}
	return held
}
