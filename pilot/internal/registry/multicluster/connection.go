package multicluster

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
)

// connection reads one remote cluster with one credential.
type connection struct {
	claim  claim
	client *kubeclient.Client
	gate   *gate

	registry *task
	roots    *rootsWatch
	// serving is nil unless the connection is the active one of a cluster that has no control plane.
	serving *task
	flushes chan<- chan<- struct{}
	failure steadyError
}

// connect starts to read the cluster, behind a closed gate.
func (m *Manager) connect(c claim) (*connection, error) {
	client, err := kubeclient.New(c.config, m.options.Log.With("cluster", c.cluster, "secret", c.secret.Name), m.options.Events)
	if err != nil {
		return nil, err
	}
	client.OnHealthChange(m.wake)
	client.Select(m.options.Selectors)
	g := &gate{cluster: c.cluster, shardsTo: m.options.Shards, podsTo: m.options.Pods}
	flushes := make(chan chan<- struct{})
	registry := m.start(func(ctx context.Context, synced func()) {
		kube.Run(ctx, kube.Options{
			Client: client, Cluster: c.cluster, Domain: m.options.Domain, SystemNamespace: m.options.Namespace,
			Networks: m.options.Networks, Shards: g, Pods: g, Findings: m.options.Findings, Flush: flushes,
		}, synced)
	})
	return &connection{claim: c, client: client, gate: g, registry: registry, roots: m.watchRoots(client), flushes: flushes}, nil
}

// working is true if the connection has listed everything and follows changes.
// A listing alone would not do: a credential may list and yet not watch.
func (c *connection) working() bool { return c.registry.synced.Load() && c.client.Health().Good }

// reached reports whether the gate's view is at least as new as another connection's progress.
func (c *connection) reached(progress kubeclient.Progress) bool {
	if !c.client.Reached(progress) {
		return false
	}
	flushed := make(chan struct{})
	c.flushes <- flushed
	<-flushed
	return true
}

// close leaves what was published in place. Once it returns, the connection publishes nothing more.
func (c *connection) close() {
	if c != nil {
		c.registry.stop()
		c.roots.stop()
		c.stopServing()
		c.client.Close()
	}
}

// entryWatch feeds a cluster's WorkloadEntries to the store. Its failures do not count against the cluster.
type entryWatch struct {
	*task
	client  *kubeclient.Client
	failure steadyError
}

func (m *Manager) watchEntries(c *connection) *entryWatch {
	client, cluster := c.client.Aside(), c.claim.cluster
	client.OnHealthChange(m.wake)
	return &entryWatch{client: client, task: m.start(func(ctx context.Context, synced func()) {
		config.WatchCluster(ctx, client, cluster, []*config.Kind{config.WorkloadEntry}, m.options.Config, synced)
	})}
}

func forbidden(client *kubeclient.Client) bool {
	return client.Health().Status() == http.StatusForbidden
}

// task is a goroutine that lists and then watches.
type task struct {
	synced atomic.Bool
	// stop returns when the goroutine has ended.
	stop func()
}

func (m *Manager) start(run func(ctx context.Context, synced func())) *task {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	t := &task{stop: func() { cancel(); <-done }}
	go func() {
		defer close(done)
		run(ctx, func() { t.synced.Store(true); m.wake() })
	}()
	return t
}

// steadyError keeps the first wording of a failure while it stays of one kind.
// Each retry has its own, with other port numbers, and would be logged as a new finding.
type steadyError struct {
	first kubeclient.Health
}

func (s *steadyError) of(client *kubeclient.Client) error {
	if now := client.Health(); now.Err == nil || s.first.Err == nil || now.Status() != s.first.Status() {
		s.first = now
	}
	return s.first.Err
}
