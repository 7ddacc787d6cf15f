package serviceentry

import (
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// A batch searches a namespace only so often before it deals with it as a whole. So one
// change needs no index, and a listing does not cost its selectors times its workloads.
const (
	// fewSearches for workloads cost as much as indexing them by label.
	fewSearches = 16
	// manyMarks, each a search for selectors, cost as much as rebuilding all their services.
	manyMarks = 256
)

// batch is the work of one update. It needs the registry's mutex.
type batch struct {
	*Registry
	// dirty holds the services that need a rebuild.
	dirty map[model.ServiceKey]bool
	// marks counts, by namespace, the workloads whose selectors were searched for.
	marks             map[string]int
	entriesIn, podsIn map[string]*candidates
}

func (r *Registry) newBatch() *batch {
	return &batch{Registry: r, dirty: map[model.ServiceKey]bool{}}
}

// markSelectors marks the services that select a workload. Kubernetes Services count only for a WorkloadEntry.
func (work *batch) markSelectors(namespace string, labels model.Labels, isEntry bool) {
	if len(work.selecting[namespace]) == 0 && !isEntry {
		return
	}
	if work.marks == nil {
		work.marks = map[string]int{}
	}
	work.marks[namespace]++
	if work.marks[namespace] > manyMarks {
		return
	}
	all := work.marks[namespace] == manyMarks
	for _, entry := range work.selecting[namespace] {
		if all || labels.Contains(entry.selector) {
			for _, service := range entry.services {
				work.dirty[service] = true
			}
		}
	}
	if !isEntry {
		return
	}
	for _, known := range work.kubeServices {
		for key, service := range known[namespace] {
			if all || labels.Contains(service.Selector) {
				work.dirty[key] = true
			}
		}
	}
}

// selectedEntries returns the WorkloadEntries of a namespace that have a selector's labels.
func (work *batch) selectedEntries(namespace string, selector model.Labels) []*workload {
	if work.entriesIn == nil {
		work.entriesIn = map[string]*candidates{}
	}
	if work.entriesIn[namespace] == nil {
		work.entriesIn[namespace] = &candidates{all: slices.Collect(maps.Values(work.workloads[namespace]))}
	}
	return work.entriesIn[namespace].selected(selector)
}

// selectedPods is selectedEntries for pods.
func (work *batch) selectedPods(namespace string, selector model.Labels) []*workload {
	if len(work.dirty) < fewSearches {
		return work.podsWith(namespace, selector)
	}
	if work.podsIn == nil {
		work.podsIn = map[string]*candidates{}
	}
	if work.podsIn[namespace] == nil {
		work.podsIn[namespace] = &candidates{all: work.podsWith(namespace, model.Labels{})}
	}
	return work.podsIn[namespace].selected(selector)
}

func (r *Registry) podsWith(namespace string, selector model.Labels) (found []*workload) {
	for cluster, pods := range r.options.Pods.Select(namespace, selector) {
		for _, pod := range pods {
			if pod.IP.IsValid() {
				found = append(found, &workload{Workload: pod.Workload, address: pod.Address, health: pod.Health, cluster: cluster, containerPorts: pod.Ports})
			}
		}
	}
	return found
}

// candidates is the workloads of one kind in a namespace.
type candidates struct {
	all      []*workload
	searches int
	byLabel  map[[2]string][]*workload
}

func (c *candidates) selected(selector model.Labels) (found []*workload) {
	c.searches++
	if c.searches == fewSearches {
		c.byLabel = map[[2]string][]*workload{}
		for _, w := range c.all {
			for key, value := range w.Labels.All() {
				c.byLabel[[2]string{key, value}] = append(c.byLabel[[2]string{key, value}], w)
			}
		}
	}
	fewest := c.all
	for key, value := range selector.All() {
		if with := c.byLabel[[2]string{key, value}]; c.byLabel != nil && len(with) < len(fewest) {
			fewest = with
		}
	}
	for _, w := range fewest {
		if w.Labels.Contains(selector) {
			found = append(found, w)
		}
	}
	return found
}
