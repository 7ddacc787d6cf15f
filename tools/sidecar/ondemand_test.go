//go:build interop

package sidecar

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// onDemandScene has the label that gives its sidecars only what they call.
func onDemandScene(t *testing.T) *scene {
	s := newScene(t)
	lab.Must(t, mesh.System.TryApply("{apiVersion: v1, kind: Namespace, metadata: {name: "+s.Name+`, labels: {istio-injection: enabled, pilotd.io/on-demand: "true"}}}`))
	return s
}

// alias makes another Service for the pods of web.
func (s *scene) alias(name string) {
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: web}, ports: %s}}", name, servicePorts)
}

func (p *pod) holds(t *testing.T, service string) bool {
	return strings.Contains(p.admin(t, "/clusters"), "|"+service+"."+p.Namespace+".")
}

// expectAtOnce is expect for a call that gets no second try.
func expectAtOnce(t *testing.T, what string, c call, checks ...check) {
	t.Helper()
	outcomes := []outcome{c()}
	for _, check := range checks {
		if err := check(outcomes); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

// The steps share their pods, and each starts from what the last one left.
func TestOnDemandSidecar(t *testing.T) {
	s := onDemandScene(t)
	s.service("web")
	for _, name := range []string{"upload", "split", "rush", "unused"} {
		s.alias(name)
	}
	s.peerAuthentication("STRICT")
	s.istio("DestinationRule", "web", "{host: web, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]}")
	s.istio("VirtualService", "split", `{hosts: [split], http: [{headers: {request: {set: {x-split: "yes"}}},
		route: [{destination: {host: web, subset: v1}, weight: 50}, {destination: {host: web, subset: v2}, weight: 50}]}]}`)
	s.istio("AuthorizationPolicy", "secret", "{action: DENY, rules: [{to: [{operation: {ports: ['8080'], paths: [/secret]}}]}]}")
	pods := s.start(podSpec{Name: "client"}, version("v1"), version("v2"),
		podSpec{Name: "whole", Annotations: map[string]string{"proxy.istio.io/config": `{concurrency: 1, proxyMetadata: {ISTIO_META_ON_DEMAND: "false"}}`}})
	client, whole := pods[0], pods[3]
	expect(t, whole.get("http://split/"), answeredBy("v1", "v2"), sawHeader("x-split", "yes"))
	expect(t, whole.get("http://upload/secret"), withStatus(http.StatusForbidden))
	if client.holds(t, "web") || !whole.holds(t, "unused") {
		t.Fatalf("before any call, the client holds web: %t; the pod that opts out holds all: %t", client.holds(t, "web"), whole.holds(t, "unused"))
	}

	t.Run("no first request is lost", func(t *testing.T) {
		body := strings.Repeat("x", 512<<10)
		expectAtOnce(t, "a POST", client.send(http.MethodPost, "http://upload/", body), answered, calledBy(client),
			each("the whole body", func(o outcome) bool { return o.Body == body }))
		expectAtOnce(t, "a weighted route", client.get("http://split/"), answered, calledBy(client), sawHeader("x-split", "yes"))
		expectAtOnce(t, "a denied request", client.get("http://web/secret"), withStatus(http.StatusForbidden))
		for name, c := range client.protocols("web") {
			expectAtOnce(t, name, c, answered)
		}
		var rush sync.WaitGroup
		for range 3 {
			for name, c := range client.protocols("rush") {
				rush.Go(func() { expectAtOnce(t, name+", among others", c, answered) })
			}
		}
		rush.Wait()
		if client.holds(t, "unused") {
			t.Error("it holds a service that it has not called")
		}
	})
	t.Run("what it has learned follows the rules", func(t *testing.T) {
		l := startLoad(t, client.requestsTo(t, "split"))
		s.istio("VirtualService", "split", "{hosts: [split], http: [{route: [{destination: {host: unused}}], headers: {request: {set: {x-split: moved}}}}]}")
		expect(t, client.get("http://split/"), sawHeader("x-split", "moved"))
		l.await(5)
	})
	t.Run("a host without an address shares a port with Services", func(t *testing.T) {
		s.istio("ServiceEntry", "named", `{hosts: [named.$NS.test], exportTo: [.], ports: [{number: 80, name: http, protocol: HTTP}], resolution: DNS}`)
		s.istio("VirtualService", "named", "{hosts: [named.$NS.test], exportTo: [.], http: [{route: [{destination: {host: web, subset: v2, port: {number: 80}}}]}]}")
		expect(t, client.get("http://"+whole.Addr(80)+"/", "Host", "named."+s.Name+".test"), answeredBy("v2"))
		s.alias("late")
		expect(t, whole.get("http://late/"), answered)
		probe, err := whole.Dial(t.Context(), "tcp", "late:80")
		lab.Must(t, err)
		defer probe.Close()
		// This is what a replay looks like when its listener has not come.
		conn, err := client.DialUnix("@pilotd/replay")
		lab.Must(t, err)
		defer conn.Close()
		header := fmt.Sprintf("PROXY %s %s %s 1 80\r\n", map[bool]string{true: "TCP4", false: "TCP6"}[client.IP.Is4()], client.IP, probe.RemoteAddr().(*net.TCPAddr).IP)
		expectAtOnce(t, "a replay without a listener", talkOn(conn, header+"GET / HTTP/1.1\r\nHost: late\r\n\r\n"), refused)
		if client.holds(t, "late") {
			t.Error("the replay was demanded again")
		}
		expectAtOnce(t, "a Service beside it", client.get("http://late/"), answered, calledBy(client))
	})
	t.Run("it keeps that without pilotd, and under the next", func(t *testing.T) {
		s.alias("after")
		expect(t, whole.get("http://after/"), answered)
		changes := `^(listener_manager\.listener_(modified|removed)|cluster_manager\.cluster_removed)$`
		before, l := client.stat(t, changes), startLoad(t, client.requestsTo(t, "split"))
		start := stopPilotd(t, syscall.SIGKILL)
		l.await(10)
		s.istio("VirtualService", "split", "{hosts: [split], http: [{route: [{destination: {host: unused}}], headers: {request: {set: {x-split: back}}}}]}")
		start()
		expect(t, client.get("http://split/"), sawHeader("x-split", "back"))
		expectAtOnce(t, "a new service", client.get("http://after/"), answered, calledBy(client))
		if removed := client.stat(t, changes) - before; removed > 0 {
			t.Errorf("the restart changed listeners or removed clusters %d times", removed)
		}
	})
}
