package ads

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// gRPC clients accept responses of up to 4 MiB.
const (
	// maxStateBytes leaves room for the header of a response that cannot be split.
	maxStateBytes = 4<<20 - 2<<10
	// maxResponseBytes is where a response that may be split ends.
	maxResponseBytes = 3 << 20
)

// entry is one resource name on one stream.
type entry struct {
	name string
	// current is what the source last said. Nil means that it does not exist.
	current *Resource
	// sent is what the client has been given.
	sent Version
	// sentIn is the number of the response that gave it.
	sentIn uint64
	// seen is the last of the watch state's lists that named the entry.
	seen uint8
	// nameFromRequest means that name is a copy from a request. The source's takes its place, so that streams share one.
	nameFromRequest bool
	// named is false for an entry that only the wildcard covers.
	named bool
	// needsResponse means that the client waits for an answer, changed or not.
	needsResponse bool
	queued        bool
	// warming marks a cluster sent on this stream whose endpoints must follow.
	warming bool
	// replaced means that what was last sent may have taken the place of another version at the client.
	replaced bool
	// withheld means that current is only the source's guess, and the client is to keep what it has.
	withheld bool
}

// watchState compares, for one type on one stream, what the client has with what
// it should have. The stream's mutex guards it.
type watchState struct {
	typ   xds.Type
	delta bool
	// forGRPC is set by ServeGRPC.
	forGRPC bool
	// keepsDeleted is set by KeepDeleted.
	keepsDeleted bool

	entries map[string]*entry
	// shared is nil unless the stream has a Set.
	shared *following
	// queue holds the entries that may need sending.
	queue []*entry
	// version combines the sent versions of all entries.
	version Version

	requests   uint64
	namedCount int
	// listed is a digest of the last state-of-the-world list of names. lists numbers
	// those that differed, and need only tell one from the next.
	listed   uint64
	lists    uint8
	wildcard bool
	// everNamed ends the time in which an empty list means the wildcard.
	everNamed bool
	// needsResponse means that a response is due even if it is empty.
	needsResponse bool
	// updating holds responses back while the source takes in a request, so that none is partial.
	updating bool

	// responses counts those sent, and answered those of them that the client has answered.
	responses, answered uint64
	nonce               string
	// sentAt is the time of the oldest unanswered response, or zero.
	sentAt time.Time
	// oldestQueued and oldestSent are the times of the oldest changes in the queue and in unanswered responses, or zero.
	oldestQueued, oldestSent time.Time
	// mayOvertake lets one response pass an unanswered one, because the client asked for it.
	mayOvertake bool
	// rejection is the client's message, while its last answer is a NACK or the source holds that one stands.
	rejection string
	// judged is the number of the last response that the source had a verdict on, and disputed says that it wants more.
	judged   uint64
	disputed bool
	// suspects holds the resources that a delta client may have rejected, for all that its message tells.
	suspects map[string]struct{}

	resumed Resumption
	// withheld counts such entries, and partial means that the wildcard may cover more than the source knows.
	withheld int
	partial  bool
	// waits lets doubt hold back the first whole-state response, which would delete or replace what the client has.
	waits bool
}

// sendsFullState reports whether each response holds all resources.
func (w *watchState) sendsFullState() bool { return !w.delta && w.typ.HasWildcard() }

func (w *watchState) put(name string, resource *Resource, changed time.Time) {
	e := w.entries[name]
	if e == nil {
		if !w.shares(name) && (!w.wildcard || resource == nil) {
			return
		}
		e = w.own(name)
	} else if e.nameFromRequest {
		e.name, e.nameFromRequest = name, false
		w.entries[name] = e // This replaces the key too.
	}
	w.setWithheld(e, false)
	e.current = resource
	if e.sent != resource.Version() {
		w.oldestQueued = cmp.Or(w.oldestQueued, changed)
	} else if resource != nil && !e.needsResponse {
		return
	}
	w.enqueue(e)
}

func (w *watchState) enqueue(e *entry) {
	if !e.queued {
		e.queued = true
		w.queue = append(w.queue, e)
	}
}

func (w *watchState) requireResponse(e *entry) {
	e.needsResponse = true
	w.enqueue(e)
}

func (w *watchState) setSent(e *entry, v Version) {
	w.version ^= e.sent ^ v
	e.sent = v
}

// forget drops an entry without telling the client. What stays of it in the queue is inert.
func (w *watchState) forget(e *entry) {
	w.setSent(e, 0)
	w.setWithheld(e, false)
	delete(w.entries, e.name)
	w.disown(e.name)
	e.current, e.needsResponse = nil, false
}

