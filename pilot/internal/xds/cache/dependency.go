package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// dependency is the config under one key, for as long as some resolution has read it. The engine's mutex guards it.
type dependency struct {
	key resolve.Key
	// config is as it was in the epoch checkedAt.
	config    resolve.Input
	checkedAt uint64
	// revision counts the changes of config, and invalidated those that the dependents have been told of.
	revision, invalidated uint32
	dependents            indexedSet[resolution]
}

func (d *dependency) Key() resolve.Key { return d.key }

// edge says that a resolution read one revision of a dependency.
type edge struct {
	dependency *dependency
	revision   uint32
	// index is the resolution's place among the dependents.
	index int32
}

// dependOn ties a new resolution to all that it has read in this epoch, and releases the record of that.
func (e *Engine) dependOn(r *resolution, record resolve.Recorder) {
	defer record.Release()
	r.edges = make([]edge, 0, len(record.Read))
	for key, config := range record.Read {
		d := e.dependencies.Get(key)
		if d == nil {
			d = &dependency{key: key, config: config}
			e.dependencies.Put(d)
		}
		e.setConfig(d, config)
		r.edges = append(r.edges, edge{d, d.revision, d.dependents.add(r)})
	}
	slices.SortFunc(r.edges, func(a, b edge) int { return a.compare(b.dependency) })
}

func (e edge) compare(d *dependency) int { return e.dependency.key.Compare(d.key) }

// edgeTo takes one of the resolution's dependencies.
func (r *resolution) edgeTo(d *dependency) *edge {
	i, _ := slices.BinarySearchFunc(r.edges, d, edge.compare)
	return &r.edges[i]
}

func (e *Engine) dropEdges(r *resolution) {
	for _, edge := range r.edges {
		d := edge.dependency
		d.dependents.remove(edge.index).edgeTo(d).index = edge.index
		if len(d.dependents) == 0 {
			e.dependencies.Delete(d.key)
			delete(e.undefined, d)
		}
	}
}

// refresh looks a dependency up once in an epoch. Nobody waits for an edit
// to get round to it, so no resource mixes old config with new.
func (e *Engine) refresh(d *dependency) {
	if d.checkedAt != e.epoch {
		e.setConfig(d, e.current.Lookup(d.key))
	}
}

func (e *Engine) hasChanged(edge edge) bool {
	e.refresh(edge.dependency)
	return edge.dependency.revision != edge.revision
}

func (e *Engine) setConfig(d *dependency, config resolve.Input) {
	if !config.Equal(d.config) {
		d.revision++
	}
	d.config, d.checkedAt = config, e.epoch
	if host, ok := config.(resolve.HostInput); ok && len(host.Services) == 0 {
		insert(&e.undefined, d)
	} else {
		delete(e.undefined, d)
	}
}
