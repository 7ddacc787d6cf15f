package ads

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

var digestSeed = maphash.MakeSeed()

// change is what a request did to a subscription.
type change struct {
	added, dropped []string
}

func (c change) empty() bool { return len(c.added)+len(c.dropped) == 0 }

// acknowledge takes in a request's answer to a response. Only error_detail marks a NACK.
// It returns the time of the oldest change that the answer covers, or zero.
func (w *watchState) acknowledge(r *request) (changed time.Time) {
	answersLast := string(r.nonce) == w.nonce && !w.sentAt.IsZero()
	if answersLast {
		changed, w.oldestSent = w.oldestSent, time.Time{}
		w.sentAt, w.mayOvertake, w.answered = time.Time{}, false, w.responses
		if w.shared != nil {
			w.shared.answered = w.shared.sent
		}
	}
	if r.rejection != nil {
		w.rejection = truncate(r.nackMessage(), maxRejectionBytes)
	} else if answersLast && !w.disputed {
		w.rejection = ""
	}
	return changed
}

// nackMessage returns the message of a NACK, which is never empty, or else "".
func (r *request) nackMessage() string {
	if r.rejection == nil {
		return ""
	}
	return cmp.Or(r.rejection.GetMessage(), "no reason given")
}

// judgedBy returns the verdict on the response that a request is the first to answer, if
// it is a NACK or the source has asked for verdicts. A resource that was sent again since is left out.
func (w *watchState) judgedBy(r *request) (verdict Verdict, judges bool) {
	if r.rejection == nil && !w.disputed {
		return verdict, false
	}
	number, err := strconv.ParseUint(string(r.nonce), 10, 64)
	if err != nil && r.rejection != nil {
		number = w.responses
	}
	if number <= w.judged || number > w.responses {
		return verdict, false
	}
	w.judged, verdict.Rejection = number, r.nackMessage()
	if r.rejection != nil {
		w.unshare() // What becomes of a rejected cluster differs from stream to stream.
	}
	for _, e := range w.entries {
		if e.sent != 0 && (e.sentIn == number || w.sendsFullState() && e.sentIn < number) {
			verdict.Names = append(verdict.Names, e.name)
			if e.replaced && e.sentIn == number {
				verdict.Replaced = append(verdict.Replaced, e.name)
			}
		}
	}
	if w.delta {
		w.retrySuspects(verdict)
	}
	return verdict, true
}

// retrySuspects sends the suspects again when the client accepts something else, which may have been the cure.
// A delta client would otherwise never judge them again. A NACK sends nothing, so this cannot loop.
func (w *watchState) retrySuspects(verdict Verdict) {
	switch {
	case verdict.CutShort():
		if w.suspects == nil {
			w.suspects = map[string]struct{}{}
		}
		for _, name := range verdict.Replaced {
			w.suspects[name] = struct{}{}
		}
	case verdict.Rejection == "":
		for _, name := range verdict.Names {
			delete(w.suspects, name)
		}
	}
	// A change that went out with them would share their NACK, so they wait for its ACK.
	retry := verdict.Rejection == "" && !slices.ContainsFunc(w.queue, func(e *entry) bool { return e.sent != e.current.Version() })
	for name := range w.suspects {
		if e := w.entries[name]; e == nil || e.current == nil {
			delete(w.suspects, name)
		} else if retry && e.sentIn < w.judged {
			w.requireResponse(e)
		}
	}
}

// subscribe applies a request's names. They count whatever its nonce, and in a
// NACK too: a client does not repeat itself.
func (w *watchState) subscribe(r *request) change {
	var c change
	w.requests++
	if !w.delta && w.repeats(r.names) {
		return c
	}
	w.takeShared(r)
	if w.requests == 1 {
		w.noteResumption(r)
		size := min(len(r.names), maxNamesPerType)
		w.entries, w.queue, c.added = make(map[string]*entry, size), make([]*entry, 0, size), make([]string, 0, size)
	}
	if w.delta {
		w.amend(r, &c)
	} else {
		w.replace(r.names, &c)
	}
	// A state-of-the-world request with an old nonce is answered after the ACK that is on its way.
	if (len(c.added) > 0 || w.delta && len(r.names)+len(r.unsubscribe) > 0) && (w.delta || len(r.nonce) == 0) {
		w.mayOvertake = !w.sentAt.IsZero()
	}
	return c
}