// due reports whether there may be a response to send now.
func (w *watchState) due() bool {
	return (w.needsResponse || len(w.queue) > 0 || w.sharedDue()) && !w.updating && (w.sentAt.IsZero() || w.mayOvertake) && !w.inDoubt()
}

// respond returns the next response, or nil if the client already has what it
// should. It calls warmed for each cluster in it that is new to the client.
func (w *watchState) respond(warmed func(name string)) *response {
	fullState := w.sendsFullState()
	var r *response
	var emptied []*entry
	taken := 0
	for _, e := range w.queue {
		if r != nil && r.size > 0 && r.size+e.current.Size() > maxResponseBytes {
			break
		}
		taken++
		e.queued = false
		if w.silentOn(e) || w.handBack(e) {
			continue
		}
		if e.needsResponse || e.sent != e.current.Version() {
			if r == nil {
				r = newResponse(w.typ, len(w.queue))
			}
			if !fullState {
				w.describe(r, e)
			}
			if w.emptiesFirst(e) {
				emptied = append(emptied, e)
			}
			e.warming = e.current != nil && e.current.Warms
			if e.warming {
				warmed(e.name)
			}
			e.replaced = e.sent != 0 || w.sendsFullState() && e.sentIn == 0 && w.resumed.Any() && !w.resumed.Has(e.current.Version())
			e.needsResponse, e.sentIn = false, w.responses+1
			w.setSent(e, e.current.Version())
		}
		if !e.named && e.current == nil && w.entries[e.name] == e {
			w.forget(e)
		}
	}
	w.dequeue(taken)
	for _, e := range emptied {
		w.requireResponse(e)
	}
	if w.sharedDue() {
		with := r
		if with == nil {
			with = newResponse(w.typ, 0)
		}
		if w.respondShared(with, warmed) {
			r = with
		}
	}
	changed := w.oldestQueued
	if len(w.queue) == 0 && !w.sharedDue() {
		w.oldestQueued = time.Time{}
	}

	if !w.needsResponse && (r == nil || !fullState && r.size == 0) {
		return nil
	}
	if r == nil {
		r = newResponse(w.typ, 0)
	}
	if fullState {
		w.addAll(r)
	}
	r.changed, w.oldestSent = changed, cmp.Or(w.oldestSent, changed)
	w.seal(r)
	return r
}

// addAll leaves out the largest resources if need be. A client that cannot take a response
// keeps all that it had, while one that loses a listener or a cluster stops using it.
func (w *watchState) addAll(r *response) {
	for _, e := range w.entries {
		if e.current != nil {
			r.add(e.current, false)
		}
	}
	for resource := range w.sharedSent() {
		r.add(resource, false)
	}
	if !w.forGRPC || r.size <= maxStateBytes {
		return
	}
	r.parts, r.size = r.parts[:1], 0
	bySize := func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.current.Size(), b.current.Size()), cmp.Compare(a.name, b.name))
	}
	for _, e := range slices.SortedFunc(maps.Values(w.entries), bySize) {
		switch {
		case e.current == nil:
		case r.size+e.current.Size() <= maxStateBytes:
			r.add(e.current, false)
		default:
			r.leftOut = append(r.leftOut, e.name)
		}
	}
}

// describe adds an entry to a response that lists only changes.
func (w *watchState) describe(r *response, e *entry) {
	switch {
	case e.current != nil:
		r.add(e.current, w.delta)
	case w.delta && !w.emptiesFirst(e):
		r.remove(e.name)
	case w.typ == xds.Secret: // Envoy rejects an empty one.
	case w.keepsDeleted:
	case w.typ == xds.Endpoint || e.sent != 0:
		// The state-of-the-world form cannot delete these types, so it empties them.
		r.add(emptyResource(w.typ, e.name), w.delta)
	}
}

// emptiesFirst reports whether a removal must follow an empty resource. Envoy keeps the endpoints or routes of one that is only removed.
func (w *watchState) emptiesFirst(e *entry) bool {
	return w.delta && (w.typ == xds.Endpoint || w.typ == xds.Route) && e.current == nil && e.sent != 0
}

func (w *watchState) dequeue(count int) {
	const worthKeeping = 16
	rest := w.queue[count:]
	if len(rest) == 0 && cap(w.queue) <= worthKeeping {
		clear(w.queue)
		w.queue = w.queue[:0]
		return
	}
	w.queue = append([]*entry(nil), rest...)
}

func (w *watchState) seal(r *response) {
	w.responses++
	w.nonce = strconv.FormatUint(w.responses, 10)
	w.needsResponse, w.mayOvertake, w.waits = false, false, false
	if w.sentAt.IsZero() {
		w.sentAt = time.Now()
	}
	var room [64]byte
	r.seal(w.appendVersion(room[:0]), w.nonce)
}
