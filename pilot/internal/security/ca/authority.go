package ca

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// A folder is read this often, and so is any store that failed.
	pollInterval = 2 * time.Second
	// expiryNotice is how long before the CA expires that becomes a finding.
	expiryNotice = 30 * 24 * time.Hour
)

// Options configures an Authority.
type Options struct {
	// With neither a folder nor a cluster in Store, the root lasts as long as the process.
	Store Store
	// TrustDomain is the mesh's, which may change.
	TrustDomain func() string
	// ReplaceForeignRoots lets it overwrite a published root that no pilotd wrote.
	ReplaceForeignRoots bool

	Findings *model.Findings
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Authority follows a Store, and keeps the last good Signer. It is safe for concurrent use.
type Authority struct {
	options Options
	state   atomic.Pointer[state]
	// storeChanged wakes the loader.
	storeChanged signal
	loading      sync.Mutex
	// publishers maps each cluster to its *publisher.
	publishers sync.Map

	peerRoots  live.Value[[]*x509.Certificate]
	announcing sync.Mutex
	wanted     live.Value[*Wanted]
}

// state is the outcome of the last load. A signer may outlast its store's health.
type state struct {
	signer   *Signer
	location Location
	err      error
	// unrenewed is why a root that is due has not been renewed.
	unrenewed error
}

// signal holds a token while there is work for the loop that reads it.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns an authority that signs nothing until Run has loaded it.
func New(options Options) *Authority {
	a := &Authority{options: options, storeChanged: make(signal, 1)}
	a.state.Store(&state{err: errors.New("not loaded yet")})
	expiry := func(name, help string, of func(*Signer) time.Time) {
		promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if signer := a.state.Load().signer; signer != nil {
				return float64(of(signer).Unix())
			}
			return 0
		})
	}
	expiry("citadel_server_root_cert_expiry_timestamp", "When the root expires, in Unix seconds.", func(s *Signer) time.Time { return s.root.NotAfter })
	expiry("citadel_server_cert_chain_expiry_timestamp", "When the first certificate between signer and root expires, in Unix seconds.", func(s *Signer) time.Time { return s.expiry })
	return a
}

// Signer returns the last good signer, or why there has been none.
func (a *Authority) Signer() (*Signer, error) {
	now := a.state.Load()
	if now.signer == nil {
		return nil, fmt.Errorf("the CA is not available: %w", now.err)
	}
	return now.signer, nil
}

// Roots returns the roots that the mesh trusts.
func (a *Authority) Roots() (*x509.CertPool, error) {
	signer, err := a.Signer()
	if err != nil {
		return nil, err
	}
	return signer.roots, nil
}

// CurrentRoots returns the roots to publish, as PEM. A replica that cannot read its store may be behind, and has none.
func (a *Authority) CurrentRoots() ([]byte, error) {
	now := a.state.Load()
	if now.err != nil {
		return nil, now.err
	}
	return now.signer.rootsPEM, nil
}

// TrustedIn says why the pods of a namespace cannot trust this CA, if that is known and will last.
func (a *Authority) TrustedIn(cluster, namespace string) error {
	if p, runs := a.publishers.Load(cluster); !runs || !p.(*publisher).shutOutOf(namespace) {
		return nil
	}
	return fmt.Errorf("the ConfigMap %s/%s holds another CA's root, so the agent could not trust pilotd; %s", namespace, RootConfigMap, foreignRootAdvice)
}

// Check says why the store could not be loaded at the last attempt, if so. An
// outage of the API server has a check of its own, and counts only before the first load.
func (a *Authority) Check(context.Context) error {
	if now := a.state.Load(); now.signer == nil || !errors.Is(now.err, errOutage) {
		return now.err
	}
	return nil
}

