package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// gateways measures one Gateway with many HTTPRoutes, by requests through a real Envoy.
func (b *bench) gateways(t lab.T) {
	reference := edgeSetup{backend: startBackend(t), routes: b.shape.routes, scoped: true}
	results, variations := b.newTable(fmt.Sprintf("A Gateway with %d HTTPRoutes", b.shape.routes)), b.newTable("pilotd's gateway, with one thing changed")
	results.compare = true
	for _, s := range append([]subject{b.pilotd}, b.peers...) {
		b.scope(func(t lab.T) { b.measureGateway(t, s, reference, results.column(s.name)) })
	}
	few, whole := reference, reference
	few.routes, whole.scoped = few.routes/10, false
	b.scope(func(t lab.T) { b.measureGateway(t, b.pilotd, few, variations.column("a tenth of the routes")) })
	b.scope(func(t lab.T) { b.measureGateway(t, b.pilotd, whole, variations.column("no scoped routes")) })
}

type edgeSetup struct {
	// backend is a port.
	backend, routes int
	// scoped has the Envoy ask for scoped routes, which istiod ignores.
	scoped bool
}

func startBackend(t lab.T) (port int) {
	listener, err := net.Listen("tcp", ":0") // All of 127.0.0.0/8, in the lab's network namespace.
	lab.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: patience}
	go server.Serve(listener) //nolint:errcheck // It ends with the cleanup.
	t.Cleanup(func() { server.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

func (b *bench) measureGateway(t lab.T, s subject, how edgeSetup, into *column) {
	class, routes := "pilotd", how.routes
	if s.path != b.pilotd.path {
		class, s = "istio", s.withStockEnvoy()
	}
	e := startEdge(t, class, how.backend, routes, cmp.Or(b.shape.backends, routes+b.shape.newRoutes))
	r := s.start(t, "--kubeconfig", e.kubeconfig)
	v := visitor{t: t, addr: e.addr, client: &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	envoy := startGatewayEnvoy(t, r.plain, how.scoped)
	v.await(routeHost(routes - 1))
	t.Logf("%s: waiting for the status of %d routes", s.name, routes)
	e.awaitStatus(t, routes)

	stop, envoyBefore := v.keepVisiting(routeHost(0)), envoy.cpu()
	var all latencies
	var cpu time.Duration
	for i := routes; i < routes+b.shape.newRoutes; i++ {
		cpu += r.spending(func() {
			began := time.Now()
			lab.Must(t, e.createRoute(i)(t.Context()))
			v.await(routeHost(i))
			all = append(all, time.Since(began))
			time.Sleep(time.Until(began.Add(b.shape.routePause)))
		})
	}
	stop()
	into.addTime("a new route: p50 time to its first 200", all.percentile(50))
	into.addTime("a new route: CPU", cpu/time.Duration(len(all)))
	into.addTime("a new route: Envoy's CPU, with the requests", (envoy.cpu()-envoyBefore)/time.Duration(len(all)))
	into.addTime("a request: Envoy's CPU", v.costOfRequest(envoy, routeHost(0)))
	into.add("peak resident memory", mebibytes, r.memory("VmHWM"))
	into.complete = !t.Failed()
}

// startGatewayEnvoy runs the sample's bootstrap, as the pod that startEdge has stored.
func startGatewayEnvoy(t lab.T, discovery string, scoped bool) running {
	sample, err := os.ReadFile(lab.InModule("manifests/samples/gateway/envoy.yaml"))
	lab.Must(t, err)
	_, port, _ := net.SplitHostPort(discovery)
	return startEnvoy(t, gatewayBootstrap(string(sample), port, scoped))
}

// visitor sends requests to a gateway.
type visitor struct {
	t      lab.T
	addr   string
	client *http.Client
}

func (v visitor) get(host string) error {
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodGet, "http://"+v.addr+"/", nil)
	if err != nil {
		return err
	}
	request.Host = host
	response, err := v.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", host, response.Status)
	}
	return err
}

// await returns at a host's first 200.
func (v visitor) await(host string) {
	deadline := time.Now().Add(patience)
	for err := v.get(host); err != nil; err = v.get(host) {
		if time.Now().After(deadline) {
			v.t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// costOfRequest takes the median of some rounds, since Envoy stops now and then to flush its statistics.
func (v visitor) costOfRequest(envoy running, host string) time.Duration {
	const rounds, requests = 9, 200
	var all latencies
	for range rounds {
		before := envoy.cpu()
		for range requests {
			lab.Must(v.t, v.get(host))
		}
		all = append(all, (envoy.cpu()-before)/requests)
	}
	return all.percentile(50)
}

// keepVisiting fails the run at the first request that fails.
func (v visitor) keepVisiting(host string) (stop func()) {
	ctx, cancel := context.WithCancel(v.t.Context())
	var visiting sync.WaitGroup
	visiting.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := v.get(host); err != nil && ctx.Err() == nil {
				v.t.Errorf("a request failed while routes changed: %v", err)
				return
			}
		}
	})
	return func() {
		cancel()
		visiting.Wait()
	}
}
