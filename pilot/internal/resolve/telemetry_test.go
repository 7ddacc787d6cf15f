package resolve_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

const telemetryProviders = `
extensionProviders:
- {name: a, envoyFileAccessLog: {path: /a}}
- {name: b, envoyFileAccessLog: {path: /b}}
- {name: otel, opentelemetry: {service: obs/Otel.example, port: 4317}}
- {name: zipkin, zipkin: {service: zipkin.example, port: 9411}}
`

// telemetryOf resolves for a sidecar of namespace shop. Each object is "NAMESPACE SPEC", and older than the next.
func telemetryOf(t *testing.T, app, mesh string, objects ...string) resolve.Telemetry {
	t.Helper()
	return telemetryAmong(t, nil, app, mesh, objects...)
}

func telemetryAmong(t *testing.T, services catalog, app, mesh string, objects ...string) resolve.Telemetry {
	t.Helper()
	var text string
	for i, object := range objects {
		namespace, spec, _ := strings.Cut(object, " ")
		text += fmt.Sprintf("---\n{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: t%d, namespace: %s}, spec: {%s}}\n", i, namespace, spec)
	}
	var valid []*config.Object
	for _, result := range slices.Concat(config.ParseMeshConfig("m", "", []byte(mesh+telemetryProviders)).Results, config.ParseFile("t.yaml", "", []byte(text)).Results) {
		if result.Object == nil {
			t.Fatal(result.Findings)
		}
		valid = append(valid, result.Object)
	}
	client := &model.Proxy{
		IsSidecar: true, Namespace: "shop", Workload: model.Workload{Labels: model.NewLabels(map[string]string{"app": app})},
		Telemetry: model.TelemetrySupport{NamedInEnvironment: true},
	}
	r := resolve.Resolver{Catalog: services.under(indexOf(valid)), Client: client.Track(), Lowering: gen.LoweringFor(false)}
	return r.Resolve(xds.Listener, xds.VirtualOutbound).(resolve.OutboundListener).Telemetry
}

func summary(r resolve.Reporting) string {
	var parts []string
	for log := range r.Logs.All() {
		parts = append(parts, strings.TrimSuffix(log.Path+" if "+log.Filter, " if "))
	}
	if r.Tracing.IsSet() {
		parts = append(parts, fmt.Sprintf("%s at %g", r.Tracing.Get().Collector.Host, r.Tracing.Get().Sampling.Get()))
	}
	if count := r.Metrics.Len(); count < len(ir.StandardMetrics) {
		parts = append(parts, fmt.Sprint(count, " metrics"))
	}
	for metric := range r.Metrics.All() {
		if !metric.Without.Empty() {
			parts = append(parts, fmt.Sprint(metric.Metric, " without ", metric.Without.Slice()))
		}
	}
	return strings.Join(parts, ", ")
}

func TestTelemetryIsInherited(t *testing.T) {
	const (
		web  = "shop selector: {matchLabels: {app: web}}, "
		logA = "accessLogging: [{providers: [{name: a}]}]"
		logB = "accessLogging: [{providers: [{name: B}]}]"
	)
	for name, c := range map[string]struct {
		mesh           string
		objects        []string
		client, server string
	}{
		"only metrics by default":   {},
		"the mesh's file":           {"accessLogFile: /m", nil, "/m", "/m"},
		"a default before the file": {"accessLogFile: /m\ndefaultProviders: {accessLogging: [envoy]}", nil, "/dev/stdout", "/dev/stdout"},
		"the file for no provider":  {"accessLogFile: /m", []string{"shop accessLogging: [{providers: [{name: none}]}]"}, "/m", "/m"},
		"the file disabled":         {"accessLogFile: /m", []string{"shop accessLogging: [{match: {mode: CLIENT}, disabled: true}]"}, "", "/m"},
		"envoy disabled":            {"accessLogFile: /m", []string{"shop accessLogging: [{providers: [{name: envoy}], disabled: true}]"}, "", ""},
		"root, not its selectors":   {"", []string{"istio-system " + logA, "istio-system selector: {matchLabels: {app: web}}, " + logB}, "/a", "/a"},
		"namespace over root":       {"", []string{"shop " + logB, "istio-system " + logA, "other " + logA}, "/b", "/b"},
		"workload over namespace":   {"", []string{web + logB, "shop " + logA, "shop selector: {matchLabels: {app: db}}, " + logA}, "/b", "/b"},
		"the oldest, but no target": {"", []string{"shop targetRefs: [{kind: Gateway, name: g}], " + logB, "shop " + logA, "shop " + logB}, "/a", "/a"},
		"a filter for what is in use": {
			"", []string{"istio-system " + logA, "shop accessLogging: [{match: {mode: SERVER}, filter: {expression: x}}]"}, "/a", "/a if x",
		},
		"enabled again": {
			"defaultProviders: {accessLogging: [a]}", []string{"shop accessLogging: [{disabled: true}]", web + "accessLogging: [{disabled: false}]"}, "/a", "/a",
		},
		"tracing field by field": {
			"defaultProviders: {tracing: [otel]}\ndefaultConfig: {tracing: {sampling: 5}}",
			[]string{"shop tracing: [{match: {mode: SERVER}, randomSamplingPercentage: 0}]"}, "otel.example at 5", "otel.example at 0",
		},
		"no spans": {
			"defaultProviders: {tracing: [otel]}",
			[]string{"shop tracing: [{match: {mode: SERVER}, disableSpanReporting: true}, {match: {mode: CLIENT}, providers: [{name: zipkin}]}]"}, "", "",
		},
		"metrics off":      {"defaultProviders: {metrics: []}", nil, "0 metrics", "0 metrics"},
		"metrics on again": {"defaultProviders: {metrics: []}", []string{"shop metrics: [{providers: [{name: prometheus}]}]"}, "", ""},
		"metrics overridden": {"", []string{
			"istio-system metrics: [{overrides: [{disabled: true}]}]",
			web + "metrics: [{overrides: [{match: {customMetric: requests_total, mode: SERVER}, disabled: false, tagOverrides: {x: {operation: REMOVE}}}]}]",
		}, "0 metrics", "1 metrics, REQUEST_COUNT without [x]"},
	} {
		got := telemetryOf(t, "web", c.mesh, c.objects...)
		if client, server := summary(got.Client), summary(got.Server); client != c.client || server != c.server {
			t.Errorf("%s: got %q and %q, want %q and %q", name, client, server, c.client, c.server)
		}
	}
}

func TestWorkloadsShareTheirTelemetry(t *testing.T) {
	const mesh = "defaultProviders: {tracing: [otel], accessLogging: [a]}"
	web := telemetryOf(t, "web", mesh)
	if db := telemetryOf(t, "db", mesh); web != db {
		t.Errorf("%+v is not %+v", web, db)
	}
	if got := fmt.Sprint(web.Clusters()); got != "[outbound|4317||otel.example]" {
		t.Errorf("the clusters are %s", got)
	}
}

func TestOnlyTheNamedCollectorGetsSpans(t *testing.T) {
	for namespace, want := range map[string]bool{"obs": true, "bank": false} {
		got := telemetryAmong(t, catalog{serviceEntry("otel.example", namespace, 0)}, "web", "defaultProviders: {tracing: [otel]}")
		if got.Client.Tracing.IsSet() != want {
			t.Errorf("with the host defined in %s, tracing is %v", namespace, got.Client.Tracing.Get())
		}
	}
}
