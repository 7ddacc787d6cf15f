package autoregistration

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/util/workqueue"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// reconnectGrace is how long an entry outlives its VM's stream. It is istiod's.
	reconnectGrace = 10 * time.Second
	writers        = 4
)

// Options says where the entries go. All fields are required.
type Options struct {
	Client *kubeclient.Client
	// Namespace holds the Leases.
	Cluster, Namespace string
	// Stopping is closed when the replica begins to shed its streams, whose end then says nothing of their VMs.
	Stopping <-chan struct{}
	// Serving reports whether VMs could connect to this replica. Until then, their absence says nothing.
	Serving  func() bool
	Findings *model.Findings
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Controller is one replica's.
type Controller struct {
	Options
	// name stands in the entries that it owns, and is that of its Lease.
	name                       string
	queue                      workqueue.TypedRateLimitingInterface[kubeclient.Key]
	created, deleted, failures prometheus.Counter

	mu sync.Mutex
	// groups and entries are nil until they have been listed.
	groups  map[kubeclient.Key]*group
	entries map[kubeclient.Key]*entry
	// streams has each VM's newest last.
	streams map[kubeclient.Key][]*Registration
	// departures has the VMs whose last stream has ended, until their entries are gone or another's.
	departures map[kubeclient.Key]departure
	// streamsIn counts by namespace.
	streamsIn map[string]int
	// seen says when each other replica last showed a sign of life.
	seen map[string]time.Time
}

type departure struct {
	at time.Time
	// health is the VM's last report, which may not have been written yet.
	health condition
}

// New returns a controller that registers nothing until Run.
func New(options Options) *Controller {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(options.Metrics).NewCounter(prometheus.CounterOpts{Name: "auto_registration_" + name + "_total", Help: help})
	}
	options.Client = options.Client.Aside()
	return &Controller{
		Options: options, name: ownerPrefix + strings.ToLower(rand.Text()) + "." + options.Namespace,
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[kubeclient.Key](50*time.Millisecond, 10*time.Second)),
		streams: map[kubeclient.Key][]*Registration{}, departures: map[kubeclient.Key]departure{}, streamsIn: map[string]int{}, seen: map[string]time.Time{},
		created: counter("success", "WorkloadEntries created for VMs."), deleted: counter("deletes", "WorkloadEntries deleted after their VMs had gone."),
		failures: counter("errors", "Writes of such WorkloadEntries that failed."),
	}
}

// Run returns when ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	defer c.queue.ShutDown()
	all.Go(func() { follow(ctx, c, "workloadgroups", &c.groups, c.groupChanged) })
	all.Go(func() {
		follow(ctx, c, "workloadentries", &c.entries, func(key kubeclient.Key, _, _ *entry) { c.queue.Add(key) })
	})
	all.Go(func() { c.followLeases(ctx) })
	for range writers {
		all.Go(func() {
			for key, over := c.queue.Get(); !over; key, over = c.queue.Get() {
				c.reconcile(ctx, key)
				c.queue.Done(key)
			}
		})
	}
	c.patrol(ctx)
}

// follow mirrors a kind, and calls changed with the mutex held. An object that cannot be decoded counts as an empty one.
func follow[T group | entry](ctx context.Context, c *Controller, plural string, held *map[kubeclient.Key]*T, changed func(key kubeclient.Key, old, now *T)) {
	kind := kubeclient.CustomResource{Group: apiGroup, Plural: plural, Versions: []string{apiVersion}, Scoped: true}
	kubeclient.WatchCustom(ctx, c.Client, kind, func(update kubeclient.Update[[]byte]) {
		objects := map[kubeclient.Key]*T{}
		for key, data := range update.Objects {
			if objects[key] = new(T); json.Unmarshal(data, objects[key]) != nil {
				objects[key] = new(T)
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if *held == nil {
			*held = map[kubeclient.Key]*T{}
		}
		for _, key := range update.Deleted {
			objects[key] = nil
		}
		if update.Complete {
			for key := range maps.Keys(*held) {
				if _, listed := objects[key]; !listed {
					objects[key] = nil
				}
			}
		}
		for key, now := range objects {
			old := (*held)[key]
			if (*held)[key] = now; now == nil {
				delete(*held, key)
			}
			changed(key, old, now)
		}
	})
}

// groupChanged scans, since groups are few and seldom change. For a first listing there are no streams yet.
func (c *Controller) groupChanged(changed kubeclient.Key, old, now *group) {
	reprobe := now != nil && (old == nil || !proto.Equal(old.Spec.GetProbe(), now.Spec.GetProbe()))
	for key, streams := range c.streams {
		for _, r := range streams {
			if r.groupKey() != changed {
				continue
			}
			if c.queue.Add(key); reprobe {
				r.sendProbe()
			}
		}
	}
}
