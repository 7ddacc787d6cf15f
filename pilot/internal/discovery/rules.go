package discovery

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// ruleInbox holds the rules as they are now, for a compile that runs beside
// endpoint updates. Edits that come during one compile share the next.
type ruleInbox struct {
	mu       sync.Mutex
	objects  map[config.Key]*config.Object
	gateways []model.Gateway
	// queued means that a compile has been started and has not yet read objects.
	queued bool

	// compiling keeps compiles in order. It is taken before any other lock.
	compiling sync.Mutex
}

// ApplyConfig takes a batch from a config.Store, and returns before it takes effect.
func (e *Engine) ApplyConfig(changes []config.Change) {
	inbox := &e.inbox
	inbox.mu.Lock()
	defer inbox.mu.Unlock()
	changed := false
	for _, change := range changes {
		switch {
		case change.New != nil && plan.IsRule(change.New):
			inbox.objects[change.New.Key()], changed = change.New, true
		case change.New == nil && plan.IsRule(change.Old):
			delete(inbox.objects, change.Old.Key())
			changed = true
		}
	}
	if changed {
		e.queueCompile()
	}
}

// SetGateways replaces the east-west gateways. They are in force when it
// returns, so that endpoints which follow are never served as direct.
func (e *Engine) SetGateways(gateways []model.Gateway) {
	e.inbox.mu.Lock()
	e.inbox.gateways = gateways
	e.inbox.mu.Unlock()
	e.Settle()
}

// queueCompile needs the inbox's mutex.
func (e *Engine) queueCompile() {
	if !e.inbox.queued {
		e.inbox.queued = true
		go func() { rollOut(e.compile()) }()
	}
}

// TrustDomains returns the mesh's trust domain, and then its aliases.
func (e *Engine) TrustDomains() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.rules.TrustDomains()
}

// Settle returns once all the config that was applied so far has reached every stream. It does not pause between them.
func (e *Engine) Settle() {
	e.compile()
	e.mu.Lock()
	behind := slices.Collect(maps.Keys(e.backlogs))
	e.mu.Unlock()
	for _, s := range behind {
		s.catchUp()
	}
}

// compile puts the inbox's rules in force, and returns the sessions that must catch up with them.
func (e *Engine) compile() []*session {
	inbox := &e.inbox
	changed := time.Now()
	inbox.compiling.Lock()
	defer inbox.compiling.Unlock()

	inbox.mu.Lock()
	inbox.queued = false
	objects := slices.Collect(maps.Values(inbox.objects))
	gateways := slices.Clone(inbox.gateways)
	inbox.mu.Unlock()
	e.auditSoon()
	rules := e.rules.Replace(objects).WithGateways(gateways) // Only a compile writes e.rules.
	hosts, all := rules.ChangedSince(e.rules)

	e.mu.Lock()
	e.rules = rules
	if e.generation++; all {
		hosts = slices.Collect(maps.Keys(e.hosts))
	}
	e.mu.Unlock()
	return e.announceAll(hosts, changed)
}
