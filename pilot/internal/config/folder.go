package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Files above these sizes are read aside, one of each class at a time, so that smaller ones do not wait for them.
const (
	mediumFileBytes = 64 << 10
	largeFileBytes  = 1 << 20
)

// folder turns listings into store updates. It has no clock of its own.
type folder struct {
	store  *Store
	source sourceID
	parse  parser
	// blind is the guess for a path that cannot be read.
	blind guess
	// starting is set until the first listing has been read, as far as it can be.
	starting bool

	// files holds every path, pending those that something is awaited of, and doubtful those with unread parts.
	files, pending, doubtful map[string]*trackedFile
	definitions              *definitions
	// unknown says since when some paths could not be looked at, and unsure that some have not yet been reported.
	unknown map[string]time.Time
	unsure  bool
	// medium and large are held while a file of that class is read.
	medium, large sync.Mutex
}

// parser is ParseFile or ParseMeshConfig.
type parser func(path, cluster string, data []byte) File

func newFolder(store *Store, source sourceID, parse parser) *folder {
	f := &folder{
		store: store, source: source, parse: parse, definitions: newDefinitions(),
		files: map[string]*trackedFile{}, pending: map[string]*trackedFile{}, doubtful: map[string]*trackedFile{},
	}
	if source == (sourceID{}) {
		f.blind = anything
	}
	return f
}

// sync brings the store up to date; touched holds real paths that were written to. It returns the findings
// of the listing itself, and reports whether it is waiting for something, and so must be called again soon.
func (f *folder) sync(l *listing, touched map[string]bool, now time.Time) (findings []model.Finding, waiting bool) {
	listed := make(map[string]bool, len(l.files))
	for _, file := range l.files {
		f.see(file, touched[file.realPath], now)
		listed[file.path] = true
	}
	findings = f.noteUnknown(l, now)
	for path, t := range f.files {
		switch {
		case listed[path]:
		case l.hides(path):
			f.restore(t)
			t.info, t.stale = nil, false
		case t.missingSince.IsZero():
			t.missingSince, f.pending[path] = now, t
			f.offer(t)
		}
	}
	return findings, f.advance(now) || f.unsure
}

// syncTouched is sync for a listing that still holds. It is not ok if the folder must be listed again.
func (f *folder) syncTouched(l *listing, touched map[string]bool, now time.Time) (waiting, ok bool) {
	look := func(path, realPath string) bool {
		info, err := os.Lstat(realPath)
		if err != nil || !info.Mode().IsRegular() {
			return false
		}
		f.see(listedFile{path, realPath, info}, touched[realPath], now)
		return true
	}
	for realPath := range touched {
		if path := l.targets[realPath]; path == "" || !look(path, realPath) {
			return false, false
		}
	}
	for path, t := range f.pending {
		if t.stale && t.missingSince.IsZero() && !look(path, t.realPath) {
			return false, false
		}
	}
	return !f.unsure && f.advance(now), !f.unsure
}

// track returns the record of a path. What turns up in a folder that could not be read at the start was there too.
func (f *folder) track(path string) *trackedFile {
	if f.files[path] == nil {
		t := &trackedFile{listedFile: listedFile{path: path}, unknown: f.starting}
		for dir := path; !t.unknown && dir != filepath.Dir(dir); {
			dir = filepath.Dir(dir)
			t.unknown = f.doubtful[dir] != nil && f.doubtful[dir].unknown
		}
		f.files[path] = t
	}
	return f.files[path]
}

func (f *folder) see(file listedFile, touched bool, now time.Time) {
	t := f.track(file.path)
	f.restore(t)
	t.see(file, touched, now)
	if t.stale {
		f.pending[t.path] = t
	}
}

// restore brings back the content of a file that was missing for a moment.
func (f *folder) restore(t *trackedFile) {
	if !t.missingSince.IsZero() {
		t.missingSince = time.Time{}
		f.offer(t)
	}
}

