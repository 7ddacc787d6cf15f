package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/pkg/probe"
)

const (
	// ReadyPath is the path of the readiness probe.
	ReadyPath = "/healthz/ready"
	// DrainPath begins a sidecar's shutdown.
	DrainPath = "/drain"
)

// statusPort is one of the agent's HTTP ports.
type statusPort struct {
	name, addr string
	handler    http.Handler
}

// proxylessPorts asks the rotator, if there is one, before the files: it knows why they are missing.
func proxylessPorts(options Options, certificates *certRotator, log *slog.Logger) []statusPort {
	mux := http.NewServeMux()
	mux.Handle("GET "+ReadyPath, probe.Check(func(context.Context) error {
		if certificates != nil {
			if err := certificates.ready(); err != nil {
				return err
			}
		}
		return bootstrap.Check(options.BootstrapFile)
	}))
	ip, health := netip.AddrFrom4([4]byte{127, 0, 0, 1}), &proxylessHealth{certificates: certificates}
	if len(options.Workload.IPs) > 0 {
		ip = options.Workload.IPs[0]
	}
	mux.Handle("GET "+AppHealthPath, prober{options.AppProbes, ip, log, health.probe})
	return []statusPort{{"--statusAddr", options.StatusAddr, mux}}
}

// sidecarPorts are all the agent's, so that they answer while Envoy starts and drains, and add nothing to its connections.
func sidecarPorts(running context.Context, options Options, e *envoy, certificates *certRotator) []statusPort {
	ready := probe.Check(func(ctx context.Context) error {
		if running.Err() != nil {
			return errShuttingDown
		}
		if err := certificates.ready(); err != nil {
			return err
		}
		return e.ready(ctx)
	})
	ip := options.Workload.IPs[0]
	probes, metrics := prober{options.AppProbes, ip, e.log, probeGRPC}, newScraper(e.admin, e.metrics, ip, e.log)

	status, readiness, envoyMetrics := http.NewServeMux(), http.NewServeMux(), http.NewServeMux()
	status.Handle("GET "+ReadyPath, ready)
	status.Handle("GET "+AppHealthPath, probes)
	status.Handle("GET "+AppLifecyclePath, probes)
	status.HandleFunc("GET "+MetricsPath, metrics.serveMerged)
	status.HandleFunc("GET /metrics", metrics.serveMerged)
	status.HandleFunc("POST "+DrainPath, e.serveDrain)
	readiness.Handle("GET "+ReadyPath, ready)
	envoyMetrics.HandleFunc("GET "+MetricsPath, metrics.serveEnvoy)
	return []statusPort{
		{"--statusAddr", options.StatusAddr, status},
		{"the readiness port", ":" + strconv.Itoa(ReadinessPort), readiness},
		{"the port of Envoy's metrics", ":" + strconv.Itoa(EnvoyMetricsPort), envoyMetrics},
	}
}

// serveDrain takes only callers in the pod. What Envoy passes on from outside goes to the pod's address, if from a loopback one.
func (e *envoy) serveDrain(w http.ResponseWriter, r *http.Request) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not loopback
	to, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !from.Addr().IsLoopback() || to == nil || !to.IP.IsLoopback() {
		http.Error(w, "only the pod itself may drain its sidecar, at localhost", http.StatusForbidden)
		return
	}
	e.log.Info("draining, since the pod is shutting down")
	if err := e.beginDrain(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (p statusPort) serve(socket net.Listener) task {
	server := &http.Server{Handler: p.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving %s: %w", p.name, err)
		}
		return nil
	}
}
