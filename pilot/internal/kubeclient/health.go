package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// Health says how far a client's view of its cluster can be trusted.
type Health struct {
	// Good means that the API server answers, and that every watch has listed and is following changes.
	Good bool
	// Err is the cause of a present failure. It is nil while the first listings are merely under way.
	Err error
	// Failed is when Err last happened.
	Failed time.Time
	// LastCurrent is when the view was last known to be current. It is zero if it never was.
	LastCurrent time.Time
}

// Status returns the HTTP status behind Err, or 0 if the server gave none.
func (h Health) Status() int { return statusCode(h.Err) }

// Health returns the client's present health.
func (c *Client) Health() Health {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return c.health.summarize()
}

// OnHealthChange has notify called whenever a watch or the heartbeat starts to work or to fail.
func (c *Client) OnHealthChange(notify func()) {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	c.health.notify = notify
}

const heartbeatCheck = "API server"

// heartbeat notices a connection that hangs, which to a watch looks like a quiet cluster.
func (c *Client) heartbeat(check *check) {
	for down := false; ; {
		err := c.ping()
		if c.ctx.Err() != nil {
			return
		}
		check.report(err)
		if down && err == nil {
			c.recovery.fire()
		}
		down = err != nil
		if errors.Is(err, errNoAnswer) {
			c.dialer.CloseAll()
		}
		pause := sleep.NextTick(c.timing.heartbeat)
		if err != nil {
			pause = c.timing.heartbeat / 3
		}
		if !sleep.For(c.ctx, pause) {
			return
		}
	}
}

// recoverySignal tells the watches that an outage is over, so that they can back off for long during one.
type recoverySignal struct {
	mu        sync.Mutex
	recovered chan struct{}
}

// next returns a channel that is closed at the next recovery.
func (s *recoverySignal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recovered == nil {
		s.recovered = make(chan struct{})
	}
	return s.recovered
}

func (s *recoverySignal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recovered != nil {
		close(s.recovered)
		s.recovered = nil
	}
}

var errNoAnswer = errors.New("no answer")

// ping asks /livez, which is exempt from the server's queues and fails when it has lost its etcd.
func (c *Client) ping() error {
	ctx, cancel := context.WithTimeout(c.ctx, c.timing.heartbeatLimit)
	defer cancel()
	_, err := c.read(ctx, "/livez", nil, "*/*")
	switch code := statusCode(err); {
	case err == nil, code != 0 && code < http.StatusInternalServerError:
		return nil // A refusal, too, shows that the connection works.
	case ctx.Err() != nil:
		return fmt.Errorf("%w within %s", errNoAnswer, c.timing.heartbeatLimit)
	default:
		return fmt.Errorf("/livez: %w", err)
	}
}

// healthTracker sums up the checks of one client: its heartbeat and its watches.
type healthTracker struct {
	log *slog.Logger

	mu          sync.Mutex
	checks      []*check
	lastCurrent time.Time
	notify      func()
}

// check is one thing that must work. It is neither good nor failed until its first report.
type check struct {
	tracker *healthTracker
	name    string
	good    bool
	err     error
	at      time.Time
}

func (t *healthTracker) add(name string) *check {
	t.mu.Lock()
	defer t.mu.Unlock()
	added := &check{tracker: t, name: name}
	t.checks = append(t.checks, added)
	return added
}

// summarize needs t.mu.
func (t *healthTracker) summarize() Health {
	// The heartbeat alone is no view of the cluster.
	watching := slices.ContainsFunc(t.checks, func(c *check) bool { return c.name != heartbeatCheck })
	health := Health{Good: watching, LastCurrent: t.lastCurrent}
	for _, check := range t.checks {
		health.Good = health.Good && check.good
		if health.Err == nil && check.err != nil {
			health.Err, health.Failed = fmt.Errorf("%s: %w", check.name, check.err), check.at
		}
	}
	return health
}

func (c *check) remove() {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	c.tracker.checks = slices.DeleteFunc(c.tracker.checks, func(other *check) bool { return other == c })
}

// report records an outcome, and logs it if it is of another kind than the last.
func (c *check) report(err error) {
	t := c.tracker
	t.mu.Lock()
	previous, wasGood, notify := c.err, c.good, t.notify
	c.good, c.err, c.at = err == nil, err, time.Now()
	if t.summarize().Good {
		t.lastCurrent = time.Now()
	}
	t.mu.Unlock()

	if notify != nil && (wasGood != (err == nil) || (previous == nil) != (err == nil)) {
		notify()
	}
	switch {
	case err == nil && previous != nil:
		t.log.Info("Kubernetes can be read again", "what", c.name)
	case err != nil && (previous == nil || statusCode(previous) != statusCode(err)):
		t.log.Warn("cannot read from Kubernetes; keeping the last known state and retrying", "what", c.name, "error", err)
	}
}
