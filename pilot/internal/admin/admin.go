// Package admin serves the monitoring port: metrics for anyone, and read-only
// debug pages for local callers and the control plane's own namespace.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
	"github.com/pilotd/pilotd/pilot/internal/version"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
	"github.com/pilotd/pilotd/pilot/internal/xds/loadreport"
)

// Options holds the parts that the pages show.
type Options struct {
	Engine   *cache.Engine
	XDS      *ads.Server
	Findings *model.Findings
	Metrics  prometheus.Gatherer
	Config   *config.Store
	Clusters func() []multicluster.Status
	Sources  func() []report.Source
	Traffic  func() []loadreport.Edge
	Expiries func() []report.Expiry
	Trust    func() trust.Progress
	Replicas *replica.Set
	// Ready returns what keeps the replica from serving, or nil.
	Ready func() error

	Authenticate    func(context.Context, authn.Credentials) (authn.Caller, error)
	SystemNamespace string
}

// Handler returns the monitoring port's routes.
func Handler(options Options) http.Handler {
	pages := map[string]http.Handler{
		"/debug/syncz":          jsonPage(options.XDS.Status),
		"/debug/clusterz":       jsonPage(options.Clusters),
		"/debug/findings":       jsonPage(options.Findings.List),
		"/debug/endpointShardz": jsonPage(func() shardsPage { return describeShards(options.Engine.Shards()) }),
		"/debug/endpointz":      jsonPage(options.endpointz),
		"/debug/registryz":      jsonPage(options.registryz),
		"/debug/configz":        jsonPage(options.configz),
		"/debug/config_dump":    proxyPage(options, func(all map[string][]protoJSON) map[string][]protoJSON { return all }),
		"/debug/edsz":           proxyPage(options, func(all map[string][]protoJSON) []protoJSON { return all[xds.Endpoint.String()] }),
		"/debug/status":         http.HandlerFunc(options.status),
		"/debug/clients":        http.HandlerFunc(options.clients),
		"/debug/traffic":        http.HandlerFunc(options.traffic),
		"/debug/trust":          http.HandlerFunc(options.trustProgress),
		"/debug/services":       jsonPage(options.services),
		"/debug/latency":        jsonPage(options.XDS.Latency),
		"/debug/gateways":       jsonPage(options.Engine.GatewayRoutes),
		"/debug/explain":        http.HandlerFunc(options.explain),
		"/debug/pprof/":         http.HandlerFunc(pprof.Index),
		"/debug/pprof/profile":  http.HandlerFunc(pprof.Profile),
		"/debug/pprof/trace":    http.HandlerFunc(pprof.Trace),
	}
	pages["/debug/{$}"] = textPage(strings.Join(slices.Sorted(maps.Keys(pages)), "\n"))
	pages["/"] = statusPage()

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(options.Metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /version", textPage(version.Tag()))
	for path, page := range pages {
		mux.Handle("GET "+path, options.guard(page))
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
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, content()) })
}

func writeJSON[T any](w http.ResponseWriter, content T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(content) // It fails only if the caller has gone.
}
