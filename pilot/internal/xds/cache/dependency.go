package cache

import "github.com/pilotd/pilotd/pilot/internal/resolve"

// dependency is the config under one key, for as long as some resolution has read it. The engine's mutex guards it.
type dependency struct {
	key resolve.Key
	// config is as it was in the epoch checkedAt.
	config    resolve.Input
	checkedAt uint64
	// revision counts the changes of config, and invalidated those that the dependents have been told of.
	revision, invalidated uint32
	dependents            indexedSet[edge]
}

// edge says that a resolution read one revision of a dependency.
type edge struct {
	resolution *resolution
	dependency *dependency
	revision   uint32
	// index is its place among the dependents.
	index int32
}

// dependOn ties a new resolution to all that it has read in this epoch, and releases the record of that.
func (e *Engine) dependOn(r *resolution, record resolve.Recorder) {
	defer record.Release()
	r.edges = make([]edge, 0, len(record.Read))
	for key, config := range record.Read {
		d := e.dependencies[key]
		if d == nil {
			d = &dependency{key: key, config: config}
			e.dependencies[key] = d
		}
		e.setConfig(d, config)
		r.edges = append(r.edges, edge{resolution: r, dependency: d, revision: d.revision})
		added := &r.edges[len(r.edges)-1]
		added.index = d.dependents.add(added)
	}
}

func (e *Engine) dropEdges(r *resolution) {
	for i := range r.edges {
		d, index := r.edges[i].dependency, r.edges[i].index
		d.dependents.remove(index).index = index
		if len(d.dependents) == 0 {
			delete(e.dependencies, d.key)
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
	if host, ok := config.(resolve.HostConfig); ok && len(host.Services) == 0 {
		insert(&e.undefined, d)
	} else {
		delete(e.undefined, d)
	}
}
