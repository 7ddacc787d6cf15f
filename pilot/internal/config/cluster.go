package config

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// WatchCluster feeds a cluster's objects of the given kinds to store until ctx
// ends, and calls synced once every kind has listed. It leaves the objects in
// the store, so that a successor can take them over without a gap. Once the
// successor has listed a kind, this call no longer affects that kind.
func WatchCluster(ctx context.Context, client *kubeclient.Client, cluster string, kinds []*Kind, store *Store, synced func()) {
	generation := store.generations.Add(1)
	var unlisted atomic.Int32
	unlisted.Store(int32(len(kinds)))
	var watches sync.WaitGroup
	for _, kind := range kinds {
		listed := sync.OnceFunc(func() {
			if unlisted.Add(-1) == 0 {
				synced()
			}
		})
		resource := kubeclient.CustomResource{Group: kind.Group, Plural: kind.Plural, Versions: kind.Versions, Optional: kind.Optional, Scoped: kind.isScoped()}
		watches.Go(func() {
			kubeclient.WatchCustom(ctx, client, resource, func(objects kubeclient.Update[[]byte]) {
				store.apply(kind.decodeUpdate(cluster, generation, objects))
				listed()
			})
		})
	}
	watches.Wait()
}

func (k *Kind) decodeUpdate(cluster string, generation uint64, objects kubeclient.Update[[]byte]) update {
	u := update{source: sourceID{cluster, k.Name}, generation: generation, results: map[Key][]*Result{}, complete: objects.Complete}
	ref := func(key kubeclient.Key) model.ObjectRef {
		return model.ObjectRef{Kind: k.Name, Namespace: key.Namespace, Name: key.Name, Cluster: cluster}
	}
	if objects.Forbidden && (k == RequestAuthentication || k == Telemetry) {
		unlisted := k.unlisted(cluster)
		u.results[keyOf(unlisted.Ref)] = []*Result{unlisted}
	}
	for _, key := range objects.Deleted {
		u.results[keyOf(ref(key))] = nil
	}
	for key, data := range objects.Objects {
		u.results[keyOf(ref(key))] = []*Result{new(k.Decode(data, ref(key)))}
	}
	return u
}

// isScoped reports whether discoverySelectors hold for the kind. They do not for security policy,
// or else a namespace that lost its label would lay its running workloads open.
func (k *Kind) isScoped() bool { return k.Group != securityGroup && k.Name != gatewayapi.ClassKind }
