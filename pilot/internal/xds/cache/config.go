package cache

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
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
	e.Settle()
}

// TrustDomains returns the mesh's trust domain, and then its aliases.
func (e *Engine) TrustDomains() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.now.Index.TrustDomains()
}

// Settle returns once all the config that was applied so far has reached every stream. It does not pause between them.
func (e *Engine) Settle() {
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
	before := e.now
	e.now.Index = index
	e.epoch++
	e.mu.Unlock()
	e.auditSoon()

	behind := e.invalidateAll(e.keysOf(affected, before.Services), changed)
	for key, object := range edits {
		e.options.Findings.Set("lowering/"+key, gen.Findings(object)...)
	}
	if before.Index.MayLackTraffic() && !index.MayLackTraffic() {
		e.endDoubt()
	}
	return behind
}

// keysOf spells out the wildcards that an edit concerns. Some keys may come twice.
func (e *Engine) keysOf(affected resolve.Affected, services resolve.Services) []resolve.Key {
	keys := affected.Keys
	if len(affected.Wildcards) == 0 {
		return keys
	}
	for _, pattern := range affected.Wildcards {
		for host := range services.Matching(pattern) {
			keys = append(keys, resolve.Key{Kind: resolve.HostKey, Name: host})
		}
	}
	// A wildcard also covers names that clients dial and no service has. Many wildcards are not worth telling apart.
	e.mu.Lock()
	defer e.mu.Unlock()
	for d := range e.undefined {
		covers := func(pattern string) bool { return strings.HasSuffix(d.key.Name, pattern[len("*"):]) }
		if len(affected.Wildcards) > batchSize || slices.ContainsFunc(affected.Wildcards, covers) {
			keys = append(keys, d.key)
		}
	}
	return keys
}

// invalidateAll gives a backlog to each session that a change under some keys concerns, and returns those.
func (e *Engine) invalidateAll(keys []resolve.Key, changed time.Time) []*session {
	concerned, leaders := map[*session]struct{}{}, map[*session]bool{}
	backlogOf := func(s *session) *backlog {
		if s.leads == nil {
			concerned[s] = struct{}{}
		} else if !s.behind.Load() || !leaders[s] {
			leaders[s] = true
			for follower := range s.leads.followers {
				concerned[follower] = struct{}{}
				e.backlogOf(follower, changed)
			}
		}
		return e.backlogOf(s, changed)
	}
	var outdated []*resolution
	var hosts []string
	rescoped := map[string]bool{}
	inBatches(e, keys, func(key resolve.Key) {
		outdated = append(outdated, e.invalidate(key)...)
		if key.Kind == resolve.ScopesKey {
			rescoped[key.Namespace] = true
		} else if key.Kind == resolve.HostKey && len(e.now.Services.Of(key.Name)) > 0 {
			hosts = append(hosts, key.Name)
			e.reportConflicts(key.Name)
		}
	})
	inBatches(e, outdated, func(r *resolution) {
		for _, sub := range r.subscribers {
			b := backlogOf(sub.session)
			b.outdated = append(b.outdated, sub)
		}
	})
	if len(hosts)+len(rescoped) == 0 {
		return slices.Collect(maps.Keys(concerned))
	}

	// A wildcard has no dependency on the names that it does not cover yet.
	everyHost := sync.OnceValue(e.hostNames)
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.wildcardSessions() {
		if rescoped[s.client.Namespace] || rescoped[e.now.Mesh().RootNamespace()] {
			backlogOf(s).addUnexpanded(everyHost())
		} else if len(hosts) > 0 {
			backlogOf(s).addUnexpanded(hosts)
		}
	}
	return slices.Collect(maps.Keys(concerned))
}
