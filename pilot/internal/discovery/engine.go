// Package discovery is the engine. It aggregates shards, builds each distinct
// resource once, keeps the bytes beside their subscribers, and wakes only those.
//
// The engine has no goroutine and no queue: whoever brings a change applies it.
// One mutex guards all state, and is held for one host or one subscription at a
// time, so a large update never keeps a small one waiting for long.
package discovery

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// Options configures an Engine.
type Options struct {
	// Cluster is the id of the local cluster.
	Cluster string
	// Domain is the suffix of Kubernetes service names.
	Domain   string
	Findings *model.Findings
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Engine is a model.ShardSink and an ads.Source.
type Engine struct {
	options Options
	metrics *metrics
	// synced is closed when the sources have all reported.
	synced chan struct{}

	mu    sync.Mutex
	hosts map[string]*host
	cells map[plan.Variant]*cell
	// wildcards holds the sessions that want to hear of every host.
	wildcards map[*session]struct{}
}

// New returns an engine that serves nothing until MarkSynced.
func New(options Options) *Engine {
	return &Engine{
		options: options, metrics: newMetrics(options.Metrics), synced: make(chan struct{}),
		hosts: map[string]*host{}, cells: map[plan.Variant]*cell{}, wildcards: map[*session]struct{}{},
	}
}

// MarkSynced starts serving. Until then any answer could make a client delete what it has.
func (e *Engine) MarkSynced() { close(e.synced) }

// Synced reports whether MarkSynced has been called.
func (e *Engine) Synced() bool {
	select {
	case <-e.synced:
		return true
	default:
		return false
	}
}

// UpdateShards implements model.ShardSink.
func (e *Engine) UpdateShards(update model.ShardUpdate) {
	// Additions go first, so that a host which moves between namespaces is never undefined.
	var removed []model.ServiceKey
	for service, shard := range update.Shards {
		if shard == nil {
			removed = append(removed, service)
		} else {
			e.setShard(service, update.Key, shard)
		}
	}
	if update.Complete {
		removed = append(removed, e.unlisted(update)...)
	}
	for _, service := range removed {
		e.setShard(service, update.Key, nil)
	}
}

// unlisted returns the services that have a shard from the update's source, but none in the update.
func (e *Engine) unlisted(update model.ShardUpdate) []model.ServiceKey {
	e.mu.Lock()
	defer e.mu.Unlock()
	var services []model.ServiceKey
	for _, h := range e.hosts {
		for namespace, shards := range h.shards {
			service := model.ServiceKey{Host: h.name, Namespace: namespace}
			if _, listed := update.Shards[service]; !listed && shards.Get(update.Key) != nil {
				services = append(services, service)
			}
		}
	}
	return services
}

func (e *Engine) setShard(service model.ServiceKey, key model.ShardKey, shard *model.Shard) {
	e.mu.Lock()
	defer e.mu.Unlock()
	h := e.host(service.Host)
	defer e.releaseHost(h)

	shards := h.shards[service.Namespace]
	old := shards.Get(key)
	if old.Equal(shard) {
		return
	}
	e.metrics.shardUpdates.Inc()
	h.setShards(service.Namespace, shards.With(key, shard, e.options.Cluster))
	h.stale = true
	if !definitionOf(old).Equal(definitionOf(shard)) {
		e.replan(h)
	}
	e.pushPaced(h)
}

func definitionOf(shard *model.Shard) *model.Service {
	if shard == nil {
		return nil
	}
	return shard.Service
}

// replan brings a host's plan up to date, and with it every subscription that read the old one.
func (e *Engine) replan(h *host) {
	next := plan.New(h.definitions())
	if next.Equal(h.plan) {
		return
	}
	e.metrics.services.Add(float64(len(next.Services()) - len(h.plan.Services())))
	h.plan = next
	e.options.Findings.Set("host/"+h.name, next.Findings()...)
	for _, sub := range slices.Collect(maps.Keys(h.readers)) {
		e.resolve(sub)
	}
	for s := range e.wildcards {
		s.cover(h.name)
	}
}

// Shards returns every service's shards, for inspection.
func (e *Engine) Shards() map[model.ServiceKey]model.EndpointShards {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make(map[model.ServiceKey]model.EndpointShards, len(e.hosts))
	for _, h := range e.hosts {
		for namespace, shards := range h.shards {
			all[model.ServiceKey{Host: h.name, Namespace: namespace}] = shards
		}
	}
	return all
}
