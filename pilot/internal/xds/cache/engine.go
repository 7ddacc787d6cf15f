// Package cache holds all state between the sources and the streams. Its Engine aggregates shards, builds each distinct
// resource once, keeps the bytes beside their subscribers, and wakes only those.
//
// Whoever brings an endpoint change applies it; only rules are compiled aside.
// One mutex guards all state, and is held for one host or a few subscriptions at a
// time, so a large update never keeps a small one waiting for long.
package cache

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/keyed"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// batchSize bounds the names or hosts that are worked on while the engine's mutex is held.
const batchSize = 256

// Options configures an Engine.
type Options struct {
	// Cluster is the id of the local cluster.
	Cluster string
	resolve.Settings
	// Pods tells where clients run. The engine observes it.
	Pods *model.PodIndex
	// Secrets may be nil.
	Secrets model.SecretSource
	// Redefined, unless nil, hears of each host whose services change. It is called with the engine's mutex held.
	Redefined func(host string)
	// RootsDiffer, unless nil, is as in analysis.Live.
	RootsDiffer func(a, b string) bool
	// Skips, unless nil, reports whether a namespace's workloads are not read.
	Skips    func(namespace string) bool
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
	inbox  ruleInbox
	// audits follow the config.
	audits auditScheduler
	live   liveAudit
	// podClasses tells which changes of pods a live audit could notice. With subsetsByPlace, it could notice any of endpoints.
	podClasses     classCounts
	subsetsByPlace atomic.Bool
	// podsListed means that Kubernetes is a source, so that a workload which is not known does not exist.
	podsListed atomic.Bool
	// workloadsUnaudited means that more than routes have changed since the last audit.
	workloadsUnaudited atomic.Bool

	// turn lets one client at a time wait for mu, so that a rush of them does not hold up the sources.
	turn sync.Mutex

	mu sync.Mutex
	// current is the config and the services in force, and epoch counts its changes.
	current resolve.Snapshot
	epoch   uint64
	// invalidating is true while some resolutions that an edit has outdated may not know it yet.
	invalidating bool
	hosts        map[string]*host
	largeHosts   map[*host]struct{}
	dependencies keyed.Set[resolve.Key, *dependency]
	// undefined holds the dependencies on hosts that have no service.
	undefined   map[*dependency]struct{}
	entries     keyed.Set[resolve.ResourceSpec, *cacheEntry]
	leading     leadingIndex
	resolutions keyed.Set[resolutionKey, *resolution]
	// resolutionsByMask counts the resolutions, so that a search tries only the attributes that some looked at.
	resolutionsByMask [xds.NumTypes][model.NumAttributeMasks]int32
	// scratch holds a resource between its building and its framing.
	scratch  []byte
	prepared prepared
	// whileUnlocked is for tests. It runs before each large job that frees the mutex.
	whileUnlocked func()
	// changedAt is, while subscriptions are resolved again, the time of the change behind that.
	changedAt time.Time
	// backlogs holds the sessions that a change of rules has yet to reach.
	backlogs map[*session]*backlog
	// wildcards holds the sessions of clients that want to hear of every host.
	wildcards     map[*session]struct{}
	sets          map[model.ProxyKey]*sharedSet
	nameLists     []nameList
	sessionsByPod map[podID]map[*session]struct{}
	// unread holds the sources that are expected, and have yet to give a complete listing.
	unread map[model.ShardKey]struct{}
	// unknownNames is the total over all sessions.
	unknownNames int
	// rejectionsByProxy holds the rejections that the streams of an Envoy without ADS share.
	rejectionsByProxy map[proxyID]*rejections
	former            formerVersions
}

// New returns an engine that serves nothing until MarkSynced.
func New(options Options) *Engine {
	e := &Engine{
		options: options, metrics: newMetrics(options.Metrics), synced: make(chan struct{}),
		hosts: map[string]*host{}, wildcards: map[*session]struct{}{},
		backlogs: map[*session]*backlog{}, sessionsByPod: map[podID]map[*session]struct{}{},
		current:           resolve.Snapshot{Index: resolve.NewConfigIndex(options.Settings)},
		rejectionsByProxy: map[proxyID]*rejections{}, former: newFormerVersions(),
		sets: map[model.ProxyKey]*sharedSet{}, leading: newLeadingIndex(), inbox: ruleInbox{edits: ir.Edits{}},
	}
	options.Pods.Observe(e.podsChanged)
	return e
}

