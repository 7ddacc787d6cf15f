package agent

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	noLog    = slog.New(slog.DiscardHandler)
)

func serveHTTP(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func portOf(socket net.Listener) int { return socket.Addr().(*net.TCPAddr).Port }

func TestBadSidecarSettingsAreRefusedByName(t *testing.T) {
	for setting, want := range map[string]string{
		`PROXY_CONFIG=concurrency: -1`:                                              "concurrency is -1",
		`PROXY_CONFIG=drainDuration: 10ms`:                                          "at least 1s",
		`PROXY_CONFIG=terminationDrainDuration: soon`:                               `invalid duration "soon"`,
		`PROXY_CONFIG=proxyStatsMatcher: {inclusionRegexps: ["("]}`:                 "inclusionRegexps",
		`PROXY_CONFIG=proxyStatsMatcher: {inclusionPrefixes: [""]}`:                 "empty pattern",
		`ISTIO_KUBE_APP_PROBERS=[`:                                                  "$ISTIO_KUBE_APP_PROBERS",
		`ISTIO_KUBE_APP_PROBERS={"/app-health/a/livez": {}}`:                        "want a port",
		`ISTIO_KUBE_APP_PROBERS={"/livez": {"grpc": {"port": 1}}}`:                  "want a path under",
		`ISTIO_KUBE_APP_PROBERS={"/app-health/a/livez": {"grpc": {"port": 15000}}}`: "the sidecar's own",
		`ISTIO_PROMETHEUS_ANNOTATIONS={"port": "15020"}`:                            "the sidecar's own",
		`ISTIO_PROMETHEUS_ANNOTATIONS={"port": "80", "path": "%zz"}`:                "the path",
	} {
		name, value, _ := strings.Cut(setting, "=")
		sidecar := Sidecar{LogLevel: "warning"}
		getenv := func(key string) string { return map[string]string{name: value}[key] }
		_, err := ReadAppProbes(getenv)
		wantError(t, errors.Join(err, sidecar.Complete(getenv)), want)
	}
	wantError(t, (&Sidecar{LogLevel: "loud"}).Complete(nil), "--proxyLogLevel")
	wantError(t, (&Sidecar{LogLevel: "info", ComponentLogLevel: "rbac"}).Complete(nil), "COMPONENT:LEVEL")
}

func TestReadinessNamesWhatEnvoyLacks(t *testing.T) {
	const (
		clusters  = "cluster_manager.cds.update_success: 1\n"
		listeners = "listener_manager.lds.update_success: 1\n"
		workers   = "listener_manager.workers_started: 1\n"
	)
	for _, tc := range []struct{ stats, state, want string }{
		{listeners + workers, "LIVE", "waiting for Envoy's first clusters"},
		{clusters + workers, "LIVE", "waiting for Envoy's first listeners"},
		{clusters + workers + "listener_manager.lds.update_rejected: 1\n", "LIVE", "listeners were rejected"},
		{clusters + listeners, "LIVE", "workers"},
		{clusters + listeners + workers, "DRAINING", "DRAINING"},
		{clusters + listeners + workers, "LIVE", "<nil>"},
	} {
		admin := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stats" {
				fmt.Fprint(w, tc.stats)
			} else if tc.state != "LIVE" {
				http.Error(w, tc.state, http.StatusServiceUnavailable)
			}
		})
		if got := fmt.Sprint(newEnvoyAdmin(admin.Listener.Addr().String()).ready(t.Context())); !strings.Contains(got, tc.want) {
			t.Errorf("with %q and %s: got %s, want %q", tc.stats, tc.state, got, tc.want)
		}
	}
}

