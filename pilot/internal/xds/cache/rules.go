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
	edits, gateways := inbox.edits, inbox.gateways
	inbox.queued, inbox.edits, inbox.gateways = false, ir.Edits{}, nil
	inbox.mu.Unlock()
	if len(edits) == 0 && gateways == nil {
		return nil
	}

	rules, affected := e.rules.With(edits) // Only a compile writes e.rules.
	if gateways != nil {
		rules, affected.Hosts = rules.WithGateways(*gateways), []string{"*"}
	}
	e.mu.Lock()
	nowRead := e.rules.MayLackTraffic() && !rules.MayLackTraffic()
	e.rules = rules
	e.generation++
	e.epoch++
	services := e.services
	e.mu.Unlock()
	e.auditSoon()
	behind := e.invalidateAll(e.hostsOf(affected, services), affected.Scopes, changed)
	for key, object := range edits {
		e.options.Findings.Set("lowering/"+key, gen.Findings(object)...)
	}
	if nowRead {
		e.endDoubt()
	}
	return behind
}

// hostsOf spells out the hosts that an edit concerns. Some may come twice.
func (e *Engine) hostsOf(affected resolve.Affected, services resolve.Services) (hosts []string) {
	var suffixes []string
	for _, host := range affected.Hosts {
		if suffix, wildcard := strings.CutPrefix(host, "*"); wildcard {
			hosts, suffixes = slices.AppendSeq(hosts, services.Matching(host)), append(suffixes, suffix)
		} else {
			hosts = append(hosts, host)
		}
	}
	for _, namespace := range affected.Namespaces {
		for service := range services.In(namespace) {
			hosts = append(hosts, service.Host)
		}
	}
	if len(suffixes) == 0 {
		return hosts
	}
	// A wildcard also covers names that clients dial and no service has. Many wildcards are not worth telling apart.
	e.mu.Lock()
	defer e.mu.Unlock()
	for h := range e.undefined {
		if len(suffixes) > batchSize || slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(h.name, suffix) }) {
			hosts = append(hosts, h.name)
		}
	}
	return hosts
}
