package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// removalGrace is how long an object outlives its definition. It bridges an
// editor's delete-and-create, and a move from one file to another.
const removalGrace = 250 * time.Millisecond

// definitions merges the objects of a folder's files, at a cost that follows what has changed.
type definitions struct {
	// byKey is in order of path. Its lists are replaced and never changed, since the store keeps them.
	byKey map[Key][]*Result
	// vanished holds the keys that are in no file any more, but still in the store.
	vanished map[Key]*vanishedObject
	// changed holds the keys of which the store has yet to hear.
	changed map[Key]bool
}

type vanishedObject struct {
	ref model.ObjectRef
	// since is zero until the grace has begun.
	since time.Time
}

func newDefinitions() *definitions {
	return &definitions{byKey: map[Key][]*Result{}, vanished: map[Key]*vanishedObject{}, changed: map[Key]bool{}}
}

// replace exchanges the objects of one file.
func (d *definitions) replace(path string, before, after []*Result) {
	own := make(map[Key][]*Result, len(after))
	for _, result := range before {
		own[keyOf(result.Ref)] = nil
	}
	for _, result := range after {
		own[keyOf(result.Ref)] = append(own[keyOf(result.Ref)], result)
	}
	for key, results := range own {
		old := d.byKey[key]
		for _, result := range old {
			if result.Ref.File != path {
				results = append(results, result)
			}
		}
		if len(results) == 0 {
			d.vanished[key] = &vanishedObject{ref: old[0].Ref}
			delete(d.byKey, key)
			delete(d.changed, key)
			continue
		}
		slices.SortStableFunc(results, func(a, b *Result) int { return cmp.Compare(a.Ref.File, b.Ref.File) })
		d.byKey[key], d.changed[key] = results, true
		delete(d.vanished, key)
	}
}

// expire removes the objects whose grace is over. That lasts longer while a file that they may have moved to is
// being read, and a security rule stays for as long as that file cannot be. It reports whether any are in their grace.
func (d *definitions) expire(doubtful map[string]*trackedFile, reading bool, now time.Time) (held []model.Finding, leaving bool) {
	for key, object := range d.vanished {
		if object.since.IsZero() {
			object.since = now
		}
		if age := now.Sub(object.since); age < removalGrace || reading && age < writerPatience {
			leaving = true
		} else if path := object.mayBeIn(doubtful); path != "" {
			held = append(held, model.Finding{
				Severity: model.Warning, Object: object.ref,
				Cause: "it has left this file, and may have moved to " + path + ", which cannot be read", Effect: "it stays in force until that is mended",
			})
		} else {
			d.changed[key] = true
			delete(d.vanished, key)
		}
	}
	return held, leaving
}

// mayBeIn returns the first path whose unread text names the object or, where names tell nothing, came as the object went.
func (o *vanishedObject) mayBeIn(doubtful map[string]*trackedFile) (first string) {
	key, isStandIn := keyOf(o.ref), strings.HasPrefix(o.ref.Name, unreadName)
	for path, t := range doubtful {
		cameThen := len(t.results) == 0 && t.unreadSince.Sub(o.since).Abs() < writerPatience
		// A file that is unknown has fallbacks of its own.
		if !t.unknown && (first == "" || path < first) && slices.ContainsFunc(t.unread, func(part unreadText) bool {
			return part.mayHold(key) && (part.names[key.Name] || cameThen && (isStandIn || len(part.names) == 0))
		}) {
			first = path
		}
	}
	return first
}

// changes returns the update that the store is owed.
func (d *definitions) changes() map[Key][]*Result {
	results := make(map[Key][]*Result, len(d.changed))
	for key := range d.changed {
		results[key] = d.byKey[key]
	}
	d.changed = map[Key]bool{}
	return results
}

func (d *definitions) suspend() {
	for _, object := range d.vanished {
		object.since = time.Time{}
	}
}
