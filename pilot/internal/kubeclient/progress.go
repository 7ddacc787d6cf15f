package kubeclient

import (
	"maps"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Progress holds a resource version for each kind that a client watches.
type Progress map[Resource]string

// progressTracker brackets each delivery, so that no reader takes a client for further behind, or ahead, than it is.
type progressTracker struct {
	mu              sync.Mutex
	begun, finished Progress
}

func (p *progressTracker) set(which *Progress, r Resource, version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	(*which)[r] = version
}

func (w *watcher[T]) deliver(update Update[T], version string) {
	if strings.HasPrefix(w.resource.FieldSelector, "metadata.name=") && w.client.isAside { // Those come and go, and no shard depends on them.
		w.apply(update)
		return
	}
	p := &w.client.progress
	p.set(&p.begun, w.resource, version)
	w.apply(update)
	p.set(&p.finished, w.resource, version)
}

// Progress returns versions that are no older than anything that the client has delivered.
func (c *Client) Progress() Progress {
	c.progress.mu.Lock()
	defer c.progress.mu.Unlock()
	return maps.Clone(c.progress.begun)
}

// Reached reports whether the client has delivered all up to another's progress, in the kinds that both watch.
// The answer means nothing if the two read different clusters.
func (c *Client) Reached(other Progress) bool {
	c.progress.mu.Lock()
	defer c.progress.mu.Unlock()
	for r, version := range c.progress.finished {
		if wanted := other[r]; wanted != "" {
			if order, err := resourceversion.CompareResourceVersion(version, wanted); err != nil || order < 0 {
				return false
			}
		}
	}
	return true
}
