package loadreport

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// maxSeries bounds the combinations of labels, and the others those of one namespace's callers and of one workload. What is past any counts under "other".
	maxSeries, maxPerNamespace, maxPerCaller = 20_000, 5_000, 2_000
	// maxCallersPerNamespace keeps made-up names from using up a namespace's series.
	maxCallersPerNamespace = 500
	// forgetAfter is how long a series outlives its last call.
	forgetAfter = time.Hour
	// window is the least time over which the rates of the graph are taken.
	window = 30 * time.Second

	other = "other"
)

// Caller is a workload, with all of its replicas.
type Caller struct {
	Workload  string `json:"workload"`
	Namespace string `json:"namespace"`
}

// series is the labels of one count.
type series struct {
	caller                    Caller
	service, subset, locality string
}

// tally counts calls by how they ended.
type tally struct{ succeeded, failed, dropped uint64 }

func (t tally) plus(more tally) tally {
	return tally{t.succeeded + more.succeeded, t.failed + more.failed, t.dropped + more.dropped}
}

type count struct {
	total tally
	// recent is for the present window, and before for the one that it follows.
	recent, before tally
	updated        time.Time
}

// usage is what one namespace has of the table.
type usage struct{ callers, series int }

// counts adds up the reports. It is a prometheus.Collector.
type counts struct {
	mu       sync.Mutex
	bySeries map[series]*count
	// perCaller counts each caller's series.
	perCaller    map[Caller]int
	perNamespace map[string]usage
	// The present window began at turned, and the one before at since.
	since, turned time.Time
}

func newCounts(now time.Time) *counts {
	return &counts{bySeries: map[series]*count{}, perCaller: map[Caller]int{}, perNamespace: map[string]usage{}, since: now, turned: now}
}

func (c *counts) add(now time.Time, key series, calls tally) {
	if calls == (tally{}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn(now)
	if c.bySeries[key] == nil {
		key = c.bounded(key)
	}
	found := c.bySeries[key]
	if found == nil {
		found = &count{}
		c.bySeries[key] = found
		c.register(key.caller, 1)
	}
	found.total, found.recent, found.updated = found.total.plus(calls), found.recent.plus(calls), now
}

// bounded returns the series under which a new one is counted.
func (c *counts) bounded(key series) series {
	if c.perCaller[key.caller] == 0 && c.perNamespace[key.caller.Namespace].callers >= maxCallersPerNamespace {
		key.caller.Workload = other
	}
	if c.bySeries[key] == nil && c.perCaller[key.caller] >= maxPerCaller {
		key = series{caller: key.caller, service: other}
	}
	if c.bySeries[key] == nil && c.perNamespace[key.caller.Namespace].series >= maxPerNamespace {
		key = series{caller: Caller{other, key.caller.Namespace}, service: other}
	}
	if c.bySeries[key] == nil && len(c.bySeries) >= maxSeries {
		key = series{caller: Caller{other, other}, service: other}
	}
	return key
}

func (c *counts) register(caller Caller, step int) {
	before := c.perCaller[caller]
	c.perCaller[caller] += step
	used := c.perNamespace[caller.Namespace]
	c.perNamespace[caller.Namespace] = usage{used.callers + min(c.perCaller[caller], 1) - min(before, 1), used.series + step}
	if c.perCaller[caller] == 0 {
		delete(c.perCaller, caller)
	}
	if c.perNamespace[caller.Namespace].series == 0 {
		delete(c.perNamespace, caller.Namespace)
	}
}

// turn starts a new window if one is due, and then forgets what has long been idle.
func (c *counts) turn(now time.Time) {
	if now.Sub(c.turned) < window {
		return
	}
	// Each count turns the window, so all of this one's came within its first length.
	lapsed := now.Sub(c.turned) >= 2*window
	c.since, c.turned = c.turned, now
	if lapsed {
		c.since = now.Add(-window)
	}
	for key, count := range c.bySeries {
		count.before, count.recent = count.recent, tally{}
		if lapsed {
			count.before = tally{}
		}
		if now.Sub(count.updated) > forgetAfter {
			delete(c.bySeries, key)
			c.register(key.caller, -1)
		}
	}
}

// Edge is the calls of one workload to one service, per second, over the last 30 to 60 seconds.
type Edge struct {
	Caller
	Service string  `json:"service"`
	Calls   float64 `json:"calls"`
	// Errors and Drops are among the Calls.
	Errors float64 `json:"errors"`
	Drops  float64 `json:"drops"`
}

func (c *counts) edges(now time.Time) (edges []Edge) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn(now)
	seconds := max(now.Sub(c.since).Seconds(), 1)
	for key, count := range c.bySeries {
		if t := count.before.plus(count.recent); t != (tally{}) {
			edges = append(edges, Edge{key.caller, key.service, float64(t.succeeded+t.failed+t.dropped) / seconds, float64(t.failed) / seconds, float64(t.dropped) / seconds})
		}
	}
	return edges
}

// Sum joins the edges that have the same ends, and puts the busiest first.
func Sum(edges []Edge) []Edge {
	byEnds := map[Edge]Edge{}
	for _, e := range edges {
		ends := Edge{Caller: e.Caller, Service: e.Service}
		sum := byEnds[ends]
		byEnds[ends] = Edge{e.Caller, e.Service, sum.Calls + e.Calls, sum.Errors + e.Errors, sum.Drops + e.Drops}
	}
	return append([]Edge{}, slices.SortedFunc(maps.Values(byEnds), func(a, b Edge) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
	})...)
}

var requestsDesc = prometheus.NewDesc("pilotd_grpc_requests_total", "Attempts at calls that proxyless clients have reported, by how they ended.",
	[]string{"source_workload", "source_workload_namespace", "destination_service", "destination_subset", "destination_locality", "outcome"}, nil)

func (*counts) Describe(out chan<- *prometheus.Desc) { out <- requestsDesc }

// Collect gives errors from the start, so that a rate sees the first of them.
func (c *counts) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	c.turn(time.Now())
	totals := make(map[series]tally, len(c.bySeries))
	for key, count := range c.bySeries {
		totals[key] = count.total
	}
	c.mu.Unlock()
	for key, total := range totals {
		send := func(outcome string, calls uint64) {
			out <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(calls),
				key.caller.Workload, key.caller.Namespace, key.service, key.subset, key.locality, outcome)
		}
		send("success", total.succeeded)
		send("error", total.failed)
		if total.dropped > 0 {
			send("dropped", total.dropped)
		}
	}
}
