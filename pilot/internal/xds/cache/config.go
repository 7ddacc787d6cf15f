package cache

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// ruleInbox holds the edits for a compile that runs beside endpoint updates.
// Those that come during one compile share the next.
type ruleInbox struct {
	mu    sync.Mutex
	edits ir.Edits
	// gateways is nil unless they have been set since the last compile.
	gateways *[]model.NetworkGateway
	// queued means that a compile has been started and has not yet taken the edits.
	queued bool
	// compiling keeps compiles in order. It is taken before any other lock.
	compiling sync.Mutex
}

// ApplyConfig takes a batch of edits, and returns before it takes effect.
func (e *Engine) ApplyConfig(edits ir.Edits) {
	inbox := &e.inbox
	inbox.mu.Lock()
	defer inbox.mu.Unlock()
	maps.Copy(inbox.edits, edits)
	if len(inbox.edits) > 0 && !inbox.queued {
		inbox.queued = true
		go func() { rollOut(e.compile()) }()
	}
}

// SetGateways replaces the east-west gateways. They are in force when it
// returns, so that endpoints which follow are never served as direct.
func (e *Engine) SetGateways(gateways []model.NetworkGateway) {
	e.inbox.mu.Lock()
	e.inbox.gateways = new(slices.Clone(gateways))
	e.inbox.mu.Unlock()
	e.Flush()
}

// TrustDomains returns the mesh's trust domain, and then its aliases.
func (e *Engine) TrustDomains() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.current.Index.TrustDomains()
}

// Flush returns once all the config that was applied so far has reached every stream. It does not pause between them.
func (e *Engine) Flush() {
	e.compile()
	e.mu.Lock()
	behind := slices.DeleteFunc(slices.Collect(maps.Keys(e.backlogs)), func(s *session) bool { return s.leads != nil })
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
	edits, gateways := inbox.edits, inbox.gateways
	inbox.queued, inbox.edits, inbox.gateways = false, ir.Edits{}, nil
	inbox.mu.Unlock()
	if len(edits) == 0 && gateways == nil {
		return nil
	}

	index, affected := e.snapshot().Index.With(edits) // Only a compile replaces the index.
	if gateways != nil {
		index = index.WithGateways(*gateways)
		affected.AddMesh()
	}
	e.mu.Lock()
	before := e.current
	e.current.Index, e.invalidating = index, true
	e.epoch++
	e.mu.Unlock()
	e.auditEditsSoon(before.Index, edits, gateways != nil)

	behind := e.invalidateAll(e.keysOf(affected, before.Services), changed)
	for key, object := range edits {
		e.options.Findings.Set("lowering/"+key, gen.Findings(object)...)
	}
	if before.Index.MayLackTraffic() && !index.MayLackTraffic() {
		e.endDoubt()
	}
	return behind
}
