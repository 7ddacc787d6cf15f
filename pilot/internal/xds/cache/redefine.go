package cache

import (
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// redefine is called after a change to a host's definitions, or to what its workloads say of themselves.
// Unlike an edit of config, that concerns one host, and takes effect at once.
func (e *Engine) redefine(h *host, changed time.Time) {
	services := e.describe(h)
	keys := []resolve.Key{{Kind: resolve.HostKey, Name: h.name}, {Kind: resolve.DefinitionsKey, Name: h.name}}
	if e.current.Index.HasRoutesFor(h.name) {
		keys = append(keys, resolve.Key{Kind: resolve.UndefinedRoutesKey})
	}
	e.setServices(e.current.Services.With(h.name, services), h, keys, changed)
	e.announce(h.name)
}

// describe returns the services that are about to be put in force for a host, and counts them.
func (e *Engine) describe(h *host) (services []*model.DescribedService) {
	for _, known := range h.services {
		if service := known.shards.Described(); service != nil {
			services = append(services, service)
		}
	}
	e.metrics.services.Add(float64(len(services) - len(e.current.Services.Of(h.name))))
	return services
}

// announce follows a change to a host's services.
func (e *Engine) announce(host string) {
	e.reportConflicts(host)
	if e.options.Redefined != nil {
		e.options.Redefined(host)
	}
	e.auditSoon()
}

// loadAtOnce takes the shards of a listing in one edit, and reports whether it did. It
// does so only at the start, while no client can be kept waiting or need telling.
func (e *Engine) loadAtOnce(update model.ShardUpdate) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Synced() || e.dependencies.Len()+len(e.wildcards) > 0 {
		return false
	}
	redefined := map[*host]bool{}
	for service, shard := range update.Shards {
		if shard != nil {
			e.putShard(service, update.Key, shard, func(h *host, _ time.Time) { redefined[h] = true })
		}
	}
	services := make(map[string][]*model.DescribedService, len(redefined))
	for h := range redefined {
		services[h.name] = e.describe(h)
	}
	e.current.Services = e.current.Services.WithAll(services)
	e.epoch++
	for host := range services {
		e.announce(host)
	}
	return true
}

// followPods is called after any change to a host's shards. A sidecar has a listener for each pod of a headless Service.
func (e *Engine) followPods(h *host, changed time.Time) {
	pods := h.shardsIn(resolve.NamespaceOf(h.name)).PodIPs()
	if !slices.Equal(pods, e.current.Services.PodIPs(h.name)) {
		e.setServices(e.current.Services.WithPodIPs(h.name, pods), h, nil, changed)
	}
}

// setServices puts a change to one host in force. It has changed what is under some keys, and maybe where the host is listed.
func (e *Engine) setServices(services resolve.Services, h *host, keys []resolve.Key, changed time.Time) {
	for key := range services.Relisted(e.current.Services, h.name) {
		keys = append(keys, key)
	}
	keys = append(keys, services.ChangedBlocks(e.current.Services, h.name)...)
	e.current.Services = services
	e.epoch++

	var outdated []*subscription
	var later []*session
	for _, key := range keys {
		for _, r := range e.invalidate(key) {
			if isSlow(r) {
				later = append(later, e.leaveForLater(r, changed)...)
			} else {
				outdated = append(outdated, r.subscribers...)
			}
		}
	}
	if len(later) > 0 {
		go rollOut(later)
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
		if _, local := h.find(s.client.Namespace); local && s.client.IsManaged() { // The host may select it.
			s.expandWildcard(resolve.NoHost)
		}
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

// isSlow reports whether a resolution is too large to be made anew with the mutex held.
func isSlow(r *resolution) bool {
	switch spec := r.spec.(type) {
	case resolve.RouteConfig:
		return spec.Rules.Len() >= largeRules
	case resolve.OutboundRoutes, resolve.OutboundListener, resolve.InboundListener, resolve.GatewayListener, resolve.InboundRoutes:
		return true
	default:
		return false
	}
}

// leaveForLater treats an outdated resolution as an edit of config would. The caller must roll it out to the sessions that it returns.
func (e *Engine) leaveForLater(r *resolution, changed time.Time) []*session {
	sessions := make([]*session, len(r.subscribers))
	for i, sub := range r.subscribers {
		b := e.backlogOf(sub.session, changed)
		sessions[i], b.outdated = sub.session, append(b.outdated, sub)
	}
	return sessions
}

// redefines reports whether replacing a shard may change how its service, which was as given, is described.
func redefines(old, next *model.Shard, service *model.Service) bool {
	return !definitionOf(old).Equal(definitionOf(next)) || old.TLSClaims() != next.TLSClaims() || old.LacksSidecar() != next.LacksSidecar() ||
		service != nil && old.AllHave(service.Selector) != next.AllHave(service.Selector)
}

func isHeadless(shard *model.Shard) bool { return definitionOf(shard) != nil && shard.Service.Headless }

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
