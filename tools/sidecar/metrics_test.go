//go:build interop

package sidecar

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// measured sums the series of a metric that have some labels: a counter's values, or a histogram's samples.
func (p *pod) measured(t *testing.T, name string, want record) (sum float64, all []record) {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(p.page(t, "http://localhost:15090/stats/prometheus")))
	lab.Must(t, err)
	for _, series := range families[name].GetMetric() {
		labels := record{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		all = append(all, labels)
		if labels.has(want) {
			sum += series.GetCounter().GetValue() + series.GetHistogram().GetSampleSum()
		}
	}
	return sum, all
}

// expectMeasured waits until such series add up to at least some amount, and returns their sum.
func expectMeasured(t *testing.T, p *pod, name string, atLeast float64, labels ...record) (sum float64) {
	t.Helper()
	want := record{}
	for _, some := range labels {
		maps.Copy(want, some)
	}
	lab.Eventually(t, func() error {
		var all []record
		if sum, all = p.measured(t, name, want); sum < atLeast {
			return fmt.Errorf("%s has %g of %s %v, want %g; its series are %v", p.Name, sum, name, want, atLeast, all)
		}
		return nil
	})
	return sum
}

func TestIstioMetrics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.service("gone")
	// With all statistics of every test's clusters, each page would take seconds to read.
	usual := map[string]string{"proxy.istio.io/config": "{concurrency: 1}"}
	pods := s.start(podSpec{Name: "client", Labels: map[string]string{"version": "v1"}, Annotations: usual}, podSpec{Name: "web", Annotations: usual}, podSpec{Name: "plain", Unmeshed: true})
	client, web, plain := pods[0], pods[1], pods[2]
	expect(t, client.get("http://web/"), answeredBy("web"), calledBy(client))

	id := "spiffe://cluster.local/ns/" + s.Name + "/sa/default"
	call := record{
		"source_workload_namespace": s.Name, "source_principal": id, "destination_principal": id, "destination_workload_namespace": s.Name,
		"destination_service": "web." + s.Name + ".svc.cluster.local", "destination_service_name": "web", "destination_service_namespace": s.Name,
	}
	ends := map[*pod]record{
		client: {"reporter": "source", "source_workload": "client", "source_canonical_service": "client", "source_version": "v1", "destination_workload": "unknown"},
		web:    {"reporter": "destination", "destination_workload": "web", "source_workload": "unknown", "connection_security_policy": "mutual_tls"},
	}

	t.Run("requests", func(t *testing.T) {
		for range 3 {
			client.send(http.MethodPost, "http://web/?status=418&delay=50ms", strings.Repeat("x", 1000))()
		}
		expect(t, client.grpc("web:7070"), answered)
		teapot := record{"response_code": "418", "request_protocol": "http", "response_flags": "-", "grpc_response_status": ""}
		for p, end := range ends {
			if count := expectMeasured(t, p, "istio_requests_total", 3, call, end, teapot); count != 3 {
				t.Errorf("%s counts 3 requests as %g", p.Name, count)
			}
			expectMeasured(t, p, "istio_request_duration_milliseconds", 140, call, end, teapot)
			expectMeasured(t, p, "istio_request_bytes", 3000, call, end, teapot)
			expectMeasured(t, p, "istio_response_bytes", 3000, call, end, teapot)
			expectMeasured(t, p, "istio_requests_total", 1, call, end, record{"request_protocol": "grpc", "grpc_response_status": "0"})
		}
	})
	t.Run("errors, strangers and made-up hosts", func(t *testing.T) {
		expect(t, client.get("http://gone/"), withStatus(http.StatusServiceUnavailable))
		expectMeasured(t, client, "istio_requests_total", 1, record{"destination_service_name": "gone", "response_code": "503", "response_flags": "UH"})
		expect(t, plain.get("http://web/", "Host", "made-up"), answered)
		expectMeasured(t, web, "istio_requests_total", 1, record{
			"source_principal": "unknown", "source_workload_namespace": "unknown", "connection_security_policy": "none", "destination_service_name": "web",
		})
		expect(t, client.get("http://"+plain.Addr(8082), "Host", "made-up"), answered)
		lab.Eventually(t, func() error {
			_, requests := client.measured(t, "istio_requests_total", nil)
			_, connections := client.measured(t, "istio_tcp_connections_closed_total", nil)
			if all := fmt.Sprint(requests, connections); !strings.Contains(all, "destination_service:PassthroughCluster") {
				return fmt.Errorf("nothing is counted as passed through: %s", all)
			}
			return nil
		})
		for p := range ends {
			if strings.Contains(p.page(t, "http://localhost:15090/stats/prometheus"), "made-up") {
				t.Errorf("a label of %s holds the Host header", p.Name)
			}
		}
	})
	t.Run("connections", func(t *testing.T) {
		conn, err := client.Dial(t.Context(), "tcp", "web:9000")
		lab.Must(t, err)
		defer conn.Close()
		line, tcp := strings.Repeat("x", 99)+"\n", record{"request_protocol": "tcp"}
		expectOf(t, 1, talkOn(conn, line), answered)
		expectMeasured(t, client, "istio_tcp_connections_opened_total", 1, call, ends[client], tcp)
		if closed, _ := client.measured(t, "istio_tcp_connections_closed_total", call); closed > 0 {
			t.Error("an open connection counts as closed")
		}
		conn.Close()
		for p, end := range ends {
			expectMeasured(t, p, "istio_tcp_connections_closed_total", 1, call, end, tcp)
			expectMeasured(t, p, "istio_tcp_sent_bytes_total", 1, call, end, tcp)
			opened := expectMeasured(t, p, "istio_tcp_connections_opened_total", 1, call, end, tcp)
			if received := expectMeasured(t, p, "istio_tcp_received_bytes_total", 1, call, end, tcp); opened != 1 || received != float64(len(line)) {
				t.Errorf("%s counts %g connections and %g bytes", p.Name, opened, received)
			}
		}
		expectOf(t, 1, client.tcp("gone:9000"), refused)
		expectMeasured(t, client, "istio_tcp_connections_opened_total", 1, record{"destination_service_name": "gone", "response_flags": "UH"})
	})
	t.Run("the dashboard's queries fit the merged page", func(t *testing.T) {
		dashboard, err := os.ReadFile("../../manifests/dashboards/pilotd.json")
		lab.Must(t, err)
		names := regexp.MustCompile(`\b(istio|source|destination|response|grpc)_\w+`).FindAllString(string(dashboard), -1)
		if len(names) == 0 {
			t.Fatal("the dashboard has no query of traffic")
		}
		page := client.page(t, "http://localhost:15020/stats/prometheus")
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if !regexp.MustCompile(`[\n{,]` + name + `[{=]`).MatchString(page) {
				t.Errorf("there is no metric or label %s", name)
			}
		}
	})
	t.Run("overrides", func(t *testing.T) {
		s.istio("Telemetry", "less", `{metrics: [{overrides: [{match: {metric: REQUEST_COUNT, mode: SERVER}, disabled: true},
			{match: {mode: CLIENT}, tagOverrides: {source_principal: {operation: REMOVE}}}]}]}`)
		lab.Eventually(t, func() error {
			before, _ := web.measured(t, "istio_requests_total", record{"response_code": "201"})
			expectOf(t, 2, client.get("http://web/?status=201"), withStatus(http.StatusCreated))
			after, _ := web.measured(t, "istio_requests_total", record{"response_code": "201"})
			if without, _ := client.measured(t, "istio_requests_total", record{"response_code": "201", "source_principal": ""}); without == 0 || after > before {
				return fmt.Errorf("the client has %g requests without the tag, and the server went from %g to %g", without, before, after)
			}
			return nil
		})
		expectMeasured(t, web, "istio_request_bytes", 1, record{"response_code": "201"})
	})
}
