package server

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
)

// firstSync tracks the sources that have yet to deliver a complete listing.
type firstSync struct {
	mu sync.Mutex
	// waiting maps a source to a function that says what holds it up, or nil.
	waiting map[string]func() error
	onDone  func()
	done    bool
}

// expect adds a source, and returns the function by which it reports in. All
// calls must come before whenDone.
func (f *firstSync) expect(source string, cause func() error) (synced func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting == nil {
		f.waiting = map[string]func() error{}
	}
	f.waiting[source] = cause
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.waiting, source)
		f.finish()
	}
}

// whenDone calls onDone once, when every source has reported in.
func (f *firstSync) whenDone(onDone func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.onDone = onDone
	f.finish()
}

func (f *firstSync) finish() {
	if len(f.waiting) == 0 && f.onDone != nil && !f.done {
		f.done = true
		f.onDone()
	}
}

// check returns nil once all is done, and until then what is missing.
func (f *firstSync) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done {
		return nil
	}
	sources := slices.Sorted(maps.Keys(f.waiting))
	for i, source := range sources {
		if err := f.waiting[source](); err != nil {
			sources[i] += " (" + err.Error() + ")"
		}
	}
	return errors.New("waiting for the first sync of " + strings.Join(sources, ", "))
}