// noteUnknown does not report paths that only just went missing, as they do in
// the middle of a deletion or a ConfigMap update.
func (f *folder) noteUnknown(l *listing, now time.Time) (findings []model.Finding) {
	unknown := make(map[string]time.Time, len(l.unknown))
	f.unsure = false
	for path, err := range l.unknown {
		since, known := f.unknown[path]
		if !known {
			since = now
		}
		unknown[path] = since
		part := unreadText{
			severity: model.Error, place: model.ObjectRef{File: path},
			cause: "cannot read it: " + reason(err).Error(), effect: "its last good content, if any, stays in force",
		}
		if mayHoldConfig(path) {
			part.guess = f.blind
		}
		t := f.track(path)
		if !t.parsed && len(t.unread) == 0 && part.guardsAccess() {
			t.unread, t.unreadSince = []unreadText{part}, now
			f.offer(t)
		}
		if errors.Is(err, fs.ErrNotExist) && now.Sub(since) < removalGrace {
			f.unsure = true
		} else {
			findings = append(findings, part.finding(t.unknown && !t.parsed))
		}
	}
	f.unknown = unknown
	return findings
}

// advance reads the files that have settled, and publishes what has changed.
func (f *folder) advance(now time.Time) (waiting bool) {
	reading := false
	for path, t := range f.pending {
		switch {
		case t.missingSince.IsZero():
			f.read(t, now)
			if t.stale || t.reading != nil {
				reading = true
			} else {
				delete(f.pending, path)
			}
		case now.Sub(t.missingSince) >= removalGrace:
			// The content was remembered for a while, in case the file came back broken.
			delete(f.pending, path)
			delete(f.files, path)
		}
	}
	held, leaving := f.definitions.expire(f.doubtful, reading, now)
	f.store.findings.Set(f.owner("held"), held...)
	f.store.apply(update{source: f.source, results: f.definitions.changes()})
	return len(f.pending) > 0 || leaving
}

// untilSettled returns the time until the next file may be read, or else settleTime.
func (f *folder) untilSettled(now time.Time) time.Duration {
	least := settleTime
	for _, t := range f.pending {
		if left := settleTime - now.Sub(t.changedAt); t.stale && left > 0 {
			least = min(least, left)
		}
	}
	return least
}

// read starts or ends the reading of a file that has changed and then settled.
func (f *folder) read(t *trackedFile, now time.Time) {
	if t.reading == nil && t.stale && now.Sub(t.changedAt) >= settleTime {
		read, done := t.reader(f.parse, f.store.localCluster, now), make(chan reading, 1)
		t.stale, t.reading = false, done
		if lane := f.lane(t.info.Size()); lane == nil {
			done <- read()
		} else {
			go func() {
				lane.Lock()
				defer lane.Unlock()
				done <- read()
			}()
		}
	}
	select {
	case r := <-t.reading:
		t.reading = nil
		if t.take(r, f.blind, now) {
			f.offer(t)
		}
	default:
	}
}

// lane returns nil for a file to be read at once. At the start all are, since nothing is served before that.
func (f *folder) lane(size int64) *sync.Mutex {
	switch {
	case f.starting || size <= mediumFileBytes:
		return nil
	case size <= largeFileBytes:
		return &f.medium
	default:
		return &f.large
	}
}

// offer replaces what a file contributes: its objects, its findings and its doubts.
func (f *folder) offer(t *trackedFile) {
	var content []*Result
	var findings []model.Finding
	delete(f.doubtful, t.path)
	if t.missingSince.IsZero() {
		content, findings = t.content(f.store.localCluster), t.findings
	}
	if len(t.unread) > 0 && t.missingSince.IsZero() {
		f.doubtful[t.path] = t
	}
	f.definitions.replace(t.path, t.offered, content)
	t.offered = content
	f.store.findings.Set(f.owner("file/"+t.path), findings...)
}

func (f *folder) owner(part string) string { return "config/folder/" + f.source.kind + "/" + part }

// endStart stops waiting for the files that are still being written. They count as unread until they settle.
func (f *folder) endStart(now time.Time) {
	f.starting = false
	for _, t := range f.pending {
		if !t.parsed && t.stale && f.blind.guardsAccess() {
			t.adopt(unreadableFile(t.path, errUnsettled.Error(), f.blind), now)
			f.offer(t)
		}
	}
	f.store.apply(update{source: f.source, results: f.definitions.changes()})
}

// suspend restarts every grace period, for a time when the folder cannot be listed.
func (f *folder) suspend() {
	f.definitions.suspend()
	for _, t := range f.pending {
		f.restore(t)
	}
}
