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

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// eventDelay gathers a burst of events into one scan.
	eventDelay = 2 * time.Millisecond
	// rescanInterval bounds the delay of a change that raised no event.
	rescanInterval = 10 * time.Second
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
	w.touched = map[string]bool{}
	if err = w.load(ctx); err != nil {
		err = fmt.Errorf("config folder %s: %w", w.dir, reason(err))
	} else {
		err = check()
	}
	if err != nil {
		_ = w.events.Close()
		return err
	}
	go w.follow(ctx)
	return nil
}

// dirWatcher decides when the folder is scanned. One goroutine uses it at a time.
type dirWatcher struct {
	dir    string
	list   func(watch func(realDir string)) (*listing, error)
	folder *folder
	// owner is the name under which findings are kept.
	owner    string
	findings *model.Findings
	log      *slog.Logger
	events   *fsnotify.Watcher

	// listing is the last good one, and entry the folder's name within its real parent.
	listing *listing
	entry   string
	// touched holds the real paths written to since the last scan.
	touched map[string]bool
	// listedAt is when the folder was last listed, or zero if that listing may be out of date.
	listedAt time.Time
}

// load scans until every file has been read, or one has kept changing for too long.
func (w *dirWatcher) load(ctx context.Context) error {
	w.folder.starting = true
	for deadline := time.Now().Add(writerPatience + time.Second); ; {
		waiting, err := w.scan()
		if err != nil {
			return err
		}
		if !waiting || time.Now().After(deadline) {
			w.folder.endStart(time.Now())
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(settleTime):
		}
	}
}

func (w *dirWatcher) follow(ctx context.Context) {
	defer func() { _ = w.events.Close() }()
	timer := time.NewTimer(settleTime)
	defer timer.Stop()
	for imminent := false; ; {
		wake := false
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.Events:
			wake = w.note(event)
		case err := <-w.events.Errors:
			w.log.Warn("file events may have been lost; scanning the config folder", "dir", w.dir, "error", err)
			wake, w.listedAt = true, time.Time{}
		case <-timer.C:
			imminent = false
			timer.Reset(w.rescan())
		}
		if wake && !imminent {
			imminent = true
			timer.Reset(eventDelay)
		}
	}
}

// note reports whether an event may have changed the folder's content.
func (w *dirWatcher) note(event fsnotify.Event) bool {
	path := filepath.Clean(event.Name)
	if w.listing.targets[path] != "" {
		w.touched[path] = true
		return true
	}
	parent := filepath.Dir(path)
	changed := event.Op != fsnotify.Write && !w.listing.ignores(path) &&
		(path == w.entry || w.listing.dirs[path] || w.listing.dirs[parent] || parent != filepath.Dir(w.entry))
	if changed {
		w.listedAt = time.Time{}
	}
	return changed
}

// rescan scans, and returns the time until the next scan if no event comes.
func (w *dirWatcher) rescan() time.Duration {
	// An edit of known files needs no new listing.
	if left := rescanInterval - time.Since(w.listedAt); left > 0 {
		if waiting, ok := w.folder.syncTouched(w.listing, w.touched, time.Now()); ok {
			if clear(w.touched); waiting {
				return settleTime
			}
			return left
		}
	}
	waiting, err := w.scan()
	w.folder.store.noteScan(w.folder.source, err)
	switch {
	case err != nil:
		w.folder.suspend()
		w.findings.Set(w.owner+"/folder", model.Finding{
			Severity: model.Error, Object: model.ObjectRef{File: w.dir},
			Cause: "cannot read the folder: " + reason(err).Error(), Effect: "its last good content stays in force",
		})
		return time.Second
	case waiting:
		return settleTime
	default:
		return rescanInterval
	}
}

func (w *dirWatcher) scan() (waiting bool, err error) {
	w.listedAt = time.Time{}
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
	w.listing, w.listedAt = listing, time.Now()
	findings, waiting := w.folder.sync(listing, w.touched, time.Now())
	clear(w.touched)
	w.findings.Set(w.owner + "/folder")
	w.findings.Set(w.owner, append(findings, problems...)...)
	for _, dir := range w.events.WatchList() {
		if !watched[dir] {
			// A renamed folder shares its watch with its old name, so the next scan adds it anew.
			_ = w.events.Remove(dir)
			waiting, w.listedAt = true, time.Time{}
		}
	}
	return waiting, nil
}
