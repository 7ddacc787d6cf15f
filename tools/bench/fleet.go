package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// patience is how long a control plane gets for any one step.
const patience = 6 * time.Minute

// style is how a fleet's clients speak.
type style struct {
	// first is the type that they start from.
	first lab.Type
	delta bool
	// envoy clients take every cluster by wildcard.
	envoy bool
	// sidecars, unless 0, is the number of clients, which then take every listener too.
	sidecars int
}

var (
	proxyless = style{first: lab.LDS}
	envoys    = style{first: lab.CDS, delta: true, envoy: true}
)

// fleet is all clients of one control plane.
type fleet struct {
	*workload
	style
	t         lab.T
	clients   []*client
	resources resourceCache
	// trackers is by cluster name, which is also that of the routes.
	trackers map[string]*tracker
	// latest is that of the last change. A sidecar's route tables are not named for one service.
	latest     atomic.Pointer[tracker]
	connected  *change
	deliveries atomic.Int64
	lastError  atomic.Pointer[error]
}

// tracker holds the change to one service that is being timed.
type tracker struct {
	subscribers int
	change      atomic.Pointer[change]
}

// change is a write on its way to the subscribers, who know it by a marker.
type change struct {
	typ     lab.Type
	marker  string
	started time.Time
	awaited atomic.Int64
	done    chan struct{}
	latency time.Duration
}

func newChange(typ lab.Type, marker string, awaited int) *change {
	c := &change{typ: typ, marker: marker, started: time.Now(), done: make(chan struct{})}
	c.awaited.Store(int64(awaited))
	return c
}

func (c *change) arrive() {
	if c.awaited.Add(-1) == 0 {
		c.latency = time.Since(c.started)
		close(c.done)
	}
}

// connectFleet starts all clients at once, and waits until each has all its endpoints.
func connectFleet(t lab.T, w *workload, s style, address string, credentials func(client int) []grpc.DialOption) *fleet {
	f := &fleet{workload: w, style: s, t: t, trackers: map[string]*tracker{}}
	for _, svc := range w.services {
		f.trackers[svc.cluster()] = &tracker{}
	}
	subscriptions, watches := s.sidecars, w.watches // A sidecar's routes count as one.
	if s.sidecars > 0 {
		watches = make([][]*service, s.sidecars)
	}
	for i, watched := range watches {
		if s.envoy {
			watched = w.services
		}
		for _, svc := range watched {
			f.trackers[svc.cluster()].subscribers++
		}
		subscriptions += len(watched)
		c := &client{fleet: f, index: i, watched: watched, seen: map[*tracker]*change{}, endpoints: map[string]*resource{}}
		if s.sidecars > 0 {
			c.service, c.pod = w.sidecarPod(i)
			c.held = map[lab.Type]map[string]bool{lab.LDS: {}, lab.RDS: {}, lab.CDS: {}}
		}
		f.clients = append(f.clients, c)
	}

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	f.connected = newChange(lab.EDS, "the first endpoints", subscriptions)
	for together := range slices.Chunk(f.clients, streamsPerConnection(t, len(f.clients))) {
		conn, err := grpc.NewClient("passthrough:///"+address,
			append(credentials(together[0].index), grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20),
				grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))...)
		lab.Must(t, err)
		context.AfterFunc(ctx, func() { conn.Close() })
		for _, c := range together {
			running.Go(func() { c.run(ctx, conn) })
		}
	}
	f.await(f.connected)
	return f
}

// streamsPerConnection is 1, unless the limit on open files or the ports of one address force more.
func streamsPerConnection(t lab.T, clients int) int {
	const otherFiles, ephemeralPorts = 500, 28_000
	var files unix.Rlimit
	lab.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	connections := max(int(min(files.Cur, ephemeralPorts))-otherFiles, 1)
	return 1 + (clients-1)/connections
}

// send starts a write, and times it from now. The service must have no other change under way.
func (f *fleet) send(svc *service, typ lab.Type, marker string, w write) *change {
	t := f.trackers[svc.cluster()]
	c := newChange(typ, marker, t.subscribers)
	t.change.Store(c)
	f.latest.Store(t)
	if err := w(f.t.Context()); err != nil {
		f.t.Errorf("%v", err)
		if c.awaited.Swap(0) > 0 { // It may never come.
			close(c.done)
		}
	}
	return c
}

// await returns the time from the start of a write until its last subscriber had it.
func (f *fleet) await(c *change) time.Duration {
	select {
	case <-c.done:
	case <-time.After(patience - time.Since(c.started)):
		select {
		case <-c.done:
		default:
			var cause error
			if last := f.lastError.Load(); last != nil {
				cause = *last
			}
			f.t.Fatalf("after %s, %d subscriptions lack %q (last stream error: %v)", patience, c.awaited.Load(), c.marker, cause)
		}
	}
	return c.latency
}

// watchedServices returns the services that have a subscriber, but not the hot one, in random order.
func (f *fleet) watchedServices() []*service {
	services := slices.DeleteFunc(slices.Clone(f.services[1:]), func(svc *service) bool { return f.trackers[svc.cluster()].subscribers == 0 })
	f.random.Shuffle(len(services), func(i, j int) { services[i], services[j] = services[j], services[i] })
	return services
}

// verify checks that every client has exactly the endpoints that were written.
func (f *fleet) verify() {
	want := map[*service][]string{}
	names := map[*service]string{}
	for _, svc := range f.services {
		want[svc], names[svc] = svc.addresses(), svc.cluster()
	}
	lab.Eventually(f.t, func() error {
		for _, c := range f.clients {
			c.mu.Lock()
			for _, svc := range c.watched {
				if got := c.endpoints[names[svc]].addresses; !slices.Equal(got, want[svc]) {
					c.mu.Unlock()
					return fmt.Errorf("client %d has %v for %s, want %v", c.index, got, svc.name, want[svc])
				}
			}
			c.mu.Unlock()
		}
		return nil
	})
}
