package ads

import (
	"slices"
	"sync"
	"time"
)

const (
	latencyWindow  = 10 * time.Second
	latencyWindows = 180
)

// latencyBuckets holds upper bounds in seconds.
var latencyBuckets = [...]float64{.0005, .001, .002, .005, .01, .02, .05, .1, .2, .5, 1, 2, 5, 10, 30}

// LatencyPoint sums up one window. A percentile is the upper bound of its bucket, in seconds.
type LatencyPoint struct {
	Start time.Time `json:"start"`
	Count int       `json:"count"`
	P50   float64   `json:"p50"`
	P99   float64   `json:"p99"`
}

// latencyHistory keeps the last half hour of the times from a change to its ACK, for those without Prometheus.
type latencyHistory struct {
	mu      sync.Mutex
	windows []windowCounts
}

type windowCounts struct {
	start  time.Time
	counts [len(latencyBuckets)]int
}

func (h *latencyHistory) observe(now time.Time, latency time.Duration) {
	bucket, _ := slices.BinarySearch(latencyBuckets[:], latency.Seconds())
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.windows) == 0 || now.Sub(h.windows[len(h.windows)-1].start) >= latencyWindow {
		h.windows = append(h.windows[max(0, len(h.windows)-latencyWindows+1):], windowCounts{start: now.Truncate(latencyWindow)})
	}
	h.windows[len(h.windows)-1].counts[min(bucket, len(latencyBuckets)-1)]++
}

// Latency returns the recent windows in which a client acknowledged a change, the oldest first.
func (s *Server) Latency() []LatencyPoint {
	h := &s.metrics.history
	h.mu.Lock()
	defer h.mu.Unlock()
	points := []LatencyPoint{}
	for _, window := range h.windows {
		if time.Since(window.start) > latencyWindows*latencyWindow {
			continue
		}
		point := LatencyPoint{Start: window.start}
		for _, count := range window.counts {
			point.Count += count
		}
		point.P50, point.P99 = window.percentile(point.Count, 50), window.percentile(point.Count, 99)
		points = append(points, point)
	}
	return points
}

func (w windowCounts) percentile(total, percent int) float64 {
	below, bucket := w.counts[0], 0
	for ; below*100 < total*percent; below += w.counts[bucket] {
		bucket++
	}
	return latencyBuckets[bucket]
}
