package cache

import "time"

// updatePlan gives a host its plan under the rules in force. Readers do not wait
// for a compile to reach the host, so no resource mixes old rules with new ones.
func (e *Engine) updatePlan(h *host) {
	if h.plannedAt == e.generation {
		return
	}
	next := e.rules.Plan(h.name, e.services.Of(h.name))
	if h.plannedAt = e.generation; !next.Equal(h.plan) {
		e.metrics.services.Add(float64(len(next.Services()) - len(h.plan.Services())))
		h.revision++
	}
	h.plan = next // Even an equal one leads to newer rules of other namespaces.
}

// announce brings a host's plan up to date. If that is news, it returns the subscriptions
// that depend on an older one. The caller must ask those again, and have the wildcards cover the host.
func (e *Engine) announce(h *host) (outdated []*subscription, news bool) {
	if e.updatePlan(h); h.announced == h.revision {
		return nil, false
	}
	h.announced = h.revision
	e.options.Findings.Set("host/"+h.name, h.plan.Findings()...)
	for _, r := range h.readers {
		if m := r.meaning; r.revision != h.revision && !m.announced {
			m.announced, m.superseded = true, true
			outdated = append(outdated, m.subscribers...)
		}
	}
	return outdated, true
}

// replan follows a change to a host's definitions at once.
func (e *Engine) replan(h *host, changed time.Time) {
	outdated, news := e.announce(h)
	if !news {
		return
	}
	e.replanCause = changed
	defer func() { e.replanCause = time.Time{} }()
	var concerned map[*session]struct{}
	for _, sub := range outdated {
		if s := sub.session; s != nil {
			if sub.askAgain(); len(s.holds) > 0 {
				insert(&concerned, s)
			}
		}
	}
	for s := range e.wildcards {
		s.cover(h.name)
	}
	for s := range concerned {
		s.settle()
	}
}
