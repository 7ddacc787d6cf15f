package cache

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// redefine is called after a change to a host's definitions, or to what its workloads say of themselves.
// Unlike an edit of config, that concerns one host, and takes effect at once.
func (e *Engine) redefine(h *host, changed time.Time) {
	var services []*model.Service
	for _, shards := range h.shards {
		if service := shards.Described(); service != nil {
			services = append(services, service)
		}
	}
	e.metrics.services.Add(float64(len(services) - len(e.current.Services.Of(h.name))))
	e.current.Services = e.current.Services.With(h.name, services)
	e.epoch++
	e.reportConflicts(h.name)
	e.auditSoon()

	var outdated []*subscription
	for _, r := range e.invalidate(resolve.Key{Kind: resolve.HostKey, Name: h.name}) {
		if route, _ := r.spec.(resolve.RouteConfig); route.Rules.Len() < largeRules {
			outdated = append(outdated, r.subscribers...)
		} else {
			e.rollOutLater(r, changed)
		}
	}
	e.changedAt = changed
	defer func() { e.changedAt = time.Time{} }()
	var deferring map[*session]struct{}
	for _, sub := range outdated {
		s := sub.session
		sub.resolveAgain()
		if s != nil && len(s.deferred) > 0 {
			insert(&deferring, s)
		}
	}
	for s := range e.wildcardSessions() {
		if s.follows != nil && !s.joining {
			s.takeRevisions()
		}
		s.expandWildcard(h.name)
		if len(s.deferred) > 0 {
			insert(&deferring, s)
		}
	}
	for s := range deferring {
		s.endDueDeferrals()
	}
}

// largeRules is as many as take about a third of a millisecond to resolve.
const largeRules = 100

// rollOutLater treats an outdated resolution as an edit of config would, so that it is made anew with the mutex free.
func (e *Engine) rollOutLater(r *resolution, changed time.Time) {
	sessions := make([]*session, len(r.subscribers))
	for i, sub := range r.subscribers {
		b := e.backlogOf(sub.session, changed)
		sessions[i], b.outdated = sub.session, append(b.outdated, sub)
	}
	go rollOut(sessions)
}

// redefines reports whether replacing a shard may change how its service, which was as given, is described.
func redefines(old, next *model.Shard, service *model.Service) bool {
	return !definitionOf(old).Equal(definitionOf(next)) || old.TLSClaims() != next.TLSClaims() ||
		service != nil && old.AllHave(service.Selector) != next.AllHave(service.Selector)
}

func definitionOf(shard *model.Shard) *model.Service {
	if shard == nil {
		return nil
	}
	return shard.Service
}

// reportConflicts tells of the definitions of a host that lose to another.
func (e *Engine) reportConflicts(host string) {
	var findings []model.Finding
	if services := e.current.Services.Of(host); len(services) > 1 {
		findings = e.current.Index.HostConfig(host, services).Findings()
	}
	e.options.Findings.Set("host/"+host, findings...)
}
