package cache

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// Whoever takes the engine's mutex and finds a client's work half done did not have to wait for all of it.
func TestALargeClientLeavesTheEngineFreeBetweenBatches(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const count, attempts = 16 * batchSize, 200
	e := newEngine()
	e.define(count)
	e.applyMany(1, "DestinationRule shop/all {host: '*.local', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}")
	names := make([]string, count)
	for i := range names {
		names[i] = clusterName(fmt.Sprint("s", i))
	}

	var subscribing, rejecting, closing bool
	for attempt := 0; attempt < attempts && (!subscribing || !rejecting || !closing); attempt++ {
		s, r := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
		entries := func() int { return e.entries.Len() }
		s.mustSet(xds.Cluster, names, true)
		subscribing = e.seenHalfDone(entries, func() { s.mustSet(xds.Endpoint, names, true) }) || subscribing
		rejecting = e.seenHalfDone(r.count, func() { s.Judged(ads.Verdict{Names: names, Rejection: "no certificate provider"}) }) || rejecting
		closing = e.seenHalfDone(entries, s.Close) || closing
	}
	if !subscribing || !rejecting || !closing {
		t.Errorf("the mutex was free while subscribing: %t, while rejecting: %t, while closing: %t", subscribing, rejecting, closing)
	}
}

// seenHalfDone reports whether progress, read under the mutex, had a value other than its first and its last.
func (e *Engine) seenHalfDone(progress func() int, work func()) bool {
	seen, done := map[int]bool{}, make(chan struct{})
	look := func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		seen[progress()] = true
	}
	look()
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			look()
			return len(seen) > 2
		default:
			look()
		}
	}
}
