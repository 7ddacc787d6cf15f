package cache

import (
	"hash/maphash"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// classCounts counts the pods of each class, so that scaling and restarts cost no audit.
type classCounts struct {
	mu sync.Mutex
	// counts is by hash, which is a tenth the size of a class.
	counts map[uint64]int
}

// update reports whether a class has come or gone.
func (c *classCounts) update(changes []model.PodChange) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[uint64]int{}
	}
	count := func(change model.PodChange, pod *model.Pod, step int) {
		if pod == nil {
			return
		}
		class := maphash.Comparable(hashSeed, residentOf(change.Cluster, change.Namespace, pod).Class())
		before := c.counts[class]
		if c.counts[class] = before + step; before+step == 0 {
			delete(c.counts, class)
		}
		changed = changed || before == 0 || before+step == 0
	}
	// Additions go first, so that a pod which replaces another keeps its class.
	for _, change := range changes {
		count(change, change.New, 1)
	}
	for _, change := range changes {
		count(change, change.Old, -1)
	}
	return changed
}
