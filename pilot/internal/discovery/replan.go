package discovery

import (
	"runtime"
	"slices"
	"time"
)

// An edit that concerns many clients reaches them in waves. The pause after each is
// about twice the time that the cores need to send it, so endpoints find them free.
const (
	sessionsPerWave = 16
	pausePerSession = 300 * time.Microsecond
)

// updatePlan gives a host its plan under the rules in force. Readers do not wait
// for a compile to reach the host, so no resource mixes old rules with new ones.
func (e *Engine) updatePlan(h *host) {
	if h.plannedAt == e.generation {
		return
	}
	next := e.rules.Plan(h.name, h.definitions())
	if h.plannedAt = e.generation; !next.Equal(h.plan) {
		e.metrics.services.Add(float64(len(next.Services()) - len(h.plan.Services())))
		h.plan = next
		h.revision++
	}
}

// announce brings a host's plan up to date. If that is news, it returns the subscriptions
// that depend on an older one. The caller must ask those again, and have the wildcards cover the host.
func (e *Engine) announce(h *host) (outdated []*subscription, news bool) {
	if e.updatePlan(h); h.announced == h.revision {
		return nil, false
	}
	h.announced = h.revision
	e.options.Findings.Set("host/"+h.name, h.plan.Findings()...)
	for _, m := range h.readers {
		if !e.isCurrent(m) {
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
	for _, sub := range outdated {
		sub.askAgain()
	}
	for s := range e.wildcards {
		s.cover(h.name)
	}
}

// rollOut follows a change of rules. It goes client by client, so that each gets one response
// per type however many hosts the change concerns. The engine's mutex must not be held.
func (e *Engine) rollOut(hosts []string, changed time.Time) {
	woken := 0
	for s, work := range e.announceAll(hosts) {
		due := s.stream.Together(func() {
			inBatches(e, work.outdated, changed, (*subscription).askAgain)
			inBatches(e, work.uncovered, changed, s.cover)
		})
		if !due {
			continue
		}
		if woken++; woken%sessionsPerWave == 0 {
			time.Sleep(sessionsPerWave * pausePerSession / time.Duration(runtime.GOMAXPROCS(0)))
		}
	}
}

// backlog is what a session has to catch up on.
type backlog struct {
	outdated  []*subscription
	uncovered []string
}

func (e *Engine) announceAll(hosts []string) map[*session]backlog {
	var replanned []string
	behind := map[*session]backlog{}
	inBatches(e, hosts, time.Time{}, func(name string) {
		if h := e.hosts[name]; h != nil {
			outdated, news := e.announce(h)
			for _, sub := range outdated {
				behind[sub.session] = backlog{outdated: append(behind[sub.session].outdated, sub)}
			}
			if news {
				replanned = append(replanned, name)
			}
		}
	})
	if len(replanned) > 0 {
		e.mu.Lock()
		defer e.mu.Unlock()
		for s := range e.wildcards {
			behind[s] = backlog{behind[s].outdated, replanned}
		}
	}
	return behind
}

// inBatches does the work behind a change with the engine's mutex held, which it lets go now and then.
func inBatches[T any](e *Engine, items []T, changed time.Time, work func(T)) {
	for batch := range slices.Chunk(items, batchSize) {
		e.mu.Lock()
		e.replanCause = changed
		for _, item := range batch {
			work(item)
		}
		e.replanCause = time.Time{}
		e.mu.Unlock()
	}
}
