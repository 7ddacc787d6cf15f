//go:build interop

package sidecar

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// fromNode calls a pod from outside the mesh, as a kubelet or Prometheus does.
func (p *pod) fromNode(method string, port int32, path string) call {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: callLimit}
	return sendWith(client, method, "http://"+p.Addr(port)+path, "")
}

func (p *pod) readiness() call { return p.fromNode(http.MethodGet, 15021, "/healthz/ready") }

func saying(text string) check {
	return each("the text "+text, func(o outcome) bool { return strings.Contains(o.Text, text) })
}

// holdTCP returns a connection that has been answered once.
func (p *pod) holdTCP(t *testing.T, addr string) (net.Conn, call) {
	t.Helper()
	expect(t, p.tcp(addr), answered)
	conn, err := p.Dial(t.Context(), "tcp", addr)
	lab.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	talk := talkOn(conn, "still there?\n")
	lab.Must(t, answered([]outcome{talk()}))
	return conn, talk
}

// TestAgent shares its pods among its parts, which run in order.
func TestAgent(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.service("client")
	s.istio("PeerAuthentication", "strict", "{mtls: {mode: STRICT}}")
	pods := s.start(
		// It has the default stats, on which readiness and draining must get by.
		podSpec{Name: "web", Annotations: map[string]string{
			"proxy.istio.io/config": "{concurrency: 2, terminationDrainDuration: 10m}", "prometheus.io/scrape": "true", "prometheus.io/port": "8080",
		}, Edit: func(p *corev1.Pod) {
			app := &p.Spec.Containers[0]
			app.Ports = []corev1.ContainerPort{{Name: "secure", ContainerPort: testapp.HTTPSPort}}
			app.StartupProbe = &corev1.Probe{TimeoutSeconds: 20, ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: testapp.GRPCPort}}}
			app.LivenessProbe = &corev1.Probe{TimeoutSeconds: 20, ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Path: "/healthz", Port: intstr.FromString("secure")},
			}}
			app.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/goodbye", Port: intstr.FromInt(testapp.HTTPPort)}}}
		}},
		podSpec{Name: "client", Annotations: map[string]string{
			"proxy.istio.io/config": `{concurrency: 1, terminationDrainDuration: 1s, proxyMetadata: {SECRET_TTL: 10s}, proxyStatsMatcher: {inclusionRegexps: [".*"]}}`,
		}, Edit: func(p *corev1.Pod) {
			p.Spec.Containers[0].LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(testapp.TCPPort)}}}
		}},
	)
	web, client := pods[0], pods[1]
	expect(t, client.get("http://web/"), calledBy(client))
	expect(t, web.fromNode(http.MethodGet, testapp.HTTPPort, "/healthz"), refused)

	t.Run("probes pass under STRICT, and fail with the application", func(t *testing.T) {
		expectProbes := func(check check) {
			for _, name := range []string{"startupz", "readyz", "livez"} {
				expectOf(t, 1, web.fromNode(http.MethodGet, 15020, "/app-health/app/"+name), check)
			}
		}
		expectProbes(withStatus(http.StatusOK))
		web.send(http.MethodPost, "http://localhost:8080/healthz?serving=false", "")()
		expectProbes(each("a failure", func(o outcome) bool { return o.Status >= http.StatusInternalServerError }))
		web.send(http.MethodPost, "http://localhost:8080/healthz", "")()
		lab.Eventually(t, func() error { return web.Probe("app") })

		tcp := client.fromNode(http.MethodGet, 15020, "/app-health/app/livez")
		expectOf(t, 1, tcp, withStatus(http.StatusOK))
		client.Signal("app", syscall.SIGKILL)
		client.ExitCode("app")
		expectOf(t, 1, tcp, withStatus(http.StatusInternalServerError))
		lab.Must(t, client.Restart("app"))
	})
	t.Run("the status port offers nothing else", func(t *testing.T) {
		for _, path := range []string{"/app-health/app/other", "/app-lifecycle/app/prestopz", "/config_dump"} {
			expectOf(t, 1, web.fromNode(http.MethodGet, 15020, path), withStatus(http.StatusNotFound))
		}
		expectOf(t, 1, web.fromNode(http.MethodGet, 15090, "/config_dump"), withStatus(http.StatusNotFound))
		expectOf(t, 1, web.fromNode(http.MethodPost, 15020, "/drain"), withStatus(http.StatusForbidden))
		expectOf(t, 1, web.readiness(), withStatus(http.StatusOK))
	})
	t.Run("metrics are merged", func(t *testing.T) {
		for port, wantApp := range map[int32]bool{15020: true, 15090: false} {
			page, parser := web.fromNode(http.MethodGet, port, web.Annotations["prometheus.io/path"])(), expfmt.NewTextParser(model.UTF8Validation)
			families, err := parser.TextToMetricFamilies(strings.NewReader(page.Text))
			if err != nil || families["envoy_server_live"] == nil || (families["testapp_info"] != nil) != wantApp {
				t.Errorf("port %d: %v, in %s", port, err, page)
			}
		}
	})
	t.Run("a certificate rotates with no dropped connection", func(t *testing.T) {
		serials := func() string {
			var found []string
			for line := range strings.Lines(client.admin(t, "/certs")) {
				if strings.Contains(line, "serial_number") {
					found = append(found, line)
				}
			}
			slices.Sort(found)
			return strings.Join(slices.Compact(found), "")
		}
		_, outbound := client.holdTCP(t, "web:9000")
		_, inbound := web.holdTCP(t, "client:9000")
		load := startLoad(t, map[string]call{"held, outbound": outbound, "held, inbound": inbound, "new, outbound": client.tcp("web:9000"), "new, inbound": web.get("http://client/")})
		for range 2 {
			before := serials()
			lab.Eventually(t, func() error {
				if serials() == before {
					return fmt.Errorf("Envoy still has %s", before)
				}
				return nil
			})
		}
		load.await(10)
	})
	t.Run("a drain lasts until the connections end", func(t *testing.T) {
		conn, talk := client.holdTCP(t, "web:9000")
		expect(t, client.get("http://web:8081/"), answered) // The client's Envoy keeps this connection, idle.
		lab.Must(t, web.PreStop("app"))
		lab.Eventually(t, func() error { // Its log may come after its answer.
			if !slices.ContainsFunc(web.seen(), func(r testapp.Reply) bool { return r.URI == "/goodbye" }) {
				return errors.New("the application's preStop hook did not reach it")
			}
			return nil
		})
		lab.Must(t, web.PreStop(proxy))
		lab.Must(t, saying("shutting down")([]outcome{web.readiness()()}))
		// Each answer now closes its connection, and callers who have not heard are still served.
		const connections = `^cluster\.outbound\|80\|\|web\..*\.upstream_cx_total$`
		before := client.stat(t, connections)
		for range 4 {
			lab.Must(t, answered([]outcome{client.get("http://web/")(), web.get("http://client/")()}))
		}
		if made := client.stat(t, connections) - before; made < 3 {
			t.Errorf("4 requests to a draining sidecar took %d new connections", made)
		}

		web.Signal(proxy, syscall.SIGTERM)
		// That many calls outlast the wait for idle connections.
		load := startLoad(t, map[string]call{"held": talk})
		load.await(550)
		load.stop()
		lab.Must(t, withStatus(http.StatusServiceUnavailable)([]outcome{web.readiness()()}))
		conn.Close()
		if code := web.ExitCode(proxy); code != 0 || !regexp.MustCompile(`drained idleConnections=[1-9]`).MatchString(web.Log(proxy)) {
			t.Errorf("the sidecar exited with %d:\n%s", code, web.Log(proxy))
		}
		lab.Must(t, web.Restart(proxy))
	})
	t.Run("the agent ends if Envoy does", func(t *testing.T) {
		web.send(http.MethodPost, "http://127.0.0.1:15000/quitquitquit", "")()
		if code := web.ExitCode(proxy); code != 1 || !strings.Contains(web.Log(proxy), "Envoy ended") {
			t.Errorf("the sidecar exited with %d:\n%s", code, web.Log(proxy))
		}
		lab.Must(t, web.Restart(proxy))
	})
	t.Run("a drain is bounded", func(t *testing.T) {
		_, talk := web.holdTCP(t, "client:9000")
		client.Signal(proxy, syscall.SIGTERM)
		if code := client.ExitCode(proxy); code != 0 || !strings.Contains(client.Log(proxy), "before its connections have ended") {
			t.Errorf("the sidecar exited with %d:\n%s", code, client.Log(proxy))
		}
		expectOf(t, 1, talk, refused)
	})
}

func TestReadinessNeedsTheFirstConfigOnly(t *testing.T) {
	p := newScene(t).start(podSpec{Name: "web"})[0]
	startPilotd := stopPilotd(t, syscall.SIGKILL)
	lab.Must(t, p.Probe(proxy))

	// It finds its certificate again, so Envoy starts, and has no config.
	p.Signal(proxy, syscall.SIGTERM)
	p.ExitCode(proxy)
	restarted := make(chan error, 1)
	go func() { restarted <- p.Restart(proxy) }()
	expect(t, p.readiness(), withStatus(http.StatusServiceUnavailable), saying("waiting for Envoy's first clusters"))
	startPilotd()
	lab.Must(t, <-restarted)
	if state := strings.TrimSpace(p.admin(t, "/ready")); state != "LIVE" || p.stat(t, `lds\.update_success$`) == 0 {
		t.Errorf("the sidecar is ready, and Envoy is %s", state)
	}
}
