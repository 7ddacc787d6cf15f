package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 5 * time.Second
	// lookInterval bounds a sleep, so that changed files and a clock that jumped are noticed.
	lookInterval = 10 * time.Second
	curePause    = time.Minute
)

// certRotator keeps a valid certificate in the workload's folder.
type certRotator struct {
	security Security
	workload Workload
	log      *slog.Logger
	// announce learns how long a certificate lives, before the workload can read it.
	announce func(life time.Duration) error
	// renewed, unless it is nil, gets each certificate that becomes the current one.
	renewed func(*identity)

	standing standing
	// settled is closed once the first certificate has been looked for, and shown to pilotd.
	settled chan struct{}

	current atomic.Pointer[identity]
	failure atomic.Pointer[error]

	// Only run's goroutine uses these.
	due time.Time
	// curedAt is when a certificate was last replaced because pilotd refused it.
	curedAt  time.Time
	unusable error  // why the folder could not be used when last read
	roots    []byte // the server's roots when the current certificate came
}

// identity returns the current certificate, or why there is no valid one.
func (k *certRotator) identity() (*identity, error) {
	if id := k.current.Load(); id.valid() {
		return id, nil
	}
	if failure := k.failure.Load(); failure != nil {
		return nil, fmt.Errorf("no valid certificate from %s: %w", k.security.CAAddr, *failure)
	}
	return nil, errors.New("waiting for a certificate from " + k.security.CAAddr)
}

func newCertRotator(security Security, workload Workload, announce func(time.Duration) error, log *slog.Logger) *certRotator {
	k := &certRotator{security: security, workload: workload, log: log, announce: announce, settled: make(chan struct{})}
	k.standing = standing{addr: workload.ServerURI, security: security, workload: workload}
	if security.Plaintext {
		k.standing.addr = security.CAAddr
	}
	return k
}

// ready says why the workload cannot take part in the mesh, if so. An outage of pilotd is no reason.
func (k *certRotator) ready() error {
	if _, err := k.identity(); err != nil {
		return err
	}
	select {
	case <-k.settled:
		return k.standing.err()
	default:
		return errors.New("showing the certificate to " + k.standing.addr)
	}
}

func (k *certRotator) run(ctx context.Context) error {
	var logged time.Time
	settle := sync.OnceFunc(func() { close(k.settled) })
	// The jitter adds up to as much again.
	fresh := wait.Backoff{Duration: firstRetry / 2, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: min(maxRetry, refreshInterval(k.security.TTL)) / 2}
	for backoff := fresh; ; {
		var pause time.Duration
		err := k.tend(ctx)
		k.standing.note(err)
		if id := k.current.Load(); id.valid() {
			k.standing.confirm(ctx, id)
			err = cmp.Or(k.standing.err(), err)
		}
		settle()
		if ctx.Err() != nil {
			return nil //nolint:nilerr // being stopped is no failure
		}
		if err == nil {
			k.failure.Store(nil)
			backoff, logged = fresh, time.Time{}
			pause = min(max(time.Until(k.due), firstRetry), lookInterval)
		} else {
			k.failure.Store(&err)
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				k.log.Warn("cannot get a certificate that pilotd accepts; still trying", "ca", k.security.CAAddr, "err", err)
			}
			pause = backoff.Step()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// tend takes what the folder holds if that is valid, and renews it when it is due.
// Reading each time covers a restart, lost files, and a VM that is given a new certificate.
func (k *certRotator) tend(ctx context.Context) error {
	dir := certDir(k.security.CertDir)
	var found *identity
	files, written, err := dir.read()
	if err == nil {
		found, err = files.verify(k.workload, written)
	}
	k.unusable = err
	if held := k.current.Load(); found != nil && (held == nil || !held.equal(files)) {
		if err := k.install(found); err != nil {
			return err
		}
		k.hold(found, "using the certificate in "+string(dir))
	}
	// New roots must reach the workload before peers begin to use them.
	roots, _, err := k.security.serverRoots()
	// A new certificate cures only some refusals, so a lasting one must not keep the CA signing.
	cures := k.standing.refuses(k.current.Load()) && time.Since(k.curedAt) > curePause
	if found != nil && time.Now().Before(k.due) && !cures && (err != nil || bytes.Equal(roots, k.roots)) {
		return nil
	}

	id, err := k.request(ctx)
	if err != nil {
		return err
	}
	if err := k.install(id); err != nil {
		return err
	}
	if cures {
		k.curedAt = time.Now()
	}
	k.hold(id, "got a certificate")
	return nil
}

// install leaves the identity in the folder. Files that were copied there get the agent's links and modes.
func (k *certRotator) install(id *identity) error {
	if err := k.announce(id.life()); err != nil {
		return err
	}
	dir := certDir(k.security.CertDir)
	if files, _, _ := dir.read(); dir.linked() && files.equal(id.pemFiles) {
		return nil
	}
	audience, err := k.security.audience(string(dir))
	if err != nil {
		return err
	}
	return dir.write(id.pemFiles, audience)
}

func (k *certRotator) hold(id *identity, message string) {
	// Between 45% and 55% of its life, so that pods which started together drift apart.
	k.due = id.received.Add(time.Duration(float64(id.life()) * (0.45 + rand.Float64()/10))).Round(0) //nolint:gosec // jitter
	k.roots, _, _ = k.security.serverRoots()                                                         // the next handshake names the cause
	k.current.Store(id)
	if k.renewed != nil {
		k.renewed(id)
	}
	k.standing.confirmed.Store(false)
	k.log.Info(message, "identity", id.pair.Leaf.URIs[0].String(), "expires", id.expires(), "renewal", k.due)
}
