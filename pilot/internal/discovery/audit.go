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

const (
	// auditDelay lets objects that are applied together arrive before they are judged.
	auditDelay = 200 * time.Millisecond
	// auditRest is how many times its own length an audit rests, which keeps audits to 1% of a core.
	auditRest = 100
)

// pacer runs a job in the background after each request. Requests that come before a run starts share it.
type pacer struct {
	mu sync.Mutex
	// active means that a run is due or under way, or that the rest after one has not ended.
	active, wanted bool
}

func (p *pacer) request(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted = true; !p.active {
		p.active = true
		p.runAfter(auditDelay, job)
	}
}

func (p *pacer) runAfter(wait time.Duration, job func()) {
	time.AfterFunc(wait, func() {
		if p.take() {
			began := time.Now()
			job()
			p.runAfter(max(auditDelay, auditRest*time.Since(began)), job)
		}
	})
}

func (p *pacer) take() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active, p.wanted = p.wanted, false
	return p.active
}

// auditSoon must follow every change of a rule or of a service's definition.
// Before the sources have synced, any service could look missing.
func (e *Engine) auditSoon() {
	if e.Synced() {
		e.audits.request(e.audit)
	}
}

// audit brings the findings that span objects up to date.
func (e *Engine) audit() { e.options.Findings.Set("audit", e.auditOf(e.ruleObjects())...) }

// Preview returns the findings that an object would get from the audit, were it stored.
func (e *Engine) Preview(object *config.Object) []model.Finding {
	if !e.Synced() || !plan.IsRule(object) {
		return nil
	}
	objects := e.ruleObjects()
	objects[object.Key()] = object
	return slices.DeleteFunc(e.auditOf(objects), func(f model.Finding) bool { return f.Object != object.Ref })
}

func (e *Engine) ruleObjects() map[config.Key]*config.Object {
	e.inbox.mu.Lock()
	defer e.inbox.mu.Unlock()
	return maps.Clone(e.inbox.objects)
}

func (e *Engine) auditOf(objects map[config.Key]*config.Object) []model.Finding {
	audit := plan.Audit{Settings: e.options.Settings, Rules: slices.Collect(maps.Values(objects))}
	if len(objects) > 0 {
		audit.Services = e.definitions()
	}
	return audit.Findings()
}

func (e *Engine) definitions() map[string][]*model.Service {
	e.mu.Lock()
	hosts := slices.Collect(maps.Values(e.hosts))
	e.mu.Unlock()
	all := make(map[string][]*model.Service, len(hosts))
	for _, h := range hosts {
		e.mu.Lock()
		services := h.definitions()
		e.mu.Unlock()
		if len(services) > 0 {
			all[h.name] = services
		}
	}
	return all
}
