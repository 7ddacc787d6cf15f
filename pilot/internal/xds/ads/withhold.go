package ads

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A source that is not sure of a resource withholds it, and the client keeps what it has. Most
// responses list only changes, so they just skip it. A whole-state response cannot. To a client that
// held nothing it gives the source's guess. For one that did, it waits until the doubt is gone.

// Withhold is Put for a resource that may in truth be another, or exist though guess is nil. A later Put ends that.
func (s *Stream) Withhold(typ xds.Type, name string, guess *Resource) {
	s.change(typ, func(w *watchState) {
		w.put(name, guess, time.Time{})
		if e := w.entries[name]; e != nil {
			w.setWithheld(e, true)
		}
	})
}

// SetPartial says whether a type's wildcard may cover more than the source has put.
func (s *Stream) SetPartial(typ xds.Type, partial bool) {
	s.change(typ, func(w *watchState) {
		if w.partial && !partial {
			for _, e := range w.entries {
				w.enqueue(e)
			}
		}
		w.partial = partial
	})
}

// StopWaiting lets a whole-state response go despite any doubt.
func (s *Stream) StopWaiting(typ xds.Type) { s.change(typ, func(w *watchState) { w.waits = false }) }

// Unconfirmed returns the names that the client holds or asks for, and that the source is not sure exist.
func (s *Stream) Unconfirmed(typ xds.Type) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.watches[typ]
	for name, e := range w.entries {
		neverPut := e.nameFromRequest // One that was, and has gone, is known to be deleted.
		if e.current == nil && (e.withheld || w.partial && neverPut) {
			names = append(names, name)
		}
	}
	return names
}

// confirmGuesses ends the wait if the client turns out to hold just what it would be sent.
func (w *watchState) confirmGuesses() {
	if !w.inDoubt() {
		return
	}
	var all Version
	for _, e := range w.entries {
		all ^= e.current.Version()
	}
	w.waits = all != w.resumed.version
}

func (w *watchState) inDoubt() bool { return w.waits && (w.withheld > 0 || w.partial && w.wildcard) }

// silentOn reports whether a response may say nothing new of an entry.
func (w *watchState) silentOn(e *entry) bool {
	if e.withheld {
		return e.current == nil || !w.sendsFullState()
	}
	return w.partial && w.wildcard && e.current == nil && e.sentIn == 0
}

func (w *watchState) setWithheld(e *entry, withheld bool) {
	switch {
	case withheld && !e.withheld:
		w.withheld++
	case !withheld && e.withheld:
		w.withheld--
	}
	e.withheld = withheld
}
