//go:build interop

package sidecar

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// telemetryMesh takes the collector's host.
const telemetryMesh = `
accessLogFile: /dev/stdout
extensionProviders:
- name: json
  envoyFileAccessLog: {logFormat: {labels: {uri: "%%REQ(:PATH)%%", code: "%%RESPONSE_CODE%%", peer: {id: "%%DOWNSTREAM_PEER_URI_SAN%%"}}}}
- name: file
  envoyFileAccessLog: {path: /etc/istio/proxy/access.log, logFormat: {text: "file %%REQ(:PATH)%%"}}
- name: faulty
  envoyFileAccessLog: {path: /no/such/folder/log, logFormat: {text: "faulty 100%% %%NO_SUCH%% %%CEL(nope(1))%% %%REQ_WITHOUT_QUERY(:PATH)%%"}}
- name: operators
  envoyFileAccessLog: {path: /dev/stderr, logFormat: {text: "operators %%PATH(NQ):3%% %%QUERY_PARAM(q)%% %%CEL(request.method)%% %%ENVIRONMENT(POD_NAME)%%
    %%RESP(a?content-type)%% %%START_TIME(%%s.%%3f)%% %%COMMON_DURATION(DS_RX_BEG:DS_TX_END:us)%% %%METADATA(ROUTE:a:b)%% %%DYNAMIC_METADATA(a:b):9%%
    %%UPSTREAM_METADATA(a)%% %%FILTER_STATE(a:PLAIN)%% %%GRPC_STATUS(NUMBER)%%"}}
- name: otel-logs
  envoyOtelAls: {service: %[1]s, port: 4317, logFormat: {text: "%%REQ(:PATH)%% %%RESPONSE_CODE%%", labels: {cluster: "%%UPSTREAM_CLUSTER_RAW%%"}}}
- name: otel-grpc
  opentelemetry: {service: %[1]s, port: 4317, grpc: {initialMetadata: [{name: X-Token, value: secret}]}}
- name: otel-http
  opentelemetry: {service: %[1]s, port: 4318, http: {path: /spans, headers: [{name: X-Token, value: "50%%OFF%%"}]}}
- name: lost-logs
  envoyOtelAls: {service: nowhere.example, port: 4317}
- name: lost-spans
  opentelemetry: {service: nowhere.example, port: 4317}
- name: zipkin
  zipkin: {service: %[1]s, port: 9411}
`

// expectLogged repeats a call until a line of the sidecar's output matches.
func expectLogged(t *testing.T, p *pod, c call, pattern string) {
	t.Helper()
	line := regexp.MustCompile("(?m)" + pattern)
	lab.Eventually(t, func() error {
		if got := c(); !line.MatchString(p.Log(proxy)) {
			log := p.Log(proxy)
			return fmt.Errorf("%s has not logged %s; the call gave %s, and the log ends in:\n%s", p.Name, pattern, got, log[max(0, len(log)-2000):])
		}
		return nil
	})
}

// expectCollected repeats a call until the collector has such a record, and returns it.
func expectCollected(t *testing.T, otel *collector, c call, want record) (found record) {
	t.Helper()
	lab.Eventually(t, func() error {
		got, all := c(), otel.all()
		if matching := otel.find(want); len(matching) > 0 {
			found = matching[0]
			return nil
		}
		return fmt.Errorf("nothing like %v was collected; the call gave %s, and the last are %v", want, got, all[max(0, len(all)-2):])
	})
	return found
}

func expectFindingText(t *testing.T, texts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		findings := debugPage(t, "/debug/findings")
		for _, text := range texts {
			if !strings.Contains(findings, text) {
				return fmt.Errorf("no Finding says %s: %s", text, findings)
			}
		}
		return nil
	})
}

