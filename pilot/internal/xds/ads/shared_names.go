package ads

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// There is no wildcard for endpoints. This file maps the names in a client's requests onto a shared Set of those.

// takeShared applies the part of a request that concerns the Set, and leaves the request with the rest.
func (w *watchState) takeShared(r *request) {
	f := w.shared
	if f == nil || w.typ != xds.Endpoint {
		return
	}
	for _, name := range r.unsubscribe {
		if w.shares(string(name)) {
			w.unnameShared(string(name))
		}
	}
	member := func(name []byte) *Resource {
		if w.entries[string(name)] != nil {
			return nil
		}
		return f.current.find(name)
	}
	listed := make(map[*Resource]struct{}, len(r.names))
	for _, name := range r.names {
		if resource := member(name); resource != nil {
			listed[resource] = struct{}{}
		}
	}
	switch {
	case !f.offered:
		w.nameShared(listed)
	case len(listed) > 0 && 2*len(listed) > f.current.Len()-len(w.entries):
		w.beginFollowing(listed, r)
	default:
		return
	}
	r.names = slices.DeleteFunc(r.names, func(name []byte) bool { return member(name) != nil })
	// As for other names, a state-of-the-world request with an old nonce is answered after the ACK that is on its way.
	if len(listed) > 0 && (w.delta || len(r.nonce) == 0) {
		w.mayOvertake = !w.sentAt.IsZero()
	}
}

func (w *watchState) beginFollowing(listed map[*Resource]struct{}, r *request) {
	f, held := w.shared, map[string]Version{}
	for resource := range f.current.All() {
		if _, named := listed[resource]; !named && w.entries[resource.name] == nil {
			insert(&f.unnamed, resource.name)
		}
	}
	f.offered = false
	for _, version := range r.initialVersions {
		if resource := f.current.find(version.name); resource != nil && w.requests == 1 && w.follows(resource.name) {
			held[resource.name] = parseVersion(string(version.version))
		}
	}
	f.sent = asHeld(f.current, held)
	f.answered = f.sent
	for resource := range w.sharedSent() {
		w.version ^= resource.version
	}
}

// nameShared takes the whole subscription in the state-of-the-world form, and what is added in the delta form.
func (w *watchState) nameShared(listed map[*Resource]struct{}) {
	f := w.shared
	for resource := range listed {
		_, unnamed := f.unnamed[resource.name]
		if unnamed {
			delete(f.unnamed, resource.name)
			w.version ^= f.sent.Get(resource.name).Version()
		}
		if unnamed || w.delta { // A delta client may have dropped it without telling.
			insert(&f.resend, resource.name)
		}
	}
	if len(f.unnamed) == 0 {
		f.unnamed = nil // A map never shrinks.
	}
	if w.delta {
		return
	}
	for resource := range f.current.All() {
		if _, named := listed[resource]; !named && w.follows(resource.name) {
			w.unnameShared(resource.name)
		}
	}
}

func (w *watchState) unnameShared(name string) {
	w.version ^= w.shared.sent.Get(name).Version()
	insert(&w.shared.unnamed, name)
	delete(w.shared.resend, name)
}
