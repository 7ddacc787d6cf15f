package cache

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// liveAudit follows the workloads as well as the config.
type liveAudit struct {
	auditScheduler
	// outdated means that the next run must look at everything.
	outdated atomic.Bool
	// done means that one has done so with every source read.
	done atomic.Bool
	// found is guarded by running.
	found analysis.LiveFindings

	editedMu sync.Mutex
	// edited holds the keys of the RouteSets that have changed since the last run.
	edited map[string]struct{}
}

func (l *liveAudit) takeEdited() []string {
	l.editedMu.Lock()
	defer l.editedMu.Unlock()
	keys := slices.Collect(maps.Keys(l.edited))
	l.edited = nil
	return keys
}

// auditLiveSoon must follow every change of a rule, and of the sorts of workload that there are.
func (e *Engine) auditLiveSoon() {
	if e.Synced() {
		e.live.outdated.Store(true)
		e.live.request(e.catchUpLiveAudit)
	}
}

// auditLiveRoutesSoon is enough after an edit of RouteSets alone. It looks at all workloads only to explain a destination without endpoints.
func (e *Engine) auditLiveRoutesSoon(edits ir.Edits) {
	if !e.Synced() {
		return
	}
	e.live.editedMu.Lock()
	defer e.live.editedMu.Unlock()
	for key := range edits {
		insert(&e.live.edited, key)
	}
	e.live.request(e.catchUpLiveAudit)
}

// auditLive looks at everything, at once.
func (e *Engine) auditLive() {
	e.live.outdated.Store(true)
	e.catchUpLiveAudit()
}

// catchUpLiveAudit says nothing while a source is unread, since that may have what seems to be missing.
func (e *Engine) catchUpLiveAudit() {
	l := &e.live
	l.running.Lock()
	defer l.running.Unlock()
	whole, edited := l.outdated.Swap(false) || !l.done.Load(), l.takeEdited()
	var inDoubt bool
	if e.locked(func() { inDoubt = e.servicesMayBeMissing() }); inDoubt {
		l.outdated.Store(true)
		return
	}
	snapshot := e.snapshot()
	if whole {
		e.subsetsByPlace.Store(analysis.SubsetsGoByPlace(snapshot.Index))
		l.found = analysis.AuditLive(snapshot, liveView{engine: e})
	} else if !l.found.AuditRoutes(snapshot, liveView{engine: e}, edited) {
		return
	}
	findings := slices.DeleteFunc(l.found.All(), func(f model.Finding) bool { return e.options.Skips != nil && e.options.Skips(f.Object.Namespace) })
	e.options.Findings.Set("audit/live", model.SortFindings(findings)...)
	l.done.Store(true)
}

// Audited reports whether the findings include those of live workloads. Until then, that there is none says nothing.
func (e *Engine) Audited() bool { return e.live.done.Load() }
