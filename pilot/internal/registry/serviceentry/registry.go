// Package serviceentry turns ServiceEntries and WorkloadEntries into shards. It also
// joins them with Kubernetes: ServiceEntries select pods, and Services select
// WorkloadEntries.
package serviceentry

import (
	"sync"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Options holds what a Registry needs. All fields are required.
type Options struct {
	Shards   model.ShardSink
	Pods     *model.PodIndex
	Findings *model.Findings
}

// Registry publishes the External shards. Its methods are safe for concurrent
// use, and have published their effect when they return.
type Registry struct {
	options Options

	// mu is held while publishing, which keeps a service's shards in order.
	mu sync.Mutex
	// entries holds ServiceEntries by service, and selecting those with a selector by namespace.
	entries   index[model.ServiceKey, config.Key, *serviceEntry]
	selecting index[string, config.Key, *serviceEntry]
	// workloads holds WorkloadEntries by namespace.
	workloads index[string, config.Key, *workload]
	// kubeServices holds the Services that have a selector, by cluster and then by namespace.
	kubeServices map[string]index[string, model.ServiceKey, *model.Service]
	// published holds each service's shards by cluster.
	published map[model.ServiceKey]map[string]*model.Shard
}

// New returns an empty registry. It observes options.Pods, so it must be
// called before that index's first update.
func New(options Options) *Registry {
	r := &Registry{
		options:      options,
		entries:      index[model.ServiceKey, config.Key, *serviceEntry]{},
		selecting:    index[string, config.Key, *serviceEntry]{},
		workloads:    index[string, config.Key, *workload]{},
		kubeServices: map[string]index[string, model.ServiceKey, *model.Service]{},
		published:    map[model.ServiceKey]map[string]*model.Shard{},
	}
	options.Pods.Observe(r.applyPods)
	return r
}

// ApplyConfig takes a batch from a config.Store, and ignores the kinds that are not its own.
func (r *Registry) ApplyConfig(changes []config.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work := r.newBatch()
	for _, change := range changes {
		object, findings := change.Old, []model.Finding(nil)
		if change.Old != nil {
			r.remove(change.Old, work)
		}
		if change.New != nil {
			object, findings = change.New, r.add(change.New, work)
		}
		r.options.Findings.Set("entry/object/"+object.Key().String(), findings...)
	}
	work.publish()
}

func (r *Registry) add(object *config.Object, work *batch) (findings []model.Finding) {
	namespace := object.Ref.Namespace
	switch spec := object.Spec.(type) {
	case *networking.ServiceEntry:
		var entry *serviceEntry
		entry, findings = newServiceEntry(object, spec)
		for _, service := range entry.services {
			r.entries.put(service, object.Key(), entry)
			work.dirty[service] = true
		}
		if entry.selects {
			r.selecting.put(namespace, object.Key(), entry)
		}
	case *networking.WorkloadEntry:
		var added *workload
		added, findings = newWorkload(object, "spec", spec, object.Labels)
		if added != nil {
			r.workloads.put(namespace, object.Key(), added)
			work.markSelectors(namespace, added.Labels, true)
		}
	}
	return findings
}

func (r *Registry) remove(object *config.Object, work *batch) {
	namespace := object.Ref.Namespace
	switch spec := object.Spec.(type) {
	case *networking.ServiceEntry:
		for _, host := range spec.GetHosts() {
			service := serviceKey(host, namespace)
			r.entries.drop(service, object.Key())
			work.dirty[service] = true
		}
		r.selecting.drop(namespace, object.Key())
	case *networking.WorkloadEntry:
		if removed := r.workloads[namespace][object.Key()]; removed != nil {
			r.workloads.drop(namespace, object.Key())
			work.markSelectors(namespace, removed.Labels, true)
		}
	}
}

// UpdateServices learns the Services in a Kubernetes registry's update, which
// it only reads and does not keep. It ignores the updates of other providers.
func (r *Registry) UpdateServices(update model.ShardUpdate) {
	if update.Key.Provider != model.Kubernetes {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.kubeServices[update.Key.Cluster]
	if known == nil {
		known = index[string, model.ServiceKey, *model.Service]{}
		r.kubeServices[update.Key.Cluster] = known
	}
	work := r.newBatch()
	learn := func(key model.ServiceKey) {
		service := selectingService(update.Shards[key])
		switch {
		case service.Equal(known[key.Namespace][key]):
			return
		case service == nil:
			known.drop(key.Namespace, key)
		default:
			known.put(key.Namespace, key, service)
		}
		if len(r.workloads[key.Namespace]) > 0 {
			work.dirty[key] = true
		}
	}
	if update.Complete {
		for _, services := range known {
			for key := range services {
				learn(key)
			}
		}
	}
	for key := range update.Shards {
		learn(key)
	}
	if len(known) == 0 {
		delete(r.kubeServices, update.Key.Cluster)
	}
	work.publish()
}

// selectingService returns a shard's Service if that can select workloads. As in Istio, a headless one has only its pods.
func selectingService(shard *model.Shard) *model.Service {
	if shard == nil || shard.Service == nil || shard.Service.Selector.Empty() || shard.Service.Headless || shard.Service.Resolution != model.Static {
		return nil
	}
	return shard.Service
}

func (r *Registry) applyPods(changes []model.PodChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work := r.newBatch()
	for _, change := range changes {
		for _, pod := range [...]*model.Pod{change.Old, change.New} {
			if pod != nil {
				work.markSelectors(change.Namespace, pod.Workload.Labels, false)
			}
		}
	}
	work.publish()
}

// index is a two-level map that holds no empty group.
type index[G, K comparable, V any] map[G]map[K]V

func (x index[G, K, V]) put(group G, key K, value V) {
	if x[group] == nil {
		x[group] = map[K]V{}
	}
	x[group][key] = value
}

func (x index[G, K, V]) drop(group G, key K) {
	delete(x[group], key)
	if len(x[group]) == 0 {
		delete(x, group)
	}
}
