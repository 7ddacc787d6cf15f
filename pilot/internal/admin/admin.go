// Package admin serves the monitoring port: metrics for anyone, and read-only
// debug pages for local callers.
package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/discovery"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/version"
)

// Options holds the parts that the pages show.
type Options struct {
	Engine   *discovery.Engine
	XDS      *ads.Server
	Findings *model.Findings
	Metrics  prometheus.Gatherer
	Clusters func() []multicluster.Status
}

// Handler returns the monitoring port's routes.
func Handler(options Options) http.Handler {
	pages := map[string]http.Handler{
		"/debug/syncz":          jsonPage(options.XDS.Status),
		"/debug/clusterz":       jsonPage(options.Clusters),
		"/debug/findings":       jsonPage(options.Findings.List),
		"/debug/endpointShardz": jsonPage(func() shardsPage { return describeShards(options.Engine.Shards()) }),
		"/debug/pprof/":         http.HandlerFunc(pprof.Index),
		"/debug/pprof/profile":  http.HandlerFunc(pprof.Profile),
		"/debug/pprof/trace":    http.HandlerFunc(pprof.Trace),
	}
	pages["/debug/{$}"] = textPage(strings.Join(slices.Sorted(maps.Keys(pages)), "\n"))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(options.Metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /version", textPage(version.Tag()))
	for path, page := range pages {
		mux.Handle("GET "+path, localOnly(page))
	}
	return mux
}

func textPage(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, text)
	})
}

func jsonPage[T any](content func() T) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(content()) // It fails only if the caller has gone.
	})
}

// localOnly admits callers on loopback. It checks the Host header too, since a
// web page can point a name of its own at 127.0.0.1.
func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := netip.ParseAddrPort(r.RemoteAddr)
		if err != nil || !caller.Addr().Unmap().IsLoopback() || !isLocalName(r.Host) {
			http.Error(w, "debug pages are served only to localhost; use kubectl port-forward", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLocalName(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || host == "localhost"
}
