package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// host is one hostname. It exists while it has shards, or entries that are built from them.
// The engine's mutex guards it.
type host struct {
	name   string
	shards map[string]model.EndpointShards // by namespace
	// endpoints counts those of all shards.
	endpoints int
	// entries are those built from shards.
	entries map[*cacheEntry]struct{}

	// staleSince is when shards first changed after entries were built, or zero.
	staleSince time.Time
	pauseUntil time.Time
	// pushDue is set while a push waits for pauseUntil, or is being built.
	pushDue bool
	// changes counts the replacements of shards.
	changes uint64
	// pushes counts the calls of push, each of which outdates a pushAside under way.
	pushes uint64
}

func (e *Engine) host(name string) *host {
	h := e.hosts[name]
	if h == nil {
		h = &host{name: name}
		e.hosts[name] = h
	}
	return h
}

// releaseHost forgets a host that nothing refers to.
func (e *Engine) releaseHost(h *host) {
	if len(h.shards)+len(h.entries) == 0 && e.hosts[h.name] == h {
		delete(e.hosts, h.name)
	}
}

// largeEndpoints is as many as take about a third of a millisecond to build.
const largeEndpoints = 1000

// isLarge reports whether a host, which may be nil, has at least largeEndpoints.
func (h *host) isLarge() bool { return h != nil && h.endpoints >= largeEndpoints }

func (h *host) setShards(namespace string, shards model.EndpointShards) {
	h.changes++
	for _, shard := range h.shards[namespace] {
		h.endpoints -= len(shard.Endpoints)
	}
	for _, shard := range shards {
		h.endpoints += len(shard.Endpoints)
	}
	if len(shards) == 0 {
		delete(h.shards, namespace)
		return
	}
	if h.shards == nil {
		h.shards = map[string]model.EndpointShards{}
	}
	h.shards[namespace] = shards
}

// shardsOf returns the shards that go into a spec's resource.
func (e *Engine) shardsOf(spec resolve.ResourceSpec) model.EndpointShards {
	if service, ok := spec.Reads(); ok && e.hosts[service.Host] != nil {
		return e.hosts[service.Host].shards[service.Namespace]
	}
	return nil
}

// hostNames returns all that a wildcard is expanded for. It needs the engine's mutex.
func (e *Engine) hostNames() []string {
	return slices.AppendSeq([]string{resolve.NoHost}, maps.Keys(e.hosts))
}
