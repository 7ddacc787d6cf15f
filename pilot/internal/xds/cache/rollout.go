package cache

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A change of rules goes out client by client, so that each gets one response per type
// however many hosts the change concerns. Many clients get it in waves. The pause after
// each is about twice the time that the cores need to send it, so endpoints find them free.
const (
	sessionsPerWave = 16
	pausePerSession = 300 * time.Microsecond
)

// backlog is what a session has yet to learn of the rules in force. The engine's mutex guards it.
type backlog struct {
	outdated []*subscription
	// unexpanded holds hosts for its wildcards. Sessions share the slice.
	unexpanded []string
	// since is the time of the oldest change.
	since time.Time
}

// backlogOf needs the engine's mutex.
func (e *Engine) backlogOf(s *session, changed time.Time) *backlog {
	if e.backlogs[s] == nil {
		e.backlogs[s] = &backlog{since: changed}
		s.behind.Store(true)
	}
	return e.backlogs[s]
}

func (b *backlog) addUnexpanded(hosts []string) {
	if len(b.unexpanded) == 0 {
		b.unexpanded = hosts
	} else {
		b.unexpanded = slices.Concat(b.unexpanded, hosts)
	}
}

// invalidateAll replans hosts after a change of rules, and returns the sessions that it leaves a backlog.
// The wildcards of clients in the namespaces of scopes may now cover any host.
func (e *Engine) invalidateAll(hosts, scopes []string, changed time.Time) []*session {
	concerned := map[*session]struct{}{}
	backlogOf := func(s *session) *backlog {
		concerned[s] = struct{}{}
		return e.backlogOf(s, changed)
	}
	var changedHosts []string
	for _, name := range hosts {
		e.mu.Lock()
		if h := e.hosts[name]; h != nil {
			outdated, news := e.invalidate(h)
			for _, sub := range outdated {
				b := backlogOf(sub.session)
				b.outdated = append(b.outdated, sub)
			}
			if news && len(h.config.Services) > 0 {
				changedHosts = append(changedHosts, name)
			}
		}
		e.mu.Unlock()
	}
	if len(changedHosts)+len(scopes) == 0 {
		return slices.Collect(maps.Keys(concerned))
	}

	everyHost := sync.OnceValue(e.hostNames)
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.wildcards {
		if _, rescoped := slices.BinarySearch(scopes, s.client.Namespace); rescoped {
			backlogOf(s).addUnexpanded(everyHost())
		} else if len(changedHosts) > 0 {
			backlogOf(s).addUnexpanded(changedHosts)
		}
	}
	return slices.Collect(maps.Keys(concerned))
}

// hostNames needs the engine's mutex.
func (e *Engine) hostNames() []string { return slices.Collect(maps.Keys(e.hosts)) }

// rollOut runs beside those of other edits, so a small edit does not queue behind a large one.
func rollOut(sessions []*session) {
	woken := 0
	for _, s := range sessions {
		if !s.catchUp() {
			continue
		}
		if woken++; woken%sessionsPerWave == 0 {
			time.Sleep(sessionsPerWave * pausePerSession / time.Duration(runtime.GOMAXPROCS(0)))
		}
	}
}

// catchUp works off the session's backlog, and reports whether that made a response due.
// Any goroutine may call it, without the engine's mutex.
func (s *session) catchUp() (due bool) {
	return s.behind.Load() && s.stream.Together(func() {
		for s.behind.Load() {
			s.catchUpOnBatch()
		}
	})
}

func (s *session) catchUpOnBatch() {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	b := e.backlogs[s]
	if b == nil {
		return
	}
	e.changedAt = b.since
	defer func() { e.changedAt = time.Time{} }()
	for range batchSize {
		switch {
		case len(b.outdated) > 0:
			sub := b.outdated[0]
			b.outdated = b.outdated[1:]
			sub.resolveAgain()
		case len(b.unexpanded) > 0:
			host := b.unexpanded[0]
			b.unexpanded = b.unexpanded[1:]
			s.expandWildcard(host)
		default:
			s.dropBacklog()
			s.settle()
			return
		}
	}
}

func (s *session) dropBacklog() {
	delete(s.engine.backlogs, s)
	s.behind.Store(false)
}
