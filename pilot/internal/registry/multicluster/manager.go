// Package multicluster adds to the mesh the clusters that remote secrets name.
//
// One loop compares what the secrets ask for with what is running, whenever
// either changes. Endpoint changes do not pass through it.
package multicluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// Options says where the secrets are and where the clusters' contents go.
type Options struct {
	// Local is the cluster that holds the secrets, in Namespace.
	Local                      *kubeclient.Client
	LocalID, Namespace, Domain string
	// Timeout is how long a cluster may delay the first sync, and Expiry how
	// long a stale one keeps its endpoints. Zero means for ever.
	Timeout, Expiry time.Duration
	// AllowedPlugins holds the commands that a kubeconfig may run.
	AllowedPlugins []string

	// Expect hears of each source that serving may start without. Shards later gets a complete update for it.
	Expect func(model.ShardKey)

	// Serve runs for each cluster whose secret has ServeAnnotation, once for each connection to it.
	Serve     func(ctx context.Context, cluster string, client *kubeclient.Client)
	Selectors *live.Value[kubeclient.Selectors]
	Networks  *live.Value[model.Networks]
	Shards    model.ShardSink
	Pods      model.PodSink
	Config    *config.Store
	Findings  *model.Findings
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	Events    kubeclient.EventCounter
}

// Manager runs the remote clusters.
type Manager struct {
	options  Options
	started  time.Time
	woken    chan struct{}
	timeouts prometheus.Counter
	// report is the outcome of the last step, for other goroutines.
	report atomic.Pointer[report]

	// The rest belongs to the loop.
	secretsClient  *kubeclient.Client
	secretsFailure steadyError
	// secrets is nil until they have been listed.
	secrets map[kubeclient.Key][]claim
	remotes map[string]*remote
	listing secretsListing
	// localRoots is nil until there is a remote cluster to compare it with.
	localRoots *rootsWatch
}

type report struct {
	remotes []Status
	// clients has every cluster that a secret names, with nil for one that has not joined.
	clients map[string]*kubeclient.Client
	roots   map[string]ca.RootSet
	// unlisted means that the secrets may name clusters that are not known yet.
	unlisted bool
	// awaited is what the first sync still waits for, or nil.
	awaited error
}

// stepInterval is how late an expiry, or the staleness that is shown, can be.
const stepInterval = time.Second

var errNoSecrets = errors.New("their secrets are not listed yet")

// New returns a manager that does nothing until Run.
func New(options Options) *Manager {
	m := &Manager{
		options: options, started: time.Now(), woken: make(chan struct{}, 1),
		secretsClient: options.Local.Aside(), remotes: map[string]*remote{},
	}
	m.report.Store(&report{awaited: errNoSecrets, unlisted: true})
	m.secretsClient.OnHealthChange(m.wake)
	m.registerMetrics()
	return m
}

// Awaited says what the first sync is waiting for.
func (m *Manager) Awaited() error { return m.report.Load().awaited }

// ErrUnknown means that a cluster is not part of the mesh.
var ErrUnknown = errors.New("no remote secret names it")

// Client returns the connection that is in use for a remote cluster.
func (m *Manager) Client(id string) (*kubeclient.Client, error) {
	last := m.report.Load()
	switch client, named := last.clients[id]; {
	case client != nil:
		return client, nil
	case named || last.unlisted:
		return nil, fmt.Errorf("cluster %.100q has not joined yet", id)
	default:
		return nil, fmt.Errorf("unknown cluster %.100q: %w", id, ErrUnknown)
	}
}

