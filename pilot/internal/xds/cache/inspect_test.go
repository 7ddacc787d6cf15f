package cache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/serviceentry"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// engineWith returns a synced engine that has the service echo, and objects of namespace shop written as "KIND: SPEC".
func engineWith(objects ...string) *Engine {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 1, 1))
	entries := serviceentry.New(serviceentry.Options{Shards: e, Pods: e.options.Pods, Findings: e.options.Findings})
	for i, object := range objects {
		kind, spec, _ := strings.Cut(object, ": ")
		parsed := rule(fmt.Sprintf("%s shop/o%d {%s}", kind, i, spec))
		entries.ApplyConfig([]config.Change{{New: parsed}})
		e.apply(parsed)
	}
	e.MarkSynced()
	return e
}

// gist has a line for the problem, each VirtualService, each route and each endpoint.
func gist(e report.Explanation) (lines []string) {
	if e.Problem != "" {
		return []string{e.Problem}
	}
	for _, verdict := range e.VirtualServices {
		lines = append(lines, strings.TrimSpace("rule "+verdict.LostBecause))
	}
	for _, route := range e.Routes {
		lines = append(lines, strings.Join(route.Policy, "; "))
	}
	for _, cluster := range e.Clusters {
		for _, endpoint := range cluster.Endpoints {
			if endpoint.LeftOut == "" {
				lines = append(lines, fmt.Sprint(endpoint.Address, " at ", endpoint.Priority))
			} else {
				lines = append(lines, endpoint.Address+": "+endpoint.LeftOut)
			}
		}
	}
	return lines
}

func expectGist(t *testing.T, e *Engine, target string, client model.Proxy, want ...string) {
	t.Helper()
	explanation, err := e.Explain(analysis.Call{Target: target}, client)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, gist(explanation)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", target, diff)
	}
}

const (
	defaultRetries = "2 retries on cancelled,unavailable"
	echoEndpoint   = "10.0.0.1:7070 at 0"
	dnsEntry       = "ServiceEntry: hosts: [db.example.com], ports: [{number: 80, name: grpc, protocol: GRPC}], resolution: DNS"
)

func TestExplainOddConfigs(t *testing.T) {
	const toEcho = "route: [{destination: {host: echo}}]"
	for name, tc := range map[string]struct {
		target        string
		objects, want []string
	}{
		"a host that only a VirtualService has, and that nobody has dialled": {
			"api.example.com", []string{"VirtualService: hosts: [api.example.com], http: [{" + toEcho + "}]"},
			[]string{"rule", defaultRetries, echoEndpoint},
		},
		"a VirtualService for another port": {
			"echo", []string{"VirtualService: hosts: [echo], http: [{match: [{port: 1}], timeout: 1s, " + toEcho + "}]"},
			[]string{"rule none of its routes is for this client and port", defaultRetries, echoEndpoint},
		},
		"an abort that gRPC cannot do": {
			"echo", []string{"VirtualService: hosts: [echo], http: [{retries: {attempts: 1}, fault: {abort: {http2Error: x, percentage: {value: 50}}}, " + toEcho + "}]"},
			[]string{"rule", "1 retry on cancelled,unavailable", echoEndpoint},
		},
		"names and addresses share the calls, and each falls back on the others": {
			"db.example.com", []string{dnsEntry + ", endpoints: [{address: a.example.com}, {address: b.example.com}, {address: 10.1.1.1}]"},
			[]string{defaultRetries, "10.1.1.1:80 at 0", "a.example.com:80 at 1", "b.example.com:80 at 2",
				"a.example.com:80 at 0", "b.example.com:80 at 1", "10.1.1.1:80 at 2", "b.example.com:80 at 0", "10.1.1.1:80 at 1", "a.example.com:80 at 2"},
		},
		"a distribution does not apply to a name": {
			"db.example.com", []string{dnsEntry, `DestinationRule: host: db.example.com, ` +
				`trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: "r/*", to: {"r/*": 100}}]}}}`},
			[]string{defaultRetries, "db.example.com:80 at 0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := model.Proxy{Namespace: "shop", Workload: model.Workload{Locality: model.Locality{Region: "r", Zone: "z"}}}
			expectGist(t, engineWith(tc.objects...), tc.target, client, tc.want...)
		})
	}
}

func TestExplainWeighsByTheDistribution(t *testing.T) {
	e := engineWith(`DestinationRule: host: echo, ` +
		`trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: "r/*", to: {"r/z0/*": 80, "r/z1/*": 15, "r/z2/*": 5}}]}}}`)
	e.UpdateShards(podsUpdate("echo", 0, 4))
	for region, want := range map[string][]uint64{"r": {400_000, 400_000, 150_000, 50_000}, "elsewhere": {1, 1, 1, 1}} {
		explanation, err := e.Explain(analysis.Call{Target: "echo"}, model.Proxy{Namespace: "shop", Workload: model.Workload{Locality: model.Locality{Region: region}}})
		if err != nil {
			t.Fatal(err)
		}
		var got []uint64
		for _, endpoint := range explanation.Clusters[0].Endpoints {
			got = append(got, endpoint.Weight)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("from %s (-want +got):\n%s", region, diff)
		}
	}
}

func TestExplainAServiceWithoutPorts(t *testing.T) {
	e, update := engineWith(), podsUpdate("bare", 0, 0)
	update.Shards[serviceKey("bare")].Service.Ports = nil
	e.UpdateShards(update)
	expectGist(t, e, "bare:80", model.Proxy{Namespace: "shop"}, "bare.shop.svc.cluster.local has no ports")
}

func TestExplainWaitsForTheFirstSync(t *testing.T) {
	expectGist(t, newEngine(), "echo", model.Proxy{Namespace: "shop"}, "this replica serves nothing until its sources have synced; see pilotd status")
}

func TestExplainAClientThatRejectedTLS(t *testing.T) {
	e := engineWith(dnsEntry,
		"DestinationRule: host: echo, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}", "DestinationRule: host: db.example.com, trafficPolicy: {tls: {mode: SIMPLE}}")
	client := model.Proxy{Proxyless: true, Cluster: local.Cluster, Namespace: "shop", Workload: model.Workload{Name: "web-0"}}
	e.connect(client) // gRPC opens a stream for each target.
	s, _ := e.connect(client)
	s.subscribe(xds.Endpoint, clusterName("echo"))
	s.subscribe(xds.Cluster, "outbound|80||db.example.com")
	expectGist(t, e, "echo", client, defaultRetries, echoEndpoint)

	s.reject(clusterName("echo"))
	s.reject("outbound|80||db.example.com")
	const why = ": the client rejected this cluster, and a rule forbids plaintext"
	expectGist(t, e, "echo", client, defaultRetries, "10.0.0.1:7070"+why)
	expectGist(t, e, "db.example.com", client, defaultRetries, "db.example.com:80"+why)
}
