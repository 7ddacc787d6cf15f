package config

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// removalGrace is how long an object outlives its definition. It bridges an
// editor's delete-and-create, and a move from one file to another.
const removalGrace = 250 * time.Millisecond

// folder turns listings into store updates. It has no clock and no goroutine of its own.
type folder struct {
	store  *Store
	source sourceID
	parse  parser
	files  map[string]*trackedFile
	// published is the last update. vanished says since when some of its keys have been in no file.
	published map[Key][]*Result
	vanished  map[Key]time.Time
	// unknown says since when some paths could not be looked at.
	unknown map[string]time.Time
}

// parser is ParseFile or ParseMeshConfig.
type parser func(path, cluster string, data []byte) File

func newFolder(store *Store, source sourceID, parse parser) *folder {
	return &folder{store: store, source: source, parse: parse, files: map[string]*trackedFile{}}
}

// sync brings the store up to date; touched holds real paths that were written
// to. It reports whether it is waiting for something, and so must be called again soon.
func (f *folder) sync(l *listing, touched map[string]bool, now time.Time) (findings []model.Finding, waiting bool) {
	listed := make(map[string]bool, len(l.files))
	for _, file := range l.files {
		if f.files[file.path] == nil {
			f.files[file.path] = &trackedFile{}
		}
		tracked := f.files[file.path]
		tracked.refresh(file, f.parse, f.store.localCluster, touched[file.realPath], now)
		listed[file.path] = true
		waiting = waiting || tracked.stale
	}
	results := make(map[Key][]*Result, len(f.published))
	for _, path := range slices.Sorted(maps.Keys(f.files)) {
		tracked := f.files[path]
		if !listed[path] && !l.hides(path) {
			// The content is remembered for a while, in case the file comes back broken.
			if tracked.missingSince.IsZero() {
				tracked.missingSince = now
			} else if now.Sub(tracked.missingSince) >= removalGrace {
				delete(f.files, path)
			}
			waiting = true
			continue
		}
		findings = append(findings, tracked.findings...)
		for _, result := range tracked.results {
			key := keyOf(result.Ref)
			results[key] = append(results[key], result)
		}
	}
	f.keepVanished(results, now)
	f.published = results
	f.store.apply(update{source: f.source, results: results, complete: true})
	unknown, young := f.reportUnknown(l, now)
	return append(findings, unknown...), waiting || young || len(f.vanished) > 0
}

// keepVanished adds to results the objects whose grace has not yet run out.
func (f *folder) keepVanished(results map[Key][]*Result, now time.Time) {
	vanished := map[Key]time.Time{}
	for key, old := range f.published {
		if results[key] != nil {
			continue
		}
		since, known := f.vanished[key]
		if !known {
			since = now
		}
		if now.Sub(since) < removalGrace {
			vanished[key], results[key] = since, old
		}
	}
	f.vanished = vanished
}

// reportUnknown passes over paths that only just went missing, as they do in
// the middle of a deletion or a ConfigMap update. It says whether there are any.
func (f *folder) reportUnknown(l *listing, now time.Time) (findings []model.Finding, young bool) {
	unknown := make(map[string]time.Time, len(l.unknown))
	for path, err := range l.unknown {
		since, known := f.unknown[path]
		if !known {
			since = now
		}
		unknown[path] = since
		if errors.Is(err, fs.ErrNotExist) && now.Sub(since) < removalGrace {
			young = true
			continue
		}
		findings = append(findings, model.Finding{
			Severity: model.Error, Object: model.ObjectRef{File: path},
			Cause: "cannot read it: " + reason(err).Error(), Effect: "its last good content, if any, stays in force",
		})
	}
	f.unknown = unknown
	return findings, young
}

// suspend restarts every grace period, for a time when the folder cannot be listed.
func (f *folder) suspend() {
	clear(f.vanished)
	for _, tracked := range f.files {
		tracked.missingSince = time.Time{}
	}
}
