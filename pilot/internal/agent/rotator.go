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
	// outdated holds a token when the certificate is to be renewed before its time.
	outdated chan struct{}

	// Only run's goroutine uses these.
	due time.Time
	// curedAt is when a certificate was last replaced because pilotd refused it.
	curedAt  time.Time
	unusable error  // why the folder could not be used when last read
	roots    []byte // the server's roots when the current certificate came
}

// identity returns the current certificate, or why there is no valid one.
func (rotator *certRotator) identity() (*identity, error) {
	if id := rotator.current.Load(); id.valid() {
		return id, nil
	}
	if failure := rotator.failure.Load(); failure != nil {
		return nil, fmt.Errorf("no valid certificate from %s: %w", rotator.security.CAAddr, *failure)
	}
	return nil, errors.New("waiting for a certificate from " + rotator.security.CAAddr)
}

func newCertRotator(security Security, workload Workload, announce func(time.Duration) error, log *slog.Logger) *certRotator {
	rotator := &certRotator{security: security, workload: workload, log: log, announce: announce, settled: make(chan struct{}), outdated: make(chan struct{}, 1)}
	rotator.standing = standing{addr: workload.ServerURI, security: security, workload: workload}
	if security.Plaintext {
		rotator.standing.addr = security.CAAddr
	}
	return rotator
}

// ready says why the workload cannot take part in the mesh, if so. An outage of pilotd is no reason.
func (rotator *certRotator) ready() error {
	if _, err := rotator.identity(); err != nil {
		return err
	}
	select {
	case <-rotator.settled:
		return rotator.standing.err()
	default:
		return errors.New("showing the certificate to " + rotator.standing.addr)
	}
}

func (rotator *certRotator) run(ctx context.Context) error {
	var logged time.Time
	settle := sync.OnceFunc(func() { close(rotator.settled) })
	// The jitter adds up to as much again.
	fresh := wait.Backoff{Duration: firstRetry / 2, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: min(maxRetry, refreshInterval(rotator.security.TTL)) / 2}
	for backoff := fresh; ; {
		var pause time.Duration
		err := rotator.tend(ctx)
		rotator.standing.note(err)
		if id := rotator.current.Load(); id.valid() {
			rotator.standing.confirm(ctx, id)
			err = cmp.Or(rotator.standing.err(), err)
		}
		settle()
		if ctx.Err() != nil {
			return nil //nolint:nilerr // being stopped is no failure
		}
		if err == nil {
			rotator.failure.Store(nil)
			backoff, logged = fresh, time.Time{}
			pause = min(max(time.Until(rotator.due), firstRetry), lookInterval)
		} else {
			rotator.failure.Store(&err)
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				rotator.log.Warn("cannot get a certificate that pilotd accepts; still trying", "ca", rotator.security.CAAddr, "err", err)
			}
			pause = backoff.Step()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-rotator.outdated:
			rotator.due = time.Time{}
		case <-time.After(pause):
		}
	}
}

func (rotator *certRotator) renewNow() {
	select {
	case rotator.outdated <- struct{}{}:
	default:
	}
}

// tend takes what the folder holds if that is valid, and renews it when it is due.
// Reading each time covers a restart, lost files, and a VM that is given a new certificate.
func (rotator *certRotator) tend(ctx context.Context) error {
	dir := certDir(rotator.security.CertDir)
	var found *identity
	files, written, err := dir.read()
	if err == nil {
		found, err = files.verify(rotator.workload, written)
	}
	rotator.unusable = err
	if held := rotator.current.Load(); found != nil && (held == nil || !held.equal(files)) {
		if err := rotator.install(found); err != nil {
			return err
		}
		rotator.hold(found, "using the certificate in "+string(dir))
	}
	// New roots must reach the workload before peers begin to use them.
	roots, _, err := rotator.security.serverRoots()
	// A new certificate cures only some refusals, so a lasting one must not keep the CA signing.
	cures := rotator.standing.refuses(rotator.current.Load()) && time.Since(rotator.curedAt) > curePause
	if found != nil && time.Now().Before(rotator.due) && !cures && (err != nil || bytes.Equal(roots, rotator.roots)) {
		return nil
	}

	id, err := rotator.request(ctx)
	if err != nil {
		return err
	}
	if err := rotator.install(id); err != nil {
		return err
	}
	if cures {
		rotator.curedAt = time.Now()
	}
	rotator.hold(id, "got a certificate")
	return nil
}

// install leaves the identity in the folder. Files that were copied there get the agent's links and modes.
func (rotator *certRotator) install(id *identity) error {
	if err := rotator.announce(id.life()); err != nil {
		return err
	}
	dir := certDir(rotator.security.CertDir)
	if files, _, _ := dir.read(); dir.linked() && files.equal(id.pemFiles) {
		return nil
	}
	audience, err := rotator.security.audience(string(dir))
	if err != nil {
		return err
	}
	return dir.write(id.pemFiles, audience)
}

func (rotator *certRotator) hold(id *identity, message string) {
	// Between 45% and 55% of its life, so that pods which started together drift apart.
	rotator.due = id.received.Add(time.Duration(float64(id.life()) * (0.45 + rand.Float64()/10))).Round(0) //nolint:gosec // jitter
	rotator.roots, _, _ = rotator.security.serverRoots()                                                   // the next handshake names the cause
	rotator.current.Store(id)
	if rotator.renewed != nil {
		rotator.renewed(id)
	}
	rotator.standing.confirmed.Store(false)
	rotator.log.Info(message, "identity", id.pair.Leaf.URIs[0].String(), "expires", id.expires(), "renewal", rotator.due)
}