func TestLogsAndTraces(t *testing.T) {
	s := newScene(t)
	webCluster := "outbound|80||web." + s.Name + ".svc.cluster.local"
	setMeshConfig(t, fmt.Sprintf(telemetryMesh, "otel."+s.Name+".svc.cluster.local"))
	s.service("web")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: otel}, spec: {selector: {app: otel}, ports: [{name: grpc, port: 4317}, {name: http, port: 4318}]}}")
	// The collector is not imported.
	s.istio("Sidecar", "default", `{egress: [{hosts: ["./web.$NS.svc.cluster.local"]}]}`)
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "otel", Unmeshed: true}, podSpec{Name: "web", Annotations: map[string]string{
		"proxy.istio.io/config": "{concurrency: 1, proxyMetadata: {ISTIO_META_ACCESS_LOG_FILES: /etc/istio/proxy/access.log}}",
	}})
	client, otel, web := pods[0], startCollector(t, pods[1]), pods[2]
	expect(t, client.get("http://web/"), answeredBy("web"), calledBy(client))

	t.Run("MeshConfig's file, in Istio's format", func(t *testing.T) {
		const start = `^\[20\S+Z\] `
		request := start + `"GET /plain HTTP/1.1" 200 - via_upstream - "-" 0 \d+ \d+ \d+ "\S+" "Go-http-client/1.1" "[-0-9a-f]{36}" "web" "\S+:8080" `
		expectLogged(t, client, client.get("http://web/plain"), request+regexp.QuoteMeta(webCluster)+` \S+ \S+:80 \S+ - \S+$`)
		expectLogged(t, web, client.get("http://web/plain"), request+`inbound\|8080\|\| `)
		connection := start + `"- - -" 0 - - - "-" [1-9]\d* [1-9]\d* \d+ - "-" "-" "-" "-" "\S+:9000" `
		expectLogged(t, client, client.tcp("web:9000"), connection+`outbound\|9000\|`)
		expectLogged(t, web, client.tcp("web:9000"), connection+`inbound\|9000\|`)
		if early := regexp.MustCompile(`"- - -" 0 - - - "-" 0 0 .*\|9000\|`).FindString(client.Log(proxy)); early != "" {
			t.Errorf("a connection was logged as it opened: %s", early)
		}
	})
	t.Run("providers by namespace, workload and mode, with a filter", func(t *testing.T) {
		s.istio("Telemetry", "all", "{accessLogging: [{providers: [{name: otel-logs}]}]}")
		s.istio("Telemetry", "web", `{selector: {matchLabels: {app: web}}, accessLogging: [
			{match: {mode: SERVER}, providers: [{name: json}], filter: {expression: "response.code >= 500"}}, {providers: [{name: file}]}]}`)
		expectCollected(t, otel, client.get("http://web/otel"), record{"@body": "/otel 200", "cluster": webCluster})
		both := func() outcome {
			client.get("http://web/fine")()
			return client.get("http://web/bad?status=500")()
		}
		expectLogged(t, web, both, `^\{"code":500,"peer":\{"id":"spiffe://cluster.local/ns/`+s.Name+`/sa/default"\},"uri":"/bad\?status=500"\}$`)
		lab.Eventually(t, func() error {
			both()
			text, err := os.ReadFile(filepath.Join(web.Volume("istio-envoy"), "access.log"))
			if err == nil && !strings.Contains(string(text), "file /fine\n") {
				return fmt.Errorf("the file has only %q", text)
			}
			return err
		})
		if strings.Contains(web.Log(proxy), `"uri":"/fine"`) {
			t.Error("the filter let a 200 pass")
		}
	})
	t.Run("operators with arguments, and CEL's functions", func(t *testing.T) {
		s.istio("Telemetry", "all", `{accessLogging: [{providers: [{name: operators}], filter: {expression: "has(request.path) && size(request.path) > int('1') &&
			request.url_path.matches('^/(ops|other).*$') && request.path.contains('?') && request.path.startsWith('/') && !request.path.endsWith('/') &&
			request.duration < duration('1h') && request.time > timestamp('2000-01-01T00:00:00Z') && uint(1) == 1u && double(1) == 1.0"}}]}`)
		expectLogged(t, client, client.get("http://web/ops?q=x"), `^operators /op x GET client application/json \d+\.\d{3} \d+ - - - - -$`)
	})
	t.Run("faults get Findings, and reject nothing", func(t *testing.T) {
		s.istio("Telemetry", "all", `{tracing: [{providers: [{name: lost-spans}], randomSamplingPercentage: 100}, {match: {mode: SERVER}, providers: [{name: zipkin}]}],
			accessLogging: [{providers: [{name: faulty}, {name: lost-logs}, {name: jsom}]}, {providers: [{name: envoy}], filter: {expression: "[1].exists(x, x > 0)"}}]}`)
		s.apply("{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: patch}, spec: {}}")
		s.apply("{apiVersion: extensions.istio.io/v1alpha1, kind: WasmPlugin, metadata: {name: plugin}, spec: {url: oci://example/plugin}}")
		expectLogged(t, client, client.get("http://web/odd?secret"), `^faulty 100% - - /odd$`)
		expect(t, client.get("http://web/"), answeredBy("web"))
		expectFindingText(t, "%NO_SUCH%", "it calls nope", "it calls exists", "cannot open this file", "nowhere.example", `has no \"jsom\"`, `kind \"zipkin\"`,
			`kind \"EnvoyFilter\"`, `kind \"WasmPlugin\"`)
	})
	t.Run("spans over gRPC and HTTP make one trace", func(t *testing.T) {
		s.istio("Telemetry", "all", `{tracing: [{providers: [{name: otel-grpc}], randomSamplingPercentage: 100, customTags: {
			team: {literal: {value: "100%%"}}, pod: {environment: {name: POD_NAME}}, user: {header: {name: x-user, defaultValue: nobody}},
			code: {formatter: {value: "%%RESPONSE_CODE%%"}}}}]}`)
		s.istio("Telemetry", "web", "{selector: {matchLabels: {app: web}}, tracing: [{providers: [{name: otel-http}]}]}")
		traced := client.get("http://web/traced", "x-user", "ann")
		server := expectCollected(t, otel, traced, record{
			"@via": "/spans", "@token": "50%OFF%", "@kind": "SPAN_KIND_SERVER", "service.name": "web." + s.Name, "pod": "web", "user": "ann",
		})
		// The server may have begun to trace before the client.
		lab.Eventually(t, func() error {
			traced()
			for _, server = range otel.find(record{"@via": "/spans"}) {
				if len(otel.find(record{"@trace": server["@trace"], "@span": server["@parent"], "@via": "grpc"})) > 0 {
					return nil
				}
			}
			return fmt.Errorf("no span of the server's, such as %v, has the client's as its parent", server)
		})
		expectCollected(t, otel, client.get("http://web/"), record{
			"@via": "grpc", "@token": "secret", "@kind": "SPAN_KIND_CLIENT", "service.name": "client." + s.Name,
			"team": "100%", "pod": "client", "user": "nobody", "code": "200", "istio.namespace": s.Name, "istio.canonical_service": "client",
		})
	})
	t.Run("sampling and disableSpanReporting", func(t *testing.T) {
		s.istio("Telemetry", "web", "{selector: {matchLabels: {app: web}}, tracing: [{disableSpanReporting: true}]}")
		s.istio("Telemetry", "all", "{tracing: [{providers: [{name: otel-grpc}], randomSamplingPercentage: 0}]}")
		expect(t, client.get("http://web/"), each("a trace that is not sampled", func(o outcome) bool { return strings.HasSuffix(o.Header.Get("Traceparent"), "-00") }))
		s.istio("Telemetry", "all", "{tracing: [{providers: [{name: otel-grpc}], randomSamplingPercentage: 100, disableSpanReporting: true}]}")
		expect(t, client.get("http://web/"), sawHeader("Traceparent", ""))
	})
}

// An earlier release's role lacks the kind.
func TestForbiddenTelemetryClosesNothing(t *testing.T) {
	forbid(t, "telemetries")
	stopPilotd(t, syscall.SIGTERM)()
	s := newScene(t)
	s.service("web")
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "web"})
	expect(t, pods[0].get("http://web/"), answeredBy("web"), calledBy(pods[0]))
	expectMeasured(t, pods[1], "istio_requests_total", 1)
	expectFindings(t, "pilotd may not list telemetries")
}
