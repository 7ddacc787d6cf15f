package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/pilotd/pilotd/pkg/probe"
)

// probes serves /livez, /ready, and /readyz with the checks that sources have added.
func (s *server) probes(running context.Context) http.Handler {
	s.checks.Add("sync", func(context.Context) error { return s.firstSync.check() })
	s.checks.Add("shutdown", func(context.Context) error { return notStopping(running) })

	mux := http.NewServeMux()
	mux.Handle("/", &s.checks)
	mux.Handle("GET /ready", probe.Check(func(context.Context) error { return s.ready(running) }))
	return mux
}

// ready ignores a source's outage: every replica would leave the Service at
// once, while each still holds the last good state.
func (s *server) ready(running context.Context) error {
	return cmp.Or(notStopping(running), s.firstSync.check())
}

func notStopping(running context.Context) error {
	if running.Err() != nil {
		return errors.New("shutting down")
	}
	return nil
}
