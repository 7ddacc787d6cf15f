package cache

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// A sidecar's or a gateway's route table can have thousands of hosts. It is resolved in parts, each with dependencies of
// its own, and its next resolution takes over those that are still current.

// composition ties a resolution to its parts, or a part to the resolutions that have it.
type composition struct {
	parts  map[string]*resolution
	wholes []*resolution
}

// keptParts is what a new resolution may take over from an earlier one. It needs no lock.
type keptParts struct {
	from  *resolution
	parts map[string]*resolution
}

// keptParts returns none unless all else that the subscription's resolution looked at is unchanged.
func (s *session) keptParts(sub *subscription) (kept keptParts) {
	if sub == nil || sub.resolution.composition == nil || !s.fits(sub.resolution.proxyKey, sub.resolution.notFor) {
		return kept
	}
	e, whole := s.engine, sub.resolution
	if slices.ContainsFunc(whole.edges, func(edge edge) bool { return !edge.dependency.key.ListsGroups() && e.hasChanged(edge) }) {
		return kept
	}
	kept = keptParts{whole, make(map[string]*resolution, len(whole.composition.parts))}
	for name, part := range whole.composition.parts {
		if e.isPartCurrent(part) {
			kept.parts[name] = part
		}
	}
	return kept
}

// isPartCurrent spares the dependencies a look, unless an edit has yet to get round to them.
func (e *Engine) isPartCurrent(part *resolution) bool {
	return !part.superseded && (!e.invalidating || e.isCurrent(part))
}

// partsOf returns the resolve.Parts of a draft. A gateway's are kept encoded, which takes a third of the
// memory. Those that many tables have, such as a sidecar's, are not, since each would be encoded again.
func (d *draft) partsOf(snapshot resolve.Snapshot, kept keptParts, encoded bool) resolve.Parts {
	return func(name string, resolvePart func(resolve.Catalog) resolve.HostGroup) resolve.HostGroup {
		if d.composition == nil {
			d.composition = &composition{parts: make(map[string]*resolution, len(kept.parts)+1)}
		}
		part := kept.parts[name]
		if part == nil {
			catalog := snapshot.Record()
			group := resolvePart(catalog)
			if encoded && !group.InEveryScope {
				group = gen.Encoded(group)
			}
			part = &resolution{spec: group, composition: &composition{}}
			d.newParts = append(d.newParts, draft{resolution: part, read: catalog})
		}
		d.composition.parts[name] = part
		return part.spec.(resolve.HostGroup)
	}
}

// adoptParts comes before the resolution that they are kept from ends.
func (e *Engine) adoptParts(d draft) {
	for _, part := range d.newParts {
		part.checkedAt = e.epoch
		e.dependOn(part.resolution, part.read)
	}
	for _, part := range d.parts() {
		part.composition.wholes = append(part.composition.wholes, d.resolution)
	}
}

func (e *Engine) releaseParts(whole *resolution) {
	for _, part := range whole.parts() {
		c := part.composition
		if c.wholes = slices.DeleteFunc(c.wholes, func(r *resolution) bool { return r == whole }); len(c.wholes) == 0 {
			e.dropEdges(part)
		}
	}
}

func (r *resolution) parts() map[string]*resolution {
	if r.composition == nil {
		return nil
	}
	return r.composition.parts
}

// outdate adds a resolution to a list, or for a part those that have it, each only the first time.
func (r *resolution) outdate(outdated []*resolution) []*resolution {
	if r.invalidated {
		return outdated
	}
	r.invalidated, r.superseded = true, true
	if r.composition == nil || r.composition.parts != nil {
		return append(outdated, r)
	}
	for _, whole := range r.composition.wholes {
		outdated = whole.outdate(outdated)
	}
	return outdated
}
