package cache

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// host is one hostname. It exists while it has shards, or entries that are built from them.
// The engine's mutex guards it.
type host struct {
	name string
	// services is in order of namespace. Nearly every host has one, for which a map would take more than all the rest.
	services []serviceShards
	// endpoints counts those of all shards.
	endpoints int
	// entries are those built from shards.
	entries indexedSet[cacheEntry]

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

// serviceShards is what the sources say of a host in one namespace.
type serviceShards struct {
	namespace string
	shards    model.EndpointShards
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
	if len(h.services)+len(h.entries) == 0 && e.hosts[h.name] == h {
		delete(e.hosts, h.name)
	}
}

// largeEndpoints is as many as take about a third of a millisecond to build.
const largeEndpoints = 1000

// isLarge reports whether a host, which may be nil, has at least largeEndpoints.
func (h *host) isLarge() bool { return h != nil && h.endpoints >= largeEndpoints }

func (h *host) find(namespace string) (index int, found bool) {
	return slices.BinarySearchFunc(h.services, namespace, func(s serviceShards, namespace string) int { return strings.Compare(s.namespace, namespace) })
}

// shardsIn returns none for a nil host.
func (h *host) shardsIn(namespace string) model.EndpointShards {
	if h != nil {
		if i, found := h.find(namespace); found {
			return h.services[i].shards
		}
	}
	return nil
}

func (h *host) setShards(namespace string, shards model.EndpointShards) {
	h.changes++
	for _, shard := range h.shardsIn(namespace) {
		h.endpoints -= len(shard.Endpoints)
	}
	for _, shard := range shards {
		h.endpoints += len(shard.Endpoints)
	}
	switch i, found := h.find(namespace); {
	case found && len(shards) > 0:
		h.services[i].shards = shards
	case found:
		h.services = slices.Delete(h.services, i, i+1)
	case len(shards) > 0:
		h.services = slices.Insert(h.services, i, serviceShards{namespace, shards})
	}
}

// shardsOf returns the shards that go into a spec's resource.
func (e *Engine) shardsOf(spec resolve.ResourceSpec) model.EndpointShards {
	if service, ok := spec.Reads(); ok {
		return e.hosts[service.Host].shardsIn(service.Namespace)
	}
	return nil
}

// hostNames returns all that a wildcard is expanded for. It needs the engine's mutex.
func (e *Engine) hostNames() []string {
	return slices.AppendSeq([]string{resolve.NoHost}, maps.Keys(e.hosts))
}