// MarkSynced starts serving. Until then any answer could make a client delete what it has.
func (e *Engine) MarkSynced() {
	e.Flush()
	close(e.synced)
	e.auditSoon()
}

// Synced reports whether MarkSynced has been called.
func (e *Engine) Synced() bool {
	select {
	case <-e.synced:
		return true
	default:
		return false
	}
}

// snapshot lets a long job go on without the mutex.
func (e *Engine) snapshot() resolve.Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.current
}

// UpdateShards implements model.ShardSink.
func (e *Engine) UpdateShards(update model.ShardUpdate) {
	// Additions go first, so that a host which moves between namespaces is never undefined.
	var removed []model.ServiceKey
	loaded := update.Complete && e.loadAtOnce(update)
	for service, shard := range update.Shards {
		if shard == nil {
			removed = append(removed, service)
		} else if !loaded {
			e.setShard(service, update.Key, shard)
		}
	}
	if update.Complete {
		removed = append(removed, e.unlisted(update)...)
	}
	for _, service := range removed {
		e.setShard(service, update.Key, nil)
	}
	if update.Complete {
		if update.Key.Provider == model.Kubernetes {
			e.podsListed.Store(true)
		}
		e.markRead(update.Key)
		e.auditLiveSoon()
	}
}

// unlisted returns the services that have a shard from the update's source, but none in the update.
func (e *Engine) unlisted(update model.ShardUpdate) []model.ServiceKey {
	e.mu.Lock()
	defer e.mu.Unlock()
	var services []model.ServiceKey
	for _, h := range e.hosts {
		for _, known := range h.services {
			service := model.ServiceKey{Host: h.name, Namespace: known.namespace}
			if _, listed := update.Shards[service]; !listed && known.shards.Get(update.Key) != nil {
				services = append(services, service)
			}
		}
	}
	return services
}

func (e *Engine) setShard(service model.ServiceKey, key model.ShardKey, shard *model.Shard) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.putShard(service, key, shard, e.redefine)
}

// putShard calls redefine if the host's services may have to be described anew.
func (e *Engine) putShard(service model.ServiceKey, key model.ShardKey, shard *model.Shard, redefine func(*host, time.Time)) {
	h := e.host(service.Host)
	defer e.releaseHost(h)

	shards := h.shardsIn(service.Namespace)
	old := shards.Get(key)
	if old.Equal(shard) {
		return
	}
	e.metrics.shardUpdates.Inc()
	h.setShards(service.Namespace, shards.With(key, shard, e.options.Cluster))
	if h.isLarge() {
		insert(&e.largeHosts, h)
	} else {
		delete(e.largeHosts, h)
	}
	now := time.Now()
	h.staleSince = cmp.Or(h.staleSince, now)
	if redefines(old, shard, shards.Service()) {
		redefine(h, now)
	}
	if e.subsetsByPlace.Load() || !old.ServesLike(shard) {
		e.auditLiveSoon()
	}
	if isHeadless(old) || isHeadless(shard) {
		e.followPods(h, now)
	}
	e.pushPaced(h)
}

// ServicesOf returns a host's definitions.
func (e *Engine) ServicesOf(host string) []*model.DescribedService {
	return e.snapshot().Services.Of(host)
}

// Shards returns every service's shards, for inspection.
func (e *Engine) Shards() map[model.ServiceKey]model.EndpointShards {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make(map[model.ServiceKey]model.EndpointShards, len(e.hosts))
	for _, h := range e.hosts {
		for _, service := range h.services {
			all[model.ServiceKey{Host: h.name, Namespace: service.namespace}] = service.shards
		}
	}
	return all
}

func (e *Engine) locked(work func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	work()
}

// inBatches does work with the engine's mutex held, and leaves that free after every batch.
func inBatches[T any](e *Engine, items []T, work func(T)) {
	for batch := range slices.Chunk(items, batchSize) {
		e.locked(func() {
			for _, item := range batch {
				work(item)
			}
		})
	}
}
