package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// rescanInterval bounds the delay of a change that raised no event.
	rescanInterval = 10 * time.Second
	// retryInterval replaces it while the folder cannot be read, and so may have no watch.
	retryInterval = time.Second
)

// WatchDir loads the YAML and JSON files under dir into store, and then follows
// them in the background until ctx ends. A store takes one folder. Faults in
// files are findings; only a folder that cannot be read at all is an error.
func WatchDir(ctx context.Context, dir string, store *Store, findings *model.Findings, log *slog.Logger) error {
	w := &dirWatcher{
		dir: dir, owner: "config/files", findings: findings, log: log,
		folder: newFolder(store, sourceID{}, ParseFile),
		list:   func(watch func(string)) (*listing, error) { return listFolder(dir, watch) },
	}
	return w.start(ctx, func() error { return nil })
}

// start loads the files and, if check accepts the outcome, follows them in the background.
func (w *dirWatcher) start(ctx context.Context, check func() error) (err error) {
	if w.events, err = fsnotify.NewWatcher(); err != nil {
		return fmt.Errorf("watch config folder %s: %w", w.dir, err)
	}
	w.queue, w.touched = workqueue.NewTypedDelayingQueue[wakeup](), map[string]bool{}
	if err = w.load(ctx); err != nil {
		err = fmt.Errorf("config folder %s: %w", w.dir, reason(err))
	} else {
		err = check()
	}
	if err != nil {
		w.queue.ShutDown()
		_ = w.events.Close()
		return err
	}
	w.queue.AddAfter(recheck, settleTime)
	go w.enqueueEvents(ctx)
	go w.follow()
	return nil
}

// wakeup is a reason to look at the folder: a file event, recheck or relist.
type wakeup struct {
	event  fsnotify.Event
	relist bool
}

var (
	// recheck returns to the files that something is awaited of.
	recheck = wakeup{}
	// relist walks the whole folder.
	relist = wakeup{relist: true}
)

// dirWatcher decides when the folder is scanned. Its goroutines share only events and queue.
type dirWatcher struct {
	dir    string
	list   func(watch func(realDir string)) (*listing, error)
	folder *folder
	// owner is the name under which findings are kept.
	owner    string
	findings *model.Findings
	log      *slog.Logger
	events   *fsnotify.Watcher
	queue    workqueue.TypedDelayingInterface[wakeup]

	// listing is the last good one, and entry the folder's name within its real parent.
	listing *listing
	entry   string
	// touched holds the real paths written to since the last scan.
	touched map[string]bool
	// outdated means that the folder must be listed again.
	outdated bool
}

// load scans until every file has been read, or one has kept changing for too long.
func (w *dirWatcher) load(ctx context.Context) error {
	patience, cancel := context.WithTimeout(ctx, writerPatience+time.Second)
	defer cancel()
	w.folder.starting = true
	const immediate, sliding = true, true
	err := wait.Backoff{Duration: settleTime}.DelayFunc().Until(patience, immediate, sliding, func(context.Context) (bool, error) {
		waiting, err := w.scan()
		return !waiting, err
	})
	if err != nil && (ctx.Err() != nil || !wait.Interrupted(err)) {
		return err
	}
	w.folder.endStart(time.Now())
	return nil
}

func (w *dirWatcher) enqueueEvents(ctx context.Context) {
	defer w.queue.ShutDown()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.Events:
			w.queue.Add(wakeup{event: event})
		case err := <-w.events.Errors:
			w.log.Warn("file events may have been lost; scanning the config folder", "dir", w.dir, "error", err)
			w.queue.Add(relist)
		}
	}
}

// follow works off the queue until that is shut down. All that has queued up shares one scan.
func (w *dirWatcher) follow() {
	defer func() { _ = w.events.Close() }()
	for {
		due := false
		for range max(1, w.queue.Len()) {
			next, shutDown := w.queue.Get()
			if shutDown {
				return
			}
			w.queue.Done(next)
			due = w.note(next) || due
		}
		// Counting from before the scan misses no file that settles during it.
		if began := time.Now(); due && w.rescan() {
			w.queue.AddAfter(recheck, w.folder.untilSettled(began))
		}
	}
}

// note reports whether the folder's content may have changed.
func (w *dirWatcher) note(next wakeup) bool {
	if next == recheck || next == relist {
		w.outdated = w.outdated || next.relist
		return true
	}
	path := filepath.Clean(next.event.Name)
	if w.listing.targets[path] != "" {
		w.touched[path] = true
		return true
	}
	parent := filepath.Dir(path)
	changed := next.event.Op != fsnotify.Write && !w.listing.ignores(path) &&
		(path == w.entry || w.listing.dirs[path] || w.listing.dirs[parent] || parent != filepath.Dir(w.entry))
	w.outdated = w.outdated || changed
	return changed
}

// rescan brings the store up to date, and reports whether something is still awaited.
func (w *dirWatcher) rescan() (waiting bool) {
	// An edit of known files needs no new listing.
	if !w.outdated {
		if waiting, ok := w.folder.syncTouched(w.listing, w.touched, time.Now()); ok {
			clear(w.touched)
			return waiting
		}
	}
	waiting, err := w.scan()
	w.folder.store.noteScan(w.folder.source, err)
	if err != nil {
		w.folder.suspend()
		w.findings.Set(w.owner+"/folder", model.Finding{
			Severity: model.Error, Object: model.ObjectRef{File: w.dir},
			Cause: "cannot read the folder: " + reason(err).Error(), Effect: "its last good content stays in force",
		})
		w.queue.AddAfter(relist, retryInterval)
	}
	return waiting
}

func (w *dirWatcher) scan() (waiting bool, err error) {
	w.outdated = true
	var problems []model.Finding
	watched := map[string]bool{}
	// Watches are added again at every scan, since a path may have come to name another folder.
	watch := func(dir string) {
		if watched[dir] {
			return
		}
		watched[dir] = true
		if err := w.events.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			problems = append(problems, model.Finding{
				Severity: model.Warning, Object: model.ObjectRef{File: dir},
				Cause: "cannot watch the folder: " + err.Error(), Effect: "changes in it take up to " + rescanInterval.String(),
			})
		}
	}
	// The parent tells when the folder itself is replaced.
	if absolute, err := filepath.Abs(w.dir); err == nil {
		if parent, err := realPath(filepath.Dir(absolute)); err == nil {
			w.entry = filepath.Join(parent, filepath.Base(absolute))
			watch(parent)
		}
	}
	listing, err := w.list(watch)
	if err != nil {
		return false, err
	}
	w.listing, w.outdated = listing, false
	w.queue.AddAfter(relist, rescanInterval)
	findings, waiting := w.folder.sync(listing, w.touched, time.Now())
	clear(w.touched)
	w.findings.Set(w.owner + "/folder")
	w.findings.Set(w.owner, append(findings, problems...)...)
	for _, dir := range w.events.WatchList() {
		if !watched[dir] {
			// A renamed folder shares its watch with its old name, so the next scan adds it anew.
			_ = w.events.Remove(dir)
			waiting, w.outdated = true, true
		}
	}
	return waiting, nil
}