func TestProbesRunAsWrittenAndTellOnlyTheVerdict(t *testing.T) {
	var asked atomic.Value
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sick":
			http.Error(w, "private", http.StatusServiceUnavailable)
		case "/moved":
			http.Redirect(w, r, "/sick", http.StatusFound)
		case "/away":
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/sick", http.StatusFound)
		case "/hang":
			<-r.Context().Done()
		case "/h2":
			if r.ProtoMajor != 2 {
				w.WriteHeader(http.StatusBadRequest)
			}
		default:
			asked.Store(fmt.Sprint(r.Host, r.URL, r.Header["X-Own"], r.Header["X-Caller"], r.UserAgent()))
			fmt.Fprint(w, "private")
		}
	})
	plain, secure := httptest.NewUnstartedServer(handler), httptest.NewTLSServer(handler)
	plain.Config.Protocols = new(http.Protocols)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	defer plain.Close()
	defer secure.Close()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("sick", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(socket) }() // Stop ends it.
	defer server.Stop()

	get := func(path string, more corev1.HTTPGetAction) AppProbe {
		more.Path, more.Port = path, intstr.FromInt(portOf(plain.Listener))
		if more.Scheme == corev1.URISchemeHTTPS {
			more.Port = intstr.FromInt(portOf(secure.Listener))
		}
		return AppProbe{HTTPGet: &more, TimeoutSeconds: 30}
	}
	hang := get("/hang", corev1.HTTPGetAction{})
	hang.TimeoutSeconds = 1
	run := func(probe AppProbe, target string) int {
		request, answer := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
		request.Header = http.Header{"X-Caller": {"text"}, "User-Agent": {"kube-probe/1.37"}}
		prober{AppProbes{"/app-health/app/readyz": probe}, loopback, noLog, probeGRPC}.ServeHTTP(answer, request)
		if strings.Contains(answer.Body.String(), "private") {
			t.Errorf("the application's body reached the caller: %s", answer.Body)
		}
		return answer.Code
	}
	for name, tc := range map[string]struct {
		probe AppProbe
		want  int
	}{
		"HTTP":                 {get("ok", corev1.HTTPGetAction{}), 200},
		"HTTPS":                {get("/ok", corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS}), 200},
		"HTTP/2":               {get("/h2", corev1.HTTPGetAction{Protocol: new(corev1.HTTPProtocolHTTP2)}), 200},
		"a failure":            {get("/sick", corev1.HTTPGetAction{}), 503},
		"a redirect":           {get("/moved", corev1.HTTPGetAction{}), 503},
		"a redirect elsewhere": {get("/away", corev1.HTTPGetAction{}), 200},
		"no answer":            {hang, 500},
		"TCP":                  {AppProbe{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(portOf(socket))}}, 200},
		"gRPC":                 {AppProbe{GRPC: &corev1.GRPCAction{Port: int32(portOf(socket))}}, 200},
		"gRPC, not serving":    {AppProbe{GRPC: &corev1.GRPCAction{Port: int32(portOf(socket)), Service: new("sick")}}, 500},
	} {
		if got := run(tc.probe, "/app-health/app/readyz"); got != tc.want {
			t.Errorf("%s: got %d, want %d", name, got, tc.want)
		}
	}
	own := get("/ok?deep=1", corev1.HTTPGetAction{HTTPHeaders: []corev1.HTTPHeader{{Name: "x-own", Value: "a"}, {Name: "Host", Value: "web"}}})
	run(own, "/app-health/app/readyz?caller=1")
	if got, want := asked.Load(), "web/ok?deep=1 [a] []kube-probe/1.37"; got != want {
		t.Errorf("the application was asked %q, want %q", got, want)
	}
	if got := run(own, "/app-health/app/livez"); got != http.StatusNotFound {
		t.Errorf("a probe that the pod lacks: got %d", got)
	}
}

func TestMergedMetricsSurviveABadPart(t *testing.T) {
	const envoyPage = "# TYPE envoy_server_live gauge\nenvoy_server_live{} 1\n"
	for _, tc := range []struct{ name, envoy, app, has, lacks string }{
		{"both", envoyPage, "# TYPE orders counter\norders 7", "orders 7", `"} 1`},
		{"a clash", envoyPage, "# TYPE envoy_server_live counter\nenvoy_server_live 9\n", "envoy_server_live{} 1", "live 9"},
		{"bad text", envoyPage, "orders 7\n<html>\n", `{type="application"} 1`, "orders"},
		{"a long page", envoyPage, "# TYPE orders counter\n" + strings.Repeat("orders{shop=\"a\"} 7\n", 9000) + "last 1\n", "last 1", `"} 1`},
		{"bad text far down", envoyPage, strings.Repeat("orders 7\n", 20000) + "<html>\n", `{type="application"} 1`, "orders"},
		{"no page", envoyPage, "", `{type="application"} 1`, "orders"},
		{"no Envoy", "", "orders 7\n", `{type="envoy"} 1`, "envoy_server_live"},
	} {
		serve := func(page string) net.Listener {
			return serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
				if page == "" {
					w.WriteHeader(http.StatusInternalServerError)
				}
				_, _ = io.WriteString(w, page) // The scrape reports a failure.
			}).Listener
		}
		merged := httptest.NewRecorder()
		newScraper(newEnvoyAdmin(serve(tc.envoy).Addr().String()), &AppMetrics{Port: strconv.Itoa(portOf(serve(tc.app)))}, loopback, noLog).
			serveMerged(merged, httptest.NewRequest(http.MethodGet, MetricsPath, nil))
		page, parser := merged.Body.String(), expfmt.NewTextParser(prommodel.UTF8Validation)
		families, err := parser.TextToMetricFamilies(merged.Body)
		if err != nil || !strings.Contains(page, tc.has) || strings.Contains(page, tc.lacks) || (families["envoy_server_live"] == nil) != (tc.envoy == "") {
			t.Errorf("%s: want a valid page with %q and without %q, got %v:\n%s", tc.name, tc.has, tc.lacks, err, page)
		}
	}
}

// stalledWriter is a caller who has stopped reading.
type stalledWriter struct {
	*httptest.ResponseRecorder
	writing, resume chan struct{}
}

func (w stalledWriter) Write(page []byte) (int, error) {
	w.writing <- struct{}{}
	<-w.resume
	return len(page), nil
}

func TestCallersWhoStopReadingHoldFewPages(t *testing.T) {
	var fetched atomic.Int32
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetched.Add(1)
		_, _ = io.WriteString(w, "envoy_server_live 1\n") // The scrape reports a failure.
	}))
	defer admin.Close()
	s := newScraper(newEnvoyAdmin(admin.Listener.Addr().String()), nil, loopback, noLog)
	writing, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	for range maxScrapes {
		go s.serveEnvoy(stalledWriter{httptest.NewRecorder(), writing, resume}, httptest.NewRequest(http.MethodGet, MetricsPath, nil))
		<-writing
	}
	late, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, MetricsPath, nil)
	request.Header.Set("X-Prometheus-Scrape-Timeout-Seconds", "0.05")
	s.serveMerged(late, request)
	if late.Code != http.StatusServiceUnavailable || fetched.Load() != maxScrapes {
		t.Errorf("one more scrape got status %d, after %d pages", late.Code, fetched.Load())
	}
}
