package cache

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// maxSecrets bounds the names that one stream asks for, since each may take a watch on the API server.
const maxSecrets = 4096

// streamSecrets serves a gateway's stream. Clients that look alike share all else, so secrets go by the credential alone.
type streamSecrets struct {
	stream outlet
	// source is nil for a stream without a credential, which gets none.
	source model.SecretSource
	reader model.Account
	stops  map[string]func()
}

func (e *Engine) secretsOf(ctx context.Context, client model.Proxy, stream outlet) *streamSecrets {
	if !client.IsGateway {
		return nil
	}
	secrets := &streamSecrets{stream: stream, stops: map[string]func(){}}
	if caller, authenticated := authn.CallerOf(ctx); authenticated {
		secrets.source, secrets.reader = e.options.Secrets, model.Account{Cluster: caller.Cluster, Namespace: caller.Namespace, Name: caller.ServiceAccount}
	}
	return secrets
}

func (s *streamSecrets) update(added, dropped []string) error {
	if s == nil {
		return nil
	}
	for _, name := range dropped {
		if stop := s.stops[name]; stop != nil {
			stop()
			delete(s.stops, name)
		}
	}
	// The response waits for them, or Envoy would hear that they are missing and go on without.
	answered, asked := make(chan struct{}, len(added)), 0
	for _, name := range added {
		switch {
		case s.source == nil:
			s.put(name, nil)
		case len(s.stops) == maxSecrets:
			return status.Errorf(codes.ResourceExhausted, "a stream may ask for at most %d secrets", maxSecrets)
		default:
			if stop := s.stops[name]; stop != nil {
				stop()
			}
			answer := sync.OnceFunc(func() { answered <- struct{}{} })
			s.stops[name] = s.source.Follow(s.reader, name, func(secret *model.Secret) {
				s.put(name, secret)
				answer()
			})
			asked++
		}
	}
	for patience := time.After(syncWait); asked > 0; asked-- {
		select {
		case <-answered:
		case <-patience:
			return nil
		}
	}
	return nil
}

func (s *streamSecrets) put(name string, secret *model.Secret) {
	var resource *ads.Resource
	if secret != nil {
		if encoded, err := gen.Secret(name, secret); err == nil {
			resource = ads.NewResource(xds.Secret, name, encoded)
		}
	}
	s.stream.Put(xds.Secret, name, resource, time.Time{})
}

func (s *streamSecrets) close() {
	if s != nil {
		for _, stop := range s.stops {
			stop()
		}
	}
}
