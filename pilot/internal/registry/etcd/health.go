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
)

// health says whether the view of etcd is current, to the log, the probes and the metrics.
type health struct {
	log      *slog.Logger
	listings prometheus.Counter

	mu sync.Mutex
	up bool
	// confirmed is when the view was last known to be current, or else the start.
	confirmed time.Time
	// causes holds each member's last failure since then.
	causes map[string]string
}

func newHealth(log *slog.Logger, metrics prometheus.Registerer) *health {
	h := &health{log: log, confirmed: time.Now(), causes: map[string]string{}}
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
	}
	h.up, h.confirmed = true, time.Now()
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
}

func (h *health) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.up:
		return nil
	case len(h.causes) == 0:
		return errors.New("no member has answered yet")
	}
	members := slices.Sorted(maps.Keys(h.causes))
	for i, member := range members {
		members[i] += ": " + h.causes[member]
	}
	return errors.New(strings.Join(members, "; "))
}

func (h *health) staleSeconds() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.up {
		return 0
	}
	return time.Since(h.confirmed).Seconds()
}
