package ads

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// An Envoy holds every cluster, and the endpoints of nearly each. A record for each stream and name would be
// most of pilotd's memory. So streams that are alike follow one Set, and each keeps only its place among the
// revisions, and its exceptions: a name that has an entry is the stream's own, whatever the Set says of it.

// following is one stream's place in a Set.
type following struct {
	// current is the latest revision, sent the one that the client has been given, and answered the one that it has answered.
	current, sent, answered Set
	// sentIn is the number of the response that last moved sent on.
	sentIn uint64
	// offered means that the client has yet to name enough of a Set of endpoints to follow it.
	offered bool
	// unnamed holds the endpoints of current that the client does not subscribe to.
	unnamed map[string]struct{}
	// resend holds the endpoints that the client waits for, changed or not.
	resend map[string]struct{}
	// resumedFrom is the clusters that a delta client brought along, until it has told which endpoints it has.
	resumedFrom Set
}

// Share has the stream follow a Set in place of a Put for each of its names. A Set of clusters
// stands for the stream's wildcard. A Set of endpoints is followed once the client has asked for most
// of it, and the Session then hears nothing of those names. A name that is Put stays the stream's own.
func (s *Stream) Share(typ xds.Type, set Set) { s.change(typ, func(w *watchState) { w.share(set) }) }

// Advance is Put for the next revision of a shared Set. It does nothing unless the stream has one.
// The caller must Own the endpoints that the revision has lost, since the client goes on asking for those.
func (s *Stream) Advance(typ xds.Type, set Set, changed time.Time) {
	s.change(typ, func(w *watchState) { w.advance(set, changed) })
}

// Shares reports whether the client gets a name from a shared Set.
func (s *Stream) Shares(typ xds.Type, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[typ].shares(name)
}

// Own makes an exception of a name that is leaving the Set, and reports whether it was shared.
// From then on it takes a Put to change it.
func (s *Stream) Own(typ xds.Type, name string) (shared bool) {
	s.change(typ, func(w *watchState) {
		shared = w.shares(name)
		if shared {
			w.own(name)
		}
		// Should the client ask for these endpoints before the next revision comes, the Session must hear of it.
		if f := w.shared; f != nil && typ == xds.Endpoint {
			f.current = f.current.With(name, nil)
			delete(f.unnamed, name)
		}
	})
	return shared
}

// Unshare makes every name the stream's own, as a rejected cluster does too. It returns all that the stream then has.
func (s *Stream) Unshare(typ xds.Type) (names []string) {
	s.change(typ, func(w *watchState) {
		w.unshare()
		names = slices.Collect(maps.Keys(w.entries))
	})
	return names
}

func (w *watchState) share(set Set) {
	if w.typ == xds.Endpoint {
		w.shared = &following{current: set, offered: true}
		return
	}
	// A delta client that reconnects has left an entry for each cluster that it holds.
	held, own := map[string]Version{}, map[string]*entry{}
	for name, e := range w.entries {
		if !e.named && e.current == nil && e.sentIn == 0 && set.Get(name) != nil {
			held[name], e.sent = e.sent, 0
		} else {
			own[name] = e
		}
	}
	had := asHeld(set, held)
	w.entries, w.shared = own, &following{current: set, sent: had, answered: had, resumedFrom: had}
}

// asHeld returns the revision of a set that a client holds, by the versions that it tells.
func asHeld(set Set, versions map[string]Version) Set {
	if len(versions) == 0 {
		return Set{}
	}
	for resource := range set.All() {
		if version, held := versions[resource.name]; !held {
			set = set.With(resource.name, nil)
		} else if version != resource.version {
			set = set.With(resource.name, &Resource{name: resource.name, version: version})
		}
	}
	return set
}

func (w *watchState) advance(set Set, changed time.Time) {
	f := w.shared
	if f == nil || f.current == set {
		return
	}
	concerned := false
	for change := range set.Since(f.current) {
		switch {
		case f.offered || w.entries[change.Name] != nil:
		case w.typ == xds.Cluster:
			concerned = true
		case change.Old == nil:
			insert(&f.unnamed, change.Name)
		case change.New == nil:
			delete(f.unnamed, change.Name)
		default:
			concerned = concerned || w.shares(change.Name)
		}
		if concerned && w.typ == xds.Cluster {
			break
		}
	}
	// The stream need not be woken to skip changes, and must not keep old revisions alive for them.
	if !concerned && f.sent == f.current {
		if f.answered == f.sent {
			f.answered = set
		}
		f.sent = set
	}
	f.current = set
	if concerned {
		w.oldestQueued = cmp.Or(w.oldestQueued, changed)
	}
}

// follows reports whether the stream would get a name from its Set, were it there.
func (w *watchState) follows(name string) bool {
	if w.shared == nil || w.shared.offered || w.entries[name] != nil {
		return false
	}
	_, unnamed := w.shared.unnamed[name]
	return !unnamed
}

func (w *watchState) shares(name string) bool {
	return w.follows(name) && w.shared.current.Get(name) != nil
}

