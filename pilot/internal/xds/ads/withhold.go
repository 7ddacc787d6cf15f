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
	s.change(typ, func(l *watchState) {
		l.put(name, guess, time.Time{})
		if e := l.entries[name]; e != nil {
			l.setWithheld(e, true)
		}
	})
}

// SetPartial says whether a type's wildcard may cover more than the source has put.
func (s *Stream) SetPartial(typ xds.Type, partial bool) {
	s.change(typ, func(l *watchState) {
		if l.partial && !partial {
			for _, e := range l.entries {
				l.enqueue(e)
			}
		}
		l.partial = partial
	})
}

// StopWaiting lets a whole-state response go despite any doubt.
func (s *Stream) StopWaiting(typ xds.Type) { s.change(typ, func(l *watchState) { l.waits = false }) }

// confirmGuesses ends the wait if the client turns out to hold just what it would be sent.
func (l *watchState) confirmGuesses() {
	if !l.inDoubt() {
		return
	}
	var all Version
	for _, e := range l.entries {
		all ^= e.current.Version()
	}
	l.waits = all != l.resumed.version
}

func (l *watchState) inDoubt() bool { return l.waits && (l.withheld > 0 || l.partial && l.wildcard) }

// silentOn reports whether a response may say nothing new of an entry.
func (l *watchState) silentOn(e *entry) bool {
	if e.withheld {
		return e.current == nil || !l.wholeState()
	}
	return l.partial && l.wildcard && e.current == nil && e.sentIn == 0
}

func (l *watchState) setWithheld(e *entry, withheld bool) {
	switch {
	case withheld && !e.withheld:
		l.withheld++
	case !withheld && e.withheld:
		l.withheld--
	}
	e.withheld = withheld
}
