package cache

import "time"

// updateConfig gives a host its config under the rules in force. Readers do not wait
// for a compile to reach the host, so no resource mixes old rules with new ones.
func (e *Engine) updateConfig(h *host) {
	if h.configuredAt == e.generation {
		return
	}
	next := e.rules.HostConfig(h.name, e.services.Of(h.name))
	if h.configuredAt = e.generation; !next.Equal(h.config) {
		e.metrics.services.Add(float64(len(next.Services) - len(h.config.Services)))
		h.revision++
	}
	h.config = next // Even an equal one leads to newer rules of other namespaces.
}

// invalidate brings a host's config up to date. If that is news, it returns the subscriptions
// that depend on an older one. The caller must ask those again, and have the wildcards cover the host.
func (e *Engine) invalidate(h *host) (outdated []*subscription, news bool) {
	if e.updateConfig(h); h.invalidated == h.revision {
		return nil, false
	}
	h.invalidated = h.revision
	e.options.Findings.Set("host/"+h.name, h.config.Findings()...)
	for _, r := range h.dependents {
		if m := r.resolution; r.revision != h.revision && !m.invalidated {
			m.invalidated, m.superseded = true, true
			outdated = append(outdated, m.subscribers...)
		}
	}
	return outdated, true
}

// reresolve follows a change to a host's definitions at once.
func (e *Engine) reresolve(h *host, changed time.Time) {
	outdated, news := e.invalidate(h)
	if !news {
		return
	}
	e.changedAt = changed
	defer func() { e.changedAt = time.Time{} }()
	var concerned map[*session]struct{}
	for _, sub := range outdated {
		if s := sub.session; s != nil {
			if sub.resolveAgain(); len(s.deferred) > 0 {
				insert(&concerned, s)
			}
		}
	}
	for s := range e.wildcards {
		s.expandWildcard(h.name)
	}
	for s := range concerned {
		s.settle()
	}
}