// Run follows the store until ctx ends. It calls tried after the first attempt, whatever came of it.
func (a *Authority) Run(ctx context.Context, tried func()) {
	a.load(ctx)
	tried()
	var background sync.WaitGroup
	defer background.Wait()
	store := a.options.Store
	if store.Cluster != nil && store.Dir == "" {
		for _, name := range []string{pluggedSecret, selfSignedSecret, separateSecret} {
			secret := store.secrets()
			secret.FieldSelector = "metadata.name=" + name
			background.Go(func() {
				kubeclient.Watch(ctx, store.Cluster, secret, func(*corev1.Secret) struct{} { return struct{}{} },
					func(kubeclient.Update[struct{}]) { a.storeChanged.raise() })
			})
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.storeChanged:
		case <-time.After(a.state.Load().pause()):
		}
		a.load(ctx)
	}
}

// pause returns how long to go without reading the store.
func (s *state) pause() time.Duration {
	if s.err != nil || s.location.secret == "" {
		return pollInterval
	}
	// A secret is watched, so this is only to notice that time has passed.
	if due := time.Until(s.signer.renewsAt(s.location)); due > 0 {
		return min(due, time.Minute)
	}
	return time.Minute
}

// load reads the store, and renews its root if that is due.
func (a *Authority) load(ctx context.Context) {
	a.loading.Lock()
	defer a.loading.Unlock()
	last, next := a.state.Load(), &state{}
	next.signer, next.location, next.err = a.openOrCreate(ctx, last.signer)
	if next.err == nil {
		next.renewIfDue(ctx, a.options.Store)
	}
	if ctx.Err() != nil {
		return
	}
	if next.err != nil || next.signer.equal(last.signer) {
		next.signer = last.signer
	} else {
		a.options.Log.Info("loaded the CA", "from", next.location.name, "subject", next.signer.cert.Subject.String(), "expires", next.signer.expiry)
	}
	a.state.Store(next)
	a.options.Findings.Set("ca/store", next.findings()...)
	if next.err == nil && (next.signer != last.signer || last.err != nil) {
		a.announce()
	}
}

func (s *state) renewIfDue(ctx context.Context, store Store) {
	if due := s.signer.renewsAt(s.location); due.IsZero() || time.Now().Before(due) {
		return
	}
	if s.unrenewed = store.renew(ctx, s.signer); s.unrenewed == nil || errors.Is(s.unrenewed, errChanged) {
		s.unrenewed = nil
		s.signer, s.location, s.err = store.Open(ctx)
	}
}

func (a *Authority) openOrCreate(ctx context.Context, last *Signer) (*Signer, Location, error) {
	store := a.options.Store
	signer, location, err := store.Open(ctx)
	if !errors.Is(err, ErrNoRoot) {
		return signer, location, err
	}
	inMemory := store.Dir == "" && store.Cluster == nil
	if inMemory {
		location = Location{name: "memory, until pilotd exits; give --caDir to keep a root and issue certificates"}
	}
	if last != nil {
		if inMemory {
			return last, location, nil
		}
		// A new root would cut off every workload, so a deletion alone never leads to one.
		return nil, location, err
	}
	root, err := newRoot(a.options.TrustDomain())
	if err != nil {
		return nil, location, err
	}
	if inMemory {
		signer, err = root.signer()
		return signer, location, err
	}
	if err := store.create(ctx, root); err != nil {
		return nil, location, err
	}
	return store.Open(ctx)
}

func (s *state) findings() []model.Finding {
	finding := model.Finding{Severity: model.Error, Object: model.ObjectRef{Kind: "CA"}}
	switch {
	case s.signer == nil:
		finding.Cause, finding.Effect = s.err.Error(), "the secure port refuses every caller until a retry succeeds"
	case s.err != nil:
		finding.Cause, finding.Effect = s.err.Error(), "the CA that was last loaded stays in use"
	case time.Until(s.signer.expiry) < expiryNotice || s.unrenewed != nil:
		finding.Severity, finding.Code = model.Warning, model.CodeCredentialExpiring
		finding.Cause = s.location.name + " expires at " + s.signer.expiry.Format(time.RFC3339)
		if s.unrenewed != nil {
			finding.Cause += ": " + s.unrenewed.Error()
		}
		finding.Effect = "no certificate is valid past that time"
	default:
		return nil
	}
	return []model.Finding{finding}
}
