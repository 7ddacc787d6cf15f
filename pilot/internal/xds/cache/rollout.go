package cache

import (
	"runtime"
	"slices"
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
	// unadopted holds what it still has from a set that it is leaving.
	unadopted []resourceKey
	outdated  []*subscription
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

// rollOut runs beside those of other edits, so a small edit does not queue behind a large one.
func rollOut(sessions []*session) {
	woken := 0
	for _, s := range sessions {
		if !s.catchUp() {
			continue
		}
		woken++
		if woken%sessionsPerWave == 0 {
			time.Sleep(sessionsPerWave * pausePerSession / time.Duration(runtime.GOMAXPROCS(0)))
		}
	}
}

// catchUp works off the session's backlog, and reports whether that made a response due.
// Any goroutine may call it, without the engine's mutex.
func (s *session) catchUp() (due bool) {
	return s.behind.Load() && s.stream.Batch(func() {
		for s.behind.Load() {
			s.engine.locked(s.catchUpOnBatch)
		}
	})
}

// catchUpOnBatch needs the engine's mutex. A leader is brought up to date by the first of its followers to catch up.
func (s *session) catchUpOnBatch() {
	e := s.engine
	if s.follows != nil && s.follows.leader.behind.Load() {
		s = s.follows.leader
	}
	b := e.backlogs[s]
	if b == nil {
		return
	}
	e.changedAt = b.since
	defer func() { e.changedAt = time.Time{} }()
	if s.follows != nil {
		s.takeRevisions()
	}
	for done := 0; done < batchSize; done += 1 + s.extraWork() {
		switch {
		case s.leaving:
			s.adoptNext(b)
		case len(b.outdated) > 0:
			sub := b.outdated[0]
			if sub.session != nil && s.prepare(sub.resolution.resourceKey) {
				s.resolvePrepared(b, sub)
				return
			}
			b.outdated = b.outdated[1:]
			sub.resolveAgain()
		case len(b.unexpanded) > 0:
			host := b.unexpanded[0]
			b.unexpanded = b.unexpanded[1:]
			s.expandWildcard(host)
		default:
			s.dropBacklog()
			s.endDueDeferrals()
			return
		}
	}
}

// resolvePrepared allows for another goroutine having worked on the backlog meanwhile, or a newer edit having reached the leader.
func (s *session) resolvePrepared(b *backlog, sub *subscription) {
	defer s.engine.discardPrepared()
	leaderFirst := s.follows != nil && s.follows.leader.behind.Load()
	if s.engine.backlogs[s] == b && len(b.outdated) > 0 && b.outdated[0] == sub && !leaderFirst {
		b.outdated = b.outdated[1:]
		sub.resolveAgain()
	}
}

func (s *session) dropBacklog() {
	delete(s.engine.backlogs, s)
	s.behind.Store(false)
}
