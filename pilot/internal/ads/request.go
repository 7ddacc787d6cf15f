package ads

import (
	"unique"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
)

// request is a discovery request of either form.
type request struct {
	node      *corev3.Node
	typeURL   string
	nonce     string
	rejection *statuspb.Status
	// listed is the whole subscription in the state-of-the-world form. It is valid until release.
	listed [][]byte
	pooled *sotwRequest
	// The rest is for the delta form.
	names           []string
	unsubscribe     []string
	initialVersions map[string]string
}

func receive(transport grpc.ServerStream, delta bool) (request, error) {
	if delta {
		var r discoveryv3.DeltaDiscoveryRequest
		err := transport.RecvMsg(&r)
		return request{
			node: r.Node, typeURL: r.TypeUrl, nonce: r.ResponseNonce, rejection: r.ErrorDetail,
			names: r.ResourceNamesSubscribe, unsubscribe: r.ResourceNamesUnsubscribe, initialVersions: r.InitialResourceVersions,
		}, err
	}
	var message sotwMessage
	if err := transport.RecvMsg(&message); err != nil {
		return request{}, err
	}
	return message.request, nil
}

func (r request) release() {
	if r.pooled != nil {
		sotwRequests.Put(r.pooled)
	}
}

// change is what a request did to a subscription.
type change struct {
	added, dropped []string
}

func (c change) empty() bool { return len(c.added)+len(c.dropped) == 0 }

// subscribe applies a request's names. They count whatever its nonce, and in a
// NACK too: a client does not repeat itself.
func (l *ledger) subscribe(r request) change {
	var c change
	if l.requests++; l.requests == 1 {
		size := min(len(r.listed)+len(r.names), maxNamesPerType)
		l.entries, l.queue, c.added = make(map[string]*entry, size), make([]*entry, 0, size), make([]string, 0, size)
	}
	if l.delta {
		l.amend(r, &c)
	} else {
		l.replace(r.listed, &c)
	}
	// A state-of-the-world request with an old nonce is answered after the ACK that is on its way.
	if (len(c.added) > 0 || l.delta && len(r.names)+len(r.unsubscribe) > 0) && (l.delta || r.nonce == "") {
		l.mayOvertake = !l.sentAt.IsZero()
	}
	return c
}

func (l *ledger) replace(names [][]byte, c *change) {
	l.everNamed = l.everNamed || len(names) > 0
	wildcard := l.typ.HasWildcard() && !l.everNamed
	distinct := 0
	for _, name := range names {
		if l.isWildcard(string(name)) {
			wildcard = true
			continue
		}
		e := l.entries[string(name)]
		if e == nil {
			e = l.add(unique.Make(string(name)))
		}
		if e.seen != l.requests {
			e.seen = l.requests
			distinct++
		}
		if !e.named {
			l.name(e, c)
		}
	}
	l.setWildcard(wildcard, c)
	if distinct < l.namedCount {
		for _, e := range l.entries {
			if e.named && e.seen != l.requests {
				l.unname(e, c)
			}
		}
	}
}

func (l *ledger) amend(r request, c *change) {
	first := l.requests == 1
	if first && l.typ.HasWildcard() && len(r.names)+len(r.unsubscribe) == 0 {
		l.setWildcard(true, c)
	}
	for _, name := range r.unsubscribe {
		if l.isWildcard(name) {
			l.setWildcard(false, c)
		} else if e := l.entries[name]; e != nil && e.named {
			l.unname(e, c)
		}
	}
	for _, name := range r.names {
		if l.isWildcard(name) {
			l.setWildcard(true, c)
		} else if e := l.entry(name); e.named {
			l.owe(e) // The client may have dropped it without telling.
		} else {
			l.name(e, c)
		}
	}
	if first {
		l.resume(r.initialVersions)
	}
}

// resume takes note of what a reconnecting delta client holds already.
func (l *ledger) resume(versions map[string]string) {
	for name, text := range versions {
		if l.wildcard || l.entries[name] != nil {
			e := l.entry(name)
			e.owed = false
			l.setSent(e, parseVersion(text))
			l.enqueue(e)
		}
	}
}

func (l *ledger) isWildcard(name string) bool { return name == Wildcard && l.typ.HasWildcard() }

func (l *ledger) name(e *entry, c *change) {
	e.named = true
	l.namedCount++
	l.owe(e)
	c.added = append(c.added, e.name.Value())
}

func (l *ledger) unname(e *entry, c *change) {
	e.named = false
	l.namedCount--
	c.dropped = append(c.dropped, e.name.Value())
	switch {
	case !l.wildcard:
		l.forget(e)
	case l.delta:
		l.owe(e) // The client cannot tell whether the wildcard covers it.
	default:
		l.enqueue(e)
	}
}

func (l *ledger) setWildcard(on bool, c *change) {
	if l.wildcard == on {
		return
	}
	l.wildcard, l.owed = on, on
	if on {
		c.added = append(c.added, Wildcard)
		return
	}
	c.dropped = append(c.dropped, Wildcard)
	for _, e := range l.entries {
		if !e.named {
			l.forget(e)
		}
	}
}
