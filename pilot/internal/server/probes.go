package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/pilotd/pilotd/pkg/probe"
)

// probes serves /livez, /ready, and /readyz with the checks that sources have added.
func (s *server) probes(running context.Context) http.Handler {
	synced := func(context.Context) error { return s.firstSync.check() }
	notStopping := func(context.Context) error {
		if running.Err() != nil {
			return errors.New("shutting down")
		}
		return nil
	}
	s.checks.Add("sync", synced)
	s.checks.Add("shutdown", notStopping)

	mux := http.NewServeMux()
	mux.Handle("/", &s.checks)
	// A source's outage must not fail /ready: every replica would leave the Service
	// at once, while each still holds the last good state.
	mux.Handle("GET /ready", probe.Check(func(ctx context.Context) error {
		if err := notStopping(ctx); err != nil {
			return err
		}
		return synced(ctx)
	}))
	return mux
}
