package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// These variables stand in for --fallbackServer and --ignoreResourceDeletion.
const (
	FallbackServersEnv = "XDS_FALLBACK_SERVERS"
	IgnoreDeletionEnv  = "XDS_IGNORE_RESOURCE_DELETION"
)

// returnInterval is how often a better server is tried. Jitter adds up to as much again, so a fleet does not return at once.
const returnInterval = 2 * time.Second

// checkFallbacks refuses fallback servers that the agent could not use.
func checkFallbacks(options Options) error {
	const setting = "--fallbackServer or $" + FallbackServersEnv
	for _, addr := range options.Workload.FallbackServerURIs {
		switch {
		case options.Security.Plaintext && options.Sidecar.Envoy != "":
			return errors.New(setting + ": with --envoy, only the relay falls back; give the secure port in --server")
		case options.Security.Plaintext:
		case !isHostPort(addr) || strings.HasSuffix(addr, plaintextPort):
			return fmt.Errorf("%s %q: want the HOST:PORT of a secure port, as in --server", setting, addr)
		}
	}
	return nil
}

// caFallbacks returns none for a separate CA, for which a fallback server does not stand in.
func caFallbacks(options Options) []string {
	if options.Security.Plaintext || options.Security.CAAddr != options.Workload.ServerURI {
		return nil
	}
	return options.Workload.FallbackServerURIs
}

// servers returns the xDS servers, best first.
func (w *Workload) servers() []string { return append([]string{w.ServerURI}, w.FallbackServerURIs...) }

// isAnswer counts a refusal too, since a workload that one server turns away must not look for a more lenient one.
func isAnswer(err error) bool { return err == nil || isRefusal(err) }

// failover keeps the relay on the first of its servers that answers.
type failover struct {
	addrs []string
	// ask tries an xDS stream, since a pilotd takes connections before it can serve.
	ask func(ctx context.Context, addr string) error
	log *slog.Logger

	current atomic.Pointer[choice]
	doubts  chan struct{}
}

// choice is a server, for as long as it is the one to use.
type choice struct {
	addr  string
	lasts context.Context
	end   context.CancelFunc
}

func newChoice(addr string) *choice {
	lasts, end := context.WithCancel(context.Background())
	return &choice{addr: addr, lasts: lasts, end: end}
}

func newFailover(workload Workload, security Security, identity func() (*identity, error), log *slog.Logger) *failover {
	f := &failover{addrs: workload.servers(), log: log, doubts: make(chan struct{}, 1)}
	f.ask = func(ctx context.Context, addr string) error {
		id, err := identity()
		if err == nil {
			_, err = (&standing{addr: addr, security: security, workload: workload}).knock(ctx, id)
		}
		return err
	}
	f.current.Store(newChoice(workload.ServerURI))
	return f
}

// doubt has the current server checked. It does not wait.
func (f *failover) doubt() {
	select {
	case f.doubts <- struct{}{}:
	default:
	}
}

// run asks nothing while streams to the first server go well.
func (f *failover) run(ctx context.Context) error {
	if len(f.addrs) == 1 {
		return nil
	}
	var logged time.Time
	for doubted := false; ; {
		var again <-chan time.Time
		if doubted || f.current.Load().addr != f.addrs[0] {
			again = time.After(wait.Jitter(returnInterval, 1))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-f.doubts:
			doubted = true
		case <-again:
		}
		err := f.choose(ctx, doubted)
		if doubted = err != nil; doubted && ctx.Err() == nil && time.Since(logged) > time.Minute {
			logged = time.Now()
			f.log.Warn("no xDS server answers; still trying", "err", err)
		}
	}
}

// choose moves to the first server that answers. The current one is taken to, unless it is doubted.
func (f *failover) choose(ctx context.Context, doubted bool) error {
	var failures []error
	current := f.current.Load()
	for _, addr := range f.addrs {
		if addr != current.addr || doubted {
			if err := f.ask(ctx, addr); !isAnswer(err) {
				failures = append(failures, fmt.Errorf("%s: %w", addr, err))
				continue
			}
		}
		if addr == current.addr {
			return nil
		}
		if slices.Index(f.addrs, addr) < slices.Index(f.addrs, current.addr) {
			f.log.Info("returning to an earlier xDS server", "server", addr)
		} else {
			f.log.Warn("falling back to another xDS server", "server", addr, "err", errors.Join(failures...))
		}
		f.current.Store(newChoice(addr))
		current.end()
		return nil
	}
	return errors.Join(failures...)
}
