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
func (l *watchState) acknowledge(r *request) (changed time.Time) {
	answersLast := string(r.nonce) == l.nonce && !l.sentAt.IsZero()
	if answersLast {
		changed, l.oldestSent = l.oldestSent, time.Time{}
		l.sentAt, l.mayOvertake, l.answered = time.Time{}, false, l.responses
	}
	if r.rejection != nil {
		l.rejection = truncate(r.nackMessage(), maxRejectionBytes)
	} else if answersLast && !l.disputed {
		l.rejection = ""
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
func (l *watchState) judgedBy(r *request) (verdict Verdict, judges bool) {
	if r.rejection == nil && !l.disputed {
		return verdict, false
	}
	number, err := strconv.ParseUint(string(r.nonce), 10, 64)
	if err != nil && r.rejection != nil {
		number = l.responses
	}
	if number <= l.judged || number > l.responses {
		return verdict, false
	}
	l.judged, verdict.Rejection = number, r.nackMessage()
	for _, e := range l.entries {
		if e.sent != 0 && (e.sentIn == number || l.wholeState() && e.sentIn < number) {
			if verdict.Names = append(verdict.Names, e.name); e.replaced && e.sentIn == number {
				verdict.Replaced = append(verdict.Replaced, e.name)
			}
		}
	}
	if l.delta {
		l.retrySuspects(verdict)
	}
	return verdict, true
}

// retrySuspects sends the suspects again when the client accepts something else, which may have been the cure.
// A delta client would otherwise never judge them again. A NACK sends nothing, so this cannot loop.
func (l *watchState) retrySuspects(verdict Verdict) {
	switch {
	case verdict.CutShort():
		if l.suspects == nil {
			l.suspects = map[string]struct{}{}
		}
		for _, name := range verdict.Replaced {
			l.suspects[name] = struct{}{}
		}
	case verdict.Rejection == "":
		for _, name := range verdict.Names {
			delete(l.suspects, name)
		}
	}
	// A change that went out with them would share their NACK, so they wait for its ACK.
	retry := verdict.Rejection == "" && !slices.ContainsFunc(l.queue, func(e *entry) bool { return e.sent != e.current.Version() })
	for name := range l.suspects {
		if e := l.entries[name]; e == nil || e.current == nil {
			delete(l.suspects, name)
		} else if retry && e.sentIn < l.judged {
			l.requireResponse(e)
		}
	}
}

// subscribe applies a request's names. They count whatever its nonce, and in a
// NACK too: a client does not repeat itself.
func (l *watchState) subscribe(r *request) change {
	var c change
	if l.requests++; l.requests == 1 {
		l.noteResumption(r)
		size := min(len(r.names), maxNamesPerType)
		l.entries, l.queue, c.added = make(map[string]*entry, size), make([]*entry, 0, size), make([]string, 0, size)
	}
	if l.delta {
		l.amend(r, &c)
	} else {
		l.replace(r.names, &c)
	}
	// A state-of-the-world request with an old nonce is answered after the ACK that is on its way.
	if (len(c.added) > 0 || l.delta && len(r.names)+len(r.unsubscribe) > 0) && (l.delta || len(r.nonce) == 0) {
		l.mayOvertake = !l.sentAt.IsZero()
	}
	return c
}

func (l *watchState) replace(names [][]byte, c *change) {
	// Most requests are ACKs that repeat the list, though gRPC's in another order.
	digest := uint64(len(names))
	for _, name := range names {
		digest += maphash.Bytes(digestSeed, name)
	}
	if digest == l.listed && l.requests > 1 {
		return
	}
	l.listed = digest
	l.lists++

	l.everNamed = l.everNamed || len(names) > 0
	wildcard := l.typ.HasWildcard() && !l.everNamed
	distinct := 0
	for _, name := range names {
		if l.isWildcard(name) {
			wildcard = true
			continue
		}
		e := l.requested(name)
		if e.seen != l.lists {
			e.seen = l.lists
			distinct++
		}
		if !e.named {
			l.name(e, c)
		}
	}
	l.setWildcard(wildcard, c)
	if distinct < l.namedCount {
		for _, e := range l.entries {
			if e.named && e.seen != l.lists {
				l.unname(e, c)
			}
		}
	}
}

func (l *watchState) amend(r *request, c *change) {
	first := l.requests == 1
	if first && l.typ.HasWildcard() && len(r.names)+len(r.unsubscribe) == 0 {
		l.setWildcard(true, c)
	}
	for _, name := range r.unsubscribe {
		if l.isWildcard(name) {
			l.setWildcard(false, c)
		} else if e := l.entries[string(name)]; e != nil && e.named {
			l.unname(e, c)
		}
	}
	for _, name := range r.names {
		if l.isWildcard(name) {
			l.setWildcard(true, c)
		} else if e := l.requested(name); e.named {
			l.requireResponse(e) // The client may have dropped it without telling.
		} else {
			l.name(e, c)
		}
	}
	if first {
		l.resume(r.initialVersions)
	}
}

// resume takes note of what a reconnecting delta client holds already.
func (l *watchState) resume(versions []heldVersion) {
	for _, held := range versions {
		if l.wildcard || l.entries[string(held.name)] != nil {
			e := l.requested(held.name)
			e.needsResponse = false
			l.setSent(e, parseVersion(string(held.version)))
			l.enqueue(e)
		}
	}
}

// requested returns the entry for a name in a request, and adds it if need be.
func (l *watchState) requested(name []byte) *entry {
	e := l.entries[string(name)]
	if e == nil {
		e = &entry{name: string(name), ownName: true}
		l.entries[e.name] = e
	}
	return e
}

func (l *watchState) isWildcard(name []byte) bool {
	return string(name) == xds.Wildcard && l.typ.HasWildcard()
}

func (l *watchState) name(e *entry, c *change) {
	e.named = true
	l.namedCount++
	l.requireResponse(e)
	c.added = append(c.added, e.name)
}

func (l *watchState) unname(e *entry, c *change) {
	e.named = false
	l.namedCount--
	c.dropped = append(c.dropped, e.name)
	switch {
	case !l.wildcard:
		l.forget(e)
	case l.delta:
		l.requireResponse(e) // The client cannot tell whether the wildcard covers it.
	default:
		l.enqueue(e)
	}
}

func (l *watchState) setWildcard(on bool, c *change) {
	if l.wildcard == on {
		return
	}
	l.wildcard, l.needsResponse = on, on
	if on {
		c.added = append(c.added, xds.Wildcard)
		return
	}
	c.dropped = append(c.dropped, xds.Wildcard)
	for _, e := range l.entries {
		if !e.named {
			l.forget(e)
		}
	}
}
