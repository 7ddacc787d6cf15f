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
	// storeChanged wakes the loader, and publishDue the publisher.
	storeChanged, publishDue signal
	loading                  sync.Mutex
	// publisher is nil if Kubernetes is off.
	publisher *publisher
}

// state is the outcome of the last load. A signer may outlast its store's health.
type state struct {
	signer *Signer
	err    error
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
	a := &Authority{options: options, storeChanged: make(signal, 1), publishDue: make(signal, 1)}
	a.state.Store(&state{err: errors.New("not loaded yet")})
	if options.Store.Cluster != nil {
		a.publisher = newPublisher(a)
	}
	expiry := func(name, help string, of func(*Signer) time.Time) {
		promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if signer := a.state.Load().signer; signer != nil {
				return float64(of(signer).Unix())
			}
			return 0
		})
	}
	expiry("citadel_server_root_cert_expiry_timestamp", "When the root expires, in Unix seconds.", func(s *Signer) time.Time { return s.rootExpiry })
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
func (a *Authority) TrustedIn(namespace string) error {
	if a.publisher == nil || !a.publisher.shutOutOf(namespace) {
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
	location := a.load(ctx)
	tried()
	var background sync.WaitGroup
	defer background.Wait()
	store := a.options.Store
	if a.publisher != nil {
		background.Go(func() { a.publisher.run(ctx) })
	}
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
		pause := pollInterval
		if a.state.Load().err == nil && location.watched {
			pause = time.Minute // Only to notice that time has passed.
		}
		select {
		case <-ctx.Done():
			return
		case <-a.storeChanged:
		case <-time.After(pause):
		}
		location = a.load(ctx)
	}
}

// load reads the store, and returns where it looked last.
func (a *Authority) load(ctx context.Context) Location {
	a.loading.Lock()
	defer a.loading.Unlock()
	last := a.state.Load()
	signer, location, err := a.openOrCreate(ctx, last.signer)
	if ctx.Err() != nil {
		return location
	}
	if err != nil || signer.equal(last.signer) {
		signer = last.signer
	} else {
		a.options.Log.Info("loaded the CA", "from", location.name, "subject", signer.cert.Subject.String(), "expires", signer.expiry)
	}
	next := &state{signer: signer, err: err}
	a.state.Store(next)
	a.options.Findings.Set("ca/store", next.findings(location)...)
	if err == nil && (signer != last.signer || last.err != nil) {
		a.publishDue.raise()
	}
	return location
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

func (s *state) findings(location Location) []model.Finding {
	finding := model.Finding{Severity: model.Error, Object: model.ObjectRef{Kind: "CA"}}
	switch {
	case s.signer == nil:
		finding.Cause, finding.Effect = s.err.Error(), "the secure port refuses every caller until a retry succeeds"
	case s.err != nil:
		finding.Cause, finding.Effect = s.err.Error(), "the CA that was last loaded stays in use"
	case time.Until(s.signer.expiry) < expiryNotice:
		finding.Severity, finding.Code = model.Warning, model.CodeCredentialExpiring
		finding.Cause = location.name + " expires at " + s.signer.expiry.Format(time.RFC3339)
		finding.Effect = "no certificate is valid past that time"
	default:
		return nil
	}
	return []model.Finding{finding}
}
