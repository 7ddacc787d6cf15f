package etcd

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	outageOwner = "etcd/outage"
	// An outage gets a finding once it has outlasted a change of leader or member.
	briefOutage = 5 * time.Second
	// rewordAfter is how long that finding stands. Each retry has its own wording, and would be logged.
	rewordAfter = time.Minute
)

// health says whether the view of etcd is current, to the log, the findings, the probes and the metrics.
type health struct {
	log      *slog.Logger
	findings *model.Findings
	listings prometheus.Counter

	mu sync.Mutex
	up bool
	// confirmed is when the view was last known to be current, or else the start.
	confirmed time.Time
	// causes holds each member's last failure since then.
	causes map[string]string
	// listed is set once etcd has been read, and timedOut if serving began before that.
	listed, timedOut bool
	// reported is when the outage's finding last got a member's cause, or zero.
	reported time.Time
}

func newHealth(log *slog.Logger, findings *model.Findings, metrics prometheus.Registerer) *health {
	h := &health{log: log, findings: findings, confirmed: time.Now(), causes: map[string]string{}}
	register := promauto.With(metrics)
	h.listings = register.NewCounter(prometheus.CounterOpts{Name: "pilotd_etcd_listings_total", Help: "Complete listings of etcd: the first, and one after each fault."})
	register.NewGaugeFunc(prometheus.GaugeOpts{Name: "pilotd_etcd_up", Help: "1 while the view of etcd is current."}, func() float64 {
		if h.err() != nil {
			return 0
		}
		return 1
	})
	register.NewGaugeFunc(prometheus.GaugeOpts{Name: "pilotd_etcd_staleness_seconds", Help: "Time since the view of etcd was current."}, h.staleSeconds)
	return h
}

func (h *health) confirm(member string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.up {
		h.listings.Inc()
		h.log.Info("following etcd", "member", member)
		clear(h.causes)
		h.findings.Set(outageOwner)
	}
	h.up, h.listed, h.confirmed, h.reported = true, true, time.Now(), time.Time{}
}

// timeOut notes that pilotd waits no longer for the first listing.
func (h *health) timeOut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.listed {
		h.timedOut = true
		h.report()
	}
}

// report needs h.mu.
func (h *health) report() {
	finding := model.Finding{
		Severity: model.Warning, Object: model.ObjectRef{Kind: "Etcd"}, Cause: h.cause(), Effect: "its last known endpoints stay in use",
	}
	if !h.listed {
		finding.Severity = model.Error
		finding.Effect = "the mesh is served without etcd until a retry succeeds, and no name that may be etcd's is reported as empty or gone"
	}
	h.findings.Set(outageOwner, finding)
	if len(h.causes) > 0 {
		h.reported = time.Now()
	}
}

func (h *health) fail(member string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	level := slog.LevelWarn
	if h.causes[member] != "" {
		level = slog.LevelDebug // once per member and outage is enough
	}
	h.log.Log(context.Background(), level, "cannot follow etcd", "member", member, "error", err)
	h.up, h.causes[member] = false, err.Error()
	if due := h.listed && time.Since(h.confirmed) > briefOutage || !h.listed && h.timedOut; due && time.Since(h.reported) > rewordAfter {
		h.report()
	}
}

func (h *health) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.up {
		return nil
	}
	return errors.New(h.cause())
}

// cause needs h.mu.
func (h *health) cause() string {
	if len(h.causes) == 0 {
		return "no member has answered yet"
	}
	members := slices.Sorted(maps.Keys(h.causes))
	for i, member := range members {
		members[i] += ": " + h.causes[member]
	}
	return strings.Join(members, "; ")
}

func (h *health) staleSeconds() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.up {
		return 0
	}
	return time.Since(h.confirmed).Seconds()
}
