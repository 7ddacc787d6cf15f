package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A route table, a server's policies or a large service's endpoints can take milliseconds to resolve and to
// build, for which no endpoint change should wait. So that is done from a snapshot, with the engine's mutex free.
// The engine takes the outcome if its inputs are still current, and otherwise does the work again itself.

// prepared is work for the subscription that is about to be resolved. It never outlasts a hold of the mutex.
type prepared struct {
	session *session
	draft   draft
	built   built
}

// prepare readies what resolving a key would take long over, and reports whether it freed the mutex meanwhile.
// If so, anything may have changed, and the caller must call discardPrepared before it frees the mutex itself.
func (s *session) prepare(key resourceKey) (unlocked bool) {
	e := s.engine
	if !s.mayBeLarge(key) || e.findResolution(s, key) != nil {
		return false
	}
	p := prepared{session: s}
	snapshot, epoch, client := e.current, e.epoch, s.client
	kept := s.keptParts(s.subscriptions[key.typ][key.name])
	e.unlocked(func() { p.draft = newDraft(snapshot, &client, key, kept) })
	if spec := p.draft.spec; spec != nil && e.entries.Get(spec) == nil {
		shards := e.shardsOf(spec)
		e.unlocked(func() { p.built, _ = build(nil, key.typ, key.name, spec, shards) })
	}
	if e.epoch != epoch || s.client != client {
		p.draft = draft{}
	}
	e.prepared = p
	return true
}

func (e *Engine) discardPrepared() { e.prepared = prepared{} }

func (s *session) mayBeLarge(key resourceKey) bool {
	e := s.engine
	if key.typ == xds.Route || key.typ == xds.Listener {
		return s.client.IsManaged() || !e.current.Index.Empty()
	}
	if len(e.largeHosts) == 0 { // Most meshes have none, and are spared parsing every name.
		return false
	}
	name, _ := xds.ParseClusterName(key.name)
	return e.hosts[name.Host].isLarge()
}

// unlocked frees the mutex, which the caller holds, for some work.
func (e *Engine) unlocked(work func()) {
	changedAt := e.changedAt
	e.changedAt = time.Time{}
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		e.changedAt = changedAt
	}()
	if e.whileUnlocked != nil {
		e.whileUnlocked()
	}
	work()
}