// Run follows the secrets until ctx ends. It calls synced once, when they have
// been listed, or that is forbidden or has timed out, and each of their clusters has synced or timed out.
func (m *Manager) Run(ctx context.Context, synced func()) {
	synced = sync.OnceFunc(synced)
	updates := make(chan kubeclient.Update[[]claim])
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() { m.watchSecrets(ctx, updates) })

	for {
		select {
		case <-ctx.Done():
			for _, r := range m.remotes {
				r.disconnect()
			}
			if m.localRoots != nil {
				m.localRoots.stop()
			}
			return
		case update := <-updates:
			m.applySecrets(update)
		case <-m.woken:
		case <-time.After(sleep.NextTick(stepInterval)):
		}
		m.step()
		if m.Awaited() == nil {
			synced()
		}
	}
}

func (m *Manager) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}

func (m *Manager) watchSecrets(ctx context.Context, updates chan<- kubeclient.Update[[]claim]) {
	resource := kubeclient.Resource{Version: "v1", Plural: "secrets", Namespace: m.options.Namespace, LabelSelector: secretSelector}
	slim := func(secret *corev1.Secret) []claim { return claimsOf(secret, m.options.AllowedPlugins) }
	kubeclient.Watch(ctx, m.secretsClient, resource, slim, func(update kubeclient.Update[[]claim]) {
		select {
		case updates <- update:
		case <-ctx.Done():
		}
	})
}

func (m *Manager) applySecrets(update kubeclient.Update[[]claim]) {
	first, now := m.secrets == nil, time.Now()
	if first {
		time.AfterFunc(m.options.Timeout, m.wake)
	}
	if update.Complete {
		m.secrets = map[kubeclient.Key][]claim{}
	}
	maps.Copy(m.secrets, update.Objects)
	for _, key := range update.Deleted {
		delete(m.secrets, key)
	}
	winners, findings := elect(m.secrets, m.options.LocalID)
	m.options.Findings.Set("multicluster/secrets", findings...)

	for id, winner := range winners {
		if m.remotes[id] == nil {
			m.remotes[id] = &remote{Manager: m, id: id, added: now, atStart: first}
			if first && !m.listing.forbidden {
				m.remotes[id].unread = m.expect(id)
			}
		}
		m.remotes[id].wanted = winner
	}
	for id, r := range m.remotes {
		if _, named := winners[id]; !named {
			r.disconnect()
			if r.active != nil {
				r.withdraw()
			}
			r.unread.giveUp()
			delete(m.remotes, id)
			m.options.Log.Info("remote cluster removed", "cluster", id)
		}
	}
	m.listing.unread.giveUp()
}

func (m *Manager) step() {
	var (
		next     = report{clients: map[string]*kubeclient.Client{}, roots: map[string]ca.RootSet{}}
		awaited  []string
		findings []model.Finding
	)
	now := time.Now()
	if m.localRoots == nil && len(m.remotes) > 0 {
		m.localRoots = m.watchRoots(m.options.Local)
	}
	next.roots[m.options.LocalID] = m.localRoots.known()
	for _, id := range slices.Sorted(maps.Keys(m.remotes)) {
		r := m.remotes[id]
		r.step(now)
		next.clients[id] = nil
		if r.active != nil {
			next.clients[id], next.roots[id] = r.active.client, r.active.roots.known()
		}
		next.remotes = append(next.remotes, r.status(now))
		findings = append(findings, r.findings()...)
		if r.holdsUpReadiness() {
			awaited = append(awaited, id)
		}
	}
	if m.secrets == nil && m.awaitsSecrets(now) {
		next.awaited = errNoSecrets
	} else if len(awaited) > 0 {
		next.awaited = errors.New(strings.Join(awaited, ", "))
	}
	next.unlisted = m.secrets == nil && !m.listing.forbidden
	if err := m.secretsFailure.of(m.secretsClient); err != nil && (forbidden(m.secretsClient) || m.secrets == nil && m.listing.timedOut) {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Code: model.CodeSourceFailing, Object: model.ObjectRef{Kind: "Namespace", Name: m.options.Namespace},
			Cause: err.Error(), Effect: "no remote cluster is added, changed or removed until a retry succeeds",
		})
	}
	m.report.Store(&next)
	m.options.Findings.Set("multicluster/connections", findings...)
}
