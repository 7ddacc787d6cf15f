package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	xdsserver "github.com/envoyproxy/go-control-plane/pkg/server/v3"
)

const secretFileInterval = 5 * time.Second

// secretWatch keeps the secrets that are made of files in the SDS cache, for as long as a sidecar's Envoy asks for them.
// It answers at once even if a file is missing: a cluster that waited would hold up all the others.
type secretWatch struct {
	cache *cache.LinearCache
	log   *slog.Logger

	mu      sync.Mutex
	streams map[sdsStream][]string
	secrets map[string]*watchedSecret
}

// sdsStream tells the two forms apart, since each numbers its own streams.
type sdsStream struct {
	id    int64
	delta bool
}

type watchedSecret struct {
	// good is what the last usable files held.
	good   pemFiles
	served bool
	// fault is the cause that was logged last, or empty.
	fault string
}

func newSecretWatch(cache *cache.LinearCache, log *slog.Logger) *secretWatch {
	return &secretWatch{cache: cache, log: log, streams: map[sdsStream][]string{}, secrets: map[string]*watchedSecret{}}
}

// observe has the server tell of each request, before it looks in the cache.
func (w *secretWatch) observe(callbacks *xdsserver.CallbackFuncs) {
	callbacks.StreamRequestFunc = func(id int64, request *discoveryv3.DiscoveryRequest) error {
		w.subscribe(sdsStream{id, false}, request.GetResourceNames(), func(string) bool { return true })
		return nil
	}
	callbacks.StreamDeltaRequestFunc = func(id int64, request *discoveryv3.DeltaDiscoveryRequest) error {
		w.subscribe(sdsStream{id, true}, request.GetResourceNamesSubscribe(), func(name string) bool { return slices.Contains(request.GetResourceNamesUnsubscribe(), name) })
		return nil
	}
	callbacks.StreamClosedFunc = func(id int64, _ *corev3.Node) { w.close(sdsStream{id, false}) }
	callbacks.DeltaStreamClosedFunc = func(id int64, _ *corev3.Node) { w.close(sdsStream{id, true}) }
}

func (w *secretWatch) subscribe(stream sdsStream, added []string, dropped func(string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.streams[stream] = append(slices.DeleteFunc(w.streams[stream], dropped), added...)
	for _, name := range added {
		if isFileSecret(name) && w.secrets[name] == nil {
			w.secrets[name] = &watchedSecret{}
			w.refresh(name, w.secrets[name])
		}
	}
}

func (w *secretWatch) close(stream sdsStream) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.streams, stream)
}

func (w *secretWatch) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(secretFileInterval):
			w.refreshAll()
		}
	}
}

func (w *secretWatch) refreshAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted := map[string]bool{}
	for _, names := range w.streams {
		for _, name := range names {
			wanted[name] = true
		}
	}
	for name, watched := range w.secrets {
		if wanted[name] {
			w.refresh(name, watched)
			continue
		}
		delete(w.secrets, name)
		_ = w.cache.DeleteResource(name) // it fails only in telling a subscriber, and there is none
	}
}

// refresh leaves the last good secret in place if the files cannot be used.
func (w *secretWatch) refresh(name string, watched *watchedSecret) {
	files, err := readSecretFiles(name)
	if err == nil && !files.equal(watched.good) {
		err = w.publish(name, files.secret)
		if err == nil {
			watched.good, watched.served = files, true
			w.log.Info("serving a secret from files", "secret", name)
		}
	}
	if err == nil {
		watched.fault = ""
		return
	}
	if !watched.served {
		watched.served = w.publish(name, untrustedSecret) == nil
	}
	if err.Error() != watched.fault {
		watched.fault = err.Error()
		w.log.Warn("cannot use a DestinationRule's files; calls that need them use the last good ones, or else fail", "secret", name, "err", err)
	}
}

func (w *secretWatch) publish(name string, build func(name string) (*tlsv3.Secret, error)) error {
	secret, err := build(name)
	if err != nil {
		return err
	}
	return w.cache.UpdateResource(name, secret)
}