// repeats notes a state-of-the-world list of names, and reports whether it is the last one
// again. Most requests are ACKs that repeat the list, though gRPC's in another order.
func (w *watchState) repeats(names [][]byte) bool {
	digest := uint64(len(names))
	for _, name := range names {
		digest += maphash.Bytes(digestSeed, name)
	}
	same := digest == w.listed && w.requests > 1
	w.listed = digest
	return same
}

func (w *watchState) replace(names [][]byte, c *change) {
	w.lists++

	w.everNamed = w.everNamed || len(names) > 0
	wildcard := w.typ.HasWildcard() && !w.everNamed
	distinct := 0
	for _, name := range names {
		if w.isWildcard(name) {
			wildcard = true
			continue
		}
		e := w.requested(name)
		if e.seen != w.lists {
			e.seen = w.lists
			distinct++
		}
		if !e.named {
			w.name(e, c)
		}
	}
	w.setWildcard(wildcard, c)
	if distinct < w.namedCount {
		for _, e := range w.entries {
			if e.named && e.seen != w.lists {
				w.unname(e, c)
			}
		}
	}
}

func (w *watchState) amend(r *request, c *change) {
	first := w.requests == 1
	if first && w.typ.HasWildcard() && len(r.names)+len(r.unsubscribe) == 0 {
		w.setWildcard(true, c)
	}
	for _, name := range r.unsubscribe {
		if w.isWildcard(name) {
			w.setWildcard(false, c)
		} else if e := w.entries[string(name)]; e != nil && e.named {
			w.unname(e, c)
		}
	}
	for _, name := range r.names {
		if w.isWildcard(name) {
			w.setWildcard(true, c)
		} else if e := w.requested(name); e.named {
			w.requireResponse(e) // The client may have dropped it without telling.
		} else {
			w.name(e, c)
		}
	}
	if first {
		w.resume(r.initialVersions)
	}
}

// resume takes note of what a reconnecting delta client holds already.
func (w *watchState) resume(versions []heldVersion) {
	for _, held := range versions {
		if w.wildcard || w.entries[string(held.name)] != nil {
			e := w.requested(held.name)
			e.needsResponse = false
			w.setSent(e, parseVersion(string(held.version)))
			w.enqueue(e)
		}
	}
}

// requested returns the entry for a name in a request, and adds it if need be.
func (w *watchState) requested(name []byte) *entry {
	e := w.entries[string(name)]
	if e == nil {
		e = w.own(string(name))
		e.nameFromRequest = true
	}
	return e
}

func (w *watchState) isWildcard(name []byte) bool {
	return string(name) == xds.Wildcard && w.typ.HasWildcard()
}

func (w *watchState) name(e *entry, c *change) {
	e.named = true
	w.namedCount++
	w.requireResponse(e)
	c.added = append(c.added, e.name)
}

func (w *watchState) unname(e *entry, c *change) {
	e.named = false
	w.namedCount--
	c.dropped = append(c.dropped, e.name)
	switch {
	case !w.wildcard:
		w.forget(e)
	case w.delta:
		w.requireResponse(e) // The client cannot tell whether the wildcard covers it.
	default:
		w.enqueue(e)
	}
}

func (w *watchState) setWildcard(on bool, c *change) {
	if w.wildcard == on {
		return
	}
	w.wildcard, w.needsResponse = on, on
	if on {
		c.added = append(c.added, xds.Wildcard)
		return
	}
	c.dropped = append(c.dropped, xds.Wildcard)
	w.unshare()
	for _, e := range w.entries {
		if !e.named {
			w.forget(e)
		}
	}
}
