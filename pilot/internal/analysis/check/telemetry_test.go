package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func telemetry(id, spec string) string {
	return strings.Replace(object("Telemetry", id, spec), "networking.", "telemetry.", 1)
}

func TestTelemetryFindings(t *testing.T) {
	for spec, want := range map[string]string{
		`accessLogging: [{filter: {expression: "response.code >="}}]`:             "error…spec.accessLogging[0].filter.expression: it is not a CEL expression",
		`accessLogging: [{filter: {expression: "request.path.lowerAscii()"}}]`:    "warning…it calls lowerAscii…sidecars log nothing",
		`accessLogging: [{providers: [{}]}]`:                                      "error…providers[0].name: it is missing",
		`accessLogging: [{providers: [{name: prometheus}]}]`:                      "warning…sidecars send it no access logs",
		`tracing: [{providers: [{name: otel}]}]`:                                  "warning…no MeshConfig to look the provider up in",
		`tracing: [{randomSamplingPercentage: 101}]`:                              "error…from 0 to 100, found 101",
		`tracing: [{customTags: {a: {literal: {}}}}]`:                             "error…customTags.a: a literal needs a value",
		`tracing: [{customTags: {a: {header: {name: "a b"}}}}]`:                   "warning…not a header's name",
		`tracing: [{customTags: {a: {formatter: {value: "%NOPE%"}}}}]`:            "warning…customTags.a…%NOPE%",
		`metrics: [{overrides: [{tagOverrides: {a: {}}}]}]`:                       "error…a value is needed",
		`metrics: [{overrides: [{tagOverrides: {a: {value: request.host}}}]}]`:    "warning…tagOverrides.a: sidecars can only remove a tag",
		`metrics: [{overrides: [{match: {metric: GRPC_REQUEST_MESSAGES}}]}]`:      "warning…do not make the metric",
		`metrics: [{reportingInterval: 1s}]`:                                      "warning…reportingInterval",
		`targetRefs: [{kind: Service, name: g}]`:                                  "warning…the object has no effect",
		`targetRefs: [{kind: Gateway, name: g}], selector: {matchLabels: {a: b}}`: "error…together with targetRefs",
	} {
		expect(t, telemetry("shop/t", spec), want)
	}
	expect(t, telemetry("shop/t", `accessLogging: [{providers: [{name: envoy}], filter: {expression: "response.code >= 400"}}]`))
	expect(t, telemetry("shop/a", "")+telemetry("shop/b", ""), "Telemetry shop/b…Telemetry shop/a is older")
}

// A fault here is only ever a warning, since an error would keep pilotd from starting.
func TestMeshTelemetryFindings(t *testing.T) {
	tracer := func(spec string) string {
		return "defaultProviders: {tracing: [t]}\nextensionProviders: [{name: t, opentelemetry: {" + spec + "}}]"
	}
	const collector = "service: " + echo + ", port: 7070"
	for mesh, want := range map[string]string{
		"accessLogFile: /dev/stdout\naccessLogEncoding: JSON":                                              "",
		"accessLogFile: /var/log/access.log":                                                               "accessLogFile: Envoy rejects",
		"accessLogFormat: '%FILTER_STATE%'":                                                                "accessLogFormat: \"%FILTER_STATE%\"",
		"accessLogEncoding: JSON\naccessLogFormat: '%DURATION%'":                                           "expected a JSON object",
		"extensionProviders: [{name: l, envoyFileAccessLog: {logFormat: {labels: [a]}}}]":                  "expected a mapping",
		"defaultProviders: {accessLogging: [envy]}":                                                        `did you mean "envoy"`,
		"defaultConfig: {tracing: {zipkin: {address: 'z:9411'}}}":                                          "this tracer gets none",
		"defaultConfig: {tracing: {sampling: 200}}":                                                        "from 0 to 100",
		"defaultProviders: {tracing: [z]}\nextensionProviders: [{name: z, zipkin: {service: z, port: 1}}]": "no spans [UnsupportedByEnvoy]",
		"defaultProviders: {metrics: [s]}\nextensionProviders: [{name: s, stackdriver: {}}]":               "no metrics [UnsupportedByEnvoy]",
		"defaultProviders: {tracing: [prometheus]}":                                                        "no spans [UnknownReference]",
		tracer(collector):                                                         "",
		tracer("service: " + echo + ", port: 1"):                                  "has no port 1",
		tracer("service: " + echo + ", port: 70000"):                              "a port from 1 to 65535",
		tracer("service: web.shop.svc.cluster.local, port: 80"):                   "not declared as grpc",
		tracer(collector + ", grpc: {timeout: -1s}"):                              "the timeout",
		tracer(collector + ", grpc: {initialMetadata: [{name: a, value: '5%'}]}"): `cannot send the header "a"`,
		tracer(collector + ", http: {headers: [{name: a, envName: TOKEN}]}"):      "http.headers[0].envName",
		tracer(collector + ", http: {path: 'a b'}"):                               "http.path",
	} {
		file := filepath.Join(t.TempDir(), "mesh")
		if err := os.WriteFile(file, []byte(mesh), 0o600); err != nil {
			t.Fatal(err)
		}
		var got string
		for _, finding := range Run(Options{
			Settings: resolve.Settings{Domain: "cluster.local", Namespace: "istio-system"}, MeshConfig: file,
			Paths: []string{"-"}, Stdin: strings.NewReader(services + object("Service", "shop/web", "ports: [{name: http, port: 80}]")),
		}).Findings {
			got += finding.Tagged() + "\n"
			if finding.Severity != model.Warning {
				t.Errorf("%s\nis refused: %s", mesh, finding)
			}
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\ngives %q, want %q", mesh, got, want)
		}
	}
}
