package cache

import (
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

const (
	// auditDelay lets objects that are applied together arrive before they are judged.
	auditDelay = 200 * time.Millisecond
	// An audit rests auditRest times its own length, which keeps audits to 1% of a core. In a large
	// mesh it rests for longestRest, so that findings stay prompt, but at least leastRest times its length.
	auditRest, leastRest = 100, 4
	longestRest          = 3 * time.Second
)

// auditScheduler runs a job in the background after each request. Requests that come before a run starts share it.
type auditScheduler struct {
	mu sync.Mutex
	// active means that a run is due or under way, and wanted that a request has come since the last began.
	active, wanted bool
	restUntil      time.Time
	// running is held by the job, so that an earlier run cannot overwrite what a later one has found.
	running sync.Mutex
}

func (p *auditScheduler) request(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = true
	if !p.active {
		p.active = true
		p.schedule(job)
	}
}

// schedule needs the mutex.
func (p *auditScheduler) schedule(job func()) {
	time.AfterFunc(max(auditDelay, time.Until(p.restUntil)), func() {
		p.mu.Lock()
		p.wanted = false
		p.mu.Unlock()
		began := time.Now()
		job()
		took := time.Since(began)

		p.mu.Lock()
		defer p.mu.Unlock()
		p.restUntil = time.Now().Add(max(min(auditRest*took, longestRest), leastRest*took))
		if p.active = p.wanted; p.active {
			p.schedule(job)
		}
	})
}

// auditSoon must follow every change of a rule or of a service's definition.
// Before the sources have synced, any service could look missing.
func (e *Engine) auditSoon() {
	e.workloadsUnaudited.Store(true)
	e.auditRoutesSoon()
	e.auditLiveSoon()
}

// auditEditsSoon asks for no more than some edits need.
func (e *Engine) auditEditsSoon(before *resolve.ConfigIndex, edits ir.Edits, networksChanged bool) {
	routes, others := analysis.Concerns(before, edits)
	if networksChanged || others {
		e.auditSoon()
		return
	}
	if routes {
		e.auditRoutesSoon()
	}
	e.auditLiveRoutesSoon(edits)
}

// auditRoutesSoon is enough after an edit of routes alone, and spares a walk through all endpoints.
func (e *Engine) auditRoutesSoon() {
	if e.Synced() {
		e.audits.request(e.audit)
	}
}

// AuditNow brings all findings up to date before it returns.
func (e *Engine) AuditNow() {
	e.Flush()
	e.workloadsUnaudited.Store(true)
	e.audit()
	e.auditLive()
}

// audit brings the findings that span objects up to date.
func (e *Engine) audit() {
	e.audits.running.Lock()
	defer e.audits.running.Unlock()
	workloads, snapshot := e.workloadsUnaudited.Swap(false), e.snapshot()
	if workloads {
		e.options.Findings.Set("audit/workloads", e.auditWorkloads(snapshot)...)
	}
	e.options.Findings.Set("audit", analysis.Audit(snapshot)...)
}

func (e *Engine) auditWorkloads(snapshot resolve.Snapshot) (findings []model.Finding) {
	for host := range snapshot.Services.Matching("*") {
		for _, service := range snapshot.Services.Of(host) {
			if analysis.MayMistakeTLS(snapshot.Index, service) {
				findings = append(findings, analysis.WorkloadFindings(snapshot.Index, service, e.shardsOfService(service.ServiceKey), func(cluster, pod string) bool {
					return e.hasAgent(podID{cluster, model.PodKey{Namespace: service.Namespace, Name: pod}})
				})...)
			}
		}
	}
	return findings
}

func (e *Engine) shardsOfService(key model.ServiceKey) model.EndpointShards {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.hosts[key.Host].shardsIn(key.Namespace)
}

// Preview returns the findings that an object, which may be nil, would get from the audit, were it stored. Calls may overlap.
func (e *Engine) Preview(object ir.Object) []model.Finding {
	if object == nil || !e.Synced() {
		return nil
	}
	return analysis.Preview(e.snapshot(), object)
}