// own returns a new entry for a name, in the state that the Set has left it in.
func (w *watchState) own(name string) *entry {
	e, f := &entry{name: name}, w.shared
	if w.follows(name) && (w.typ == xds.Cluster || w.shares(name)) {
		sent, answered := f.sent.Get(name), f.answered.Get(name)
		e.current, e.sent, e.named = f.current.Get(name), sent.Version(), w.typ == xds.Endpoint
		if !sent.Equal(answered) {
			e.sentIn = f.sentIn
			e.replaced = answered != nil || w.sendsFullState() && w.resumed.Any() && !w.resumed.Has(e.sent)
		}
		e.warming = sent != nil && sent.Warms && !sent.Equal(f.resumedFrom.Get(name))
		_, e.needsResponse = f.resend[name]
		if e.named {
			e.seen = w.lists
			w.namedCount++
		}
		if e.needsResponse || e.sent != e.current.Version() {
			w.enqueue(e)
		}
	}
	if f != nil {
		delete(f.unnamed, name)
		delete(f.resend, name)
	}
	w.entries[name] = e
	return e
}

// disown is called after the end of an entry, which leaves the client without that resource.
func (w *watchState) disown(name string) {
	switch f := w.shared; {
	case f == nil || f.offered:
	case w.typ == xds.Cluster:
		f.sent, f.answered = f.sent.With(name, nil), f.answered.With(name, nil)
	case f.current.Get(name) != nil:
		insert(&f.unnamed, name)
	}
}

// handBack ends the entry of a cluster that has returned to the Set before the client has heard that it left.
// Envoy rejects a response that both removes and adds a name.
func (w *watchState) handBack(e *entry) bool {
	f := w.shared
	if f == nil || w.typ != xds.Cluster || e.named || e.current != nil || e.sent == 0 || f.current.Get(e.name) == nil {
		return false
	}
	held := f.current.Get(e.name)
	if held.version != e.sent {
		held = &Resource{name: e.name, version: e.sent}
	}
	f.sent, f.answered = f.sent.With(e.name, held), f.answered.With(e.name, held)
	if e.sentIn > w.answered { // The client may yet reject it, and fall back on some other version.
		f.sentIn, f.answered = max(f.sentIn, e.sentIn), f.answered.With(e.name, &Resource{name: e.name, version: ^e.sent})
	}
	delete(w.entries, e.name)
	e.sent = 0
	return true
}

func (w *watchState) unshare() {
	if w.shared == nil {
		return
	}
	for _, set := range [...]Set{w.shared.current, w.shared.sent} {
		for resource := range set.All() {
			if w.shares(resource.name) || w.typ == xds.Cluster && w.follows(resource.name) {
				w.own(resource.name)
			}
		}
	}
	w.shared = nil
}

// sharedSent yields what the client has been given of the Set.
func (w *watchState) sharedSent() iter.Seq[*Resource] {
	return func(yield func(*Resource) bool) {
		if w.shared == nil {
			return
		}
		for resource := range w.shared.sent.All() {
			if w.follows(resource.name) && !yield(resource) {
				return
			}
		}
	}
}

// count returns the number of names that the stream has, shared or not.
func (w *watchState) count() int {
	f := w.shared
	if f == nil || f.offered {
		return len(w.entries)
	}
	count := f.current.Len() - len(f.unnamed)
	for name := range w.entries {
		if f.current.Get(name) == nil {
			count++
		}
	}
	return count
}

// sharedDue reports whether the Set has news for the client. Changes of clusters
// overtake no others, so that a rejection is always about the step from answered to sent.
func (w *watchState) sharedDue() bool {
	f := w.shared
	return f != nil && !f.offered && (f.sent != f.current || len(f.resend) > 0) && (w.typ == xds.Endpoint || f.sentIn <= w.answered)
}

// respondShared adds the Set's news to a response, as far as they fit, and reports whether there were any.
func (w *watchState) respondShared(r *response, warmed func(name string)) (news bool) {
	f, reached := w.shared, w.shared.current
	send := func(name string, resource *Resource) (fits bool) {
		if r.size > 0 && r.size+resource.Size() > maxResponseBytes {
			return false
		}
		if !w.sendsFullState() {
			w.describe(r, &entry{name: name, current: resource})
		}
		if resource != nil && resource.Warms {
			warmed(name)
		}
		delete(f.resend, name)
		news = true
		return true
	}
	for change := range f.current.Since(f.sent) {
		switch {
		case !w.follows(change.Name) || w.typ == xds.Endpoint && change.New == nil:
		case send(change.Name, change.New):
			w.version ^= change.Old.Version() ^ change.New.Version()
		default:
			reached = reached.With(change.Name, change.Old)
		}
	}
	for name := range f.resend {
		if resource := f.current.Get(name); resource.Equal(reached.Get(name)) {
			send(name, resource)
		}
	}
	if len(f.resend) == 0 {
		f.resend = nil // A map never shrinks.
	}
	if news {
		f.sentIn = w.responses + 1
	} else if f.answered == f.sent {
		f.answered = reached
	}
	f.sent = reached
	return news
}

// sharedResponded is Stream.Responded for a name without an entry.
func (w *watchState) sharedResponded(name string) bool {
	if !w.shares(name) {
		return false
	}
	f := w.shared
	_, waits := f.resend[name]
	return !waits && f.sent.Get(name).Equal(f.current.Get(name)) && f.answered.Get(name).Equal(f.current.Get(name))
}

func insert(set *map[string]struct{}, name string) {
	if *set == nil {
		*set = map[string]struct{}{}
	}
	(*set)[name] = struct{}{}
}
