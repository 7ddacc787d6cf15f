//go:build interop

package sidecar

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// viaHTTPProxy wants a sidecar to have read the request as HTTP, and untouched that none did.
var (
	viaHTTPProxy = each("a request id from a sidecar", func(o outcome) bool { return o.Header.Get("X-Request-Id") != "" })
	untouched    = sawHeader("X-Request-Id", "")
)

// fromSidecar wants the application to have been dialled by its own sidecar, and direct by none.
var (
	fromSidecar = each("a connection from 127.0.0.6 or ::6", outcome.fromSidecar)
	direct      = each("a connection from another pod", func(o outcome) bool { return o.ok() && !o.fromSidecar() })
)

func (o outcome) fromSidecar() bool {
	return strings.HasPrefix(o.Remote, "127.0.0.6:") || strings.HasPrefix(o.Remote, "[::6]:")
}

// peerAuthentication sets the namespace's mode.
func (s *scene) peerAuthentication(mode string) {
	s.t.Helper()
	s.istio("PeerAuthentication", "default", "{mtls: {mode: %s}}", mode)
}

// The namespace is STRICT, so a call that the client's sidecar only passed through would fail.
func TestOutbound(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.peerAuthentication("STRICT")
	s.service("web")
	s.service("set", "clusterIP: None")
	s.apply(`
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: web.$NS.svc.cluster.local}}
---
{apiVersion: v1, kind: Service, metadata: {name: declared}, spec: {selector: {app: web}, ports: [
  {name: tcp-by-name, appProtocol: http, port: 81, targetPort: 8080},
  {name: http-by-name, appProtocol: tcp, port: 9101, targetPort: 9001},
  {name: plain, appProtocol: kubernetes.io/h2c, port: 82, targetPort: 8081}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {selector: {app: none}, ports: [{name: http, port: 80}, {name: tcp, port: 9000}]}}`)
	pods := s.start(podSpec{Name: "client", ServiceAccount: "client"}, podSpec{Name: "web-1", App: "web"}, podSpec{Name: "web-2", App: "web"},
		podSpec{Name: "set-0", App: "set", Edit: memberOf("set")}, podSpec{Name: "set-1", App: "set", Edit: memberOf("set")})
	client, web, set := pods[0], pods[1], pods[3]
	both := answeredBy("web-1", "web-2")

	for name, c := range client.protocols("web") {
		t.Run(name, func(t *testing.T) { expect(t, c, both, fromSidecar) })
	}
	t.Run("the protocol is kept, and the caller named", func(t *testing.T) {
		for _, tc := range []struct {
			call     call
			protocol string
		}{
			{client.get("http://web/"), "HTTP/1.1"},
			{client.getH2C("http://web:8081/"), "HTTP/2.0"},
			{client.get("http://web:8082/"), "HTTP/1.1"},
			{client.getH2C("http://web:8082/"), "HTTP/2.0"},
			{client.grpc("web:7070"), "gRPC"},
			{client.webSocket("ws://web/"), "WebSocket"},
		} {
			expect(t, tc.call, sawProtocol(tc.protocol), calledBy(client))
		}
	})
	t.Run("requests on one connection are balanced", func(t *testing.T) {
		channel, err := client.channel("web:7070")
		lab.Must(t, err)
		defer channel.Close()
		expect(t, grpcOn(channel), both)
		for _, url := range []string{"http://web/", "http://web:8082/"} {
			kept := client.client()
			expect(t, sendWith(kept, http.MethodGet, url, ""), both)
			kept.CloseIdleConnections()
		}
	})
	t.Run("TLS is the application's own", func(t *testing.T) {
		expect(t, client.get("https://web:8443/"), untouched, each("TLS for web", func(o outcome) bool { return o.TLS && o.SNI == "web" }))
	})
	t.Run("every name of a Service", func(t *testing.T) {
		for _, host := range []string{"web." + s.Name, "web." + s.Name + ".svc", s.Host("web"), s.Host("web") + ".", s.Host("web") + ":80", s.ServiceAddr("web", 80)} {
			expect(t, client.get("http://"+host+"/"), both)
		}
	})
	t.Run("the Host header decides, whatever the address", func(t *testing.T) {
		expect(t, client.get("http://"+s.ServiceAddr("empty", 80)+"/", "Host", "web"), both)
	})
	t.Run("appProtocol wins over the name", func(t *testing.T) {
		expect(t, client.get("http://declared:81/"), both, calledBy(client))
		expect(t, client.greeting("declared:9101"), both)
		expect(t, client.get("http://declared:82/"), both, sawProtocol("HTTP/2.0"))
	})
	t.Run("no endpoints", func(t *testing.T) {
		expect(t, client.get("http://empty/"), withStatus(http.StatusServiceUnavailable))
		expect(t, client.tcp("empty:9000"), refused)
	})
	t.Run("ExternalName", func(t *testing.T) {
		expect(t, client.get("http://alias/"), both, calledBy(client))
		expect(t, client.tcp("alias:9000"), both)
	})
	t.Run("headless", func(t *testing.T) {
		for _, name := range []string{"set-0", "set-1"} {
			for _, host := range []string{name + ".set", name + "." + s.Host("set")} {
				expect(t, client.getH2C("http://"+host+":8081/"), answeredBy(name), calledBy(client))
				expect(t, client.grpc(host+":7070"), answeredBy(name))
				expect(t, client.get("http://"+host+":8082/"), answeredBy(name))
				expect(t, client.tcp(host+":9000"), answeredBy(name))
				expect(t, client.greeting(host+":9001"), answeredBy(name))
			}
		}
		expect(t, client.grpc("set:7070"), answered)
		expect(t, client.tcp("set:9000"), answered)
		expect(t, set.tcp("set-1.set:9000"), answeredBy("set-1"))
	})
	t.Run("a pod calls itself", func(t *testing.T) {
		expect(t, web.get("http://web/"), both, calledBy(web))
		expect(t, web.tcp("web:9000"), both, fromSidecar)
		for _, addr := range []string{web.Addr(testapp.HTTPPort), "localhost:8080"} {
			expect(t, web.get("http://"+addr+"/"), answeredBy("web-1"), untouched, direct)
		}
		expect(t, set.tcp("set-0.set:9000"), answeredBy("set-0"))
	})
	t.Run("a large body", func(t *testing.T) {
		body := strings.Repeat("x", 3<<20)
		expectOf(t, 1, client.send(http.MethodPost, "http://web/", body), func(o []outcome) error {
			if len(o[0].Body) != len(body) {
				return fmt.Errorf("%d bytes came back, with the status %d and the error %w", len(o[0].Body), o[0].Status, o[0].Err)
			}
			return nil
		})
	})
}

// The Makefile keeps it out of the run without IPv4.
func TestDualStack(t *testing.T) {
	t.Parallel()
	dual := []lab.Family{lab.IPv4, lab.IPv6}
	s := newScene(t)
	s.peerAuthentication("STRICT")
	s.service("web", "ipFamilyPolicy: RequireDualStack")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: six}, spec: {selector: {app: web}, ipFamilies: [IPv6], ports: %s}}", servicePorts)
	pods := s.start(podSpec{Name: "client", Families: dual}, podSpec{Name: "web", Families: dual}, podSpec{Name: "outsider", Families: dual, Unmeshed: true})
	client, web, outsider := pods[0], pods[1], pods[2]

	var service struct{ Spec struct{ ClusterIPs []string } }
	s.Get("Service", "web", &service)
	for _, host := range []string{service.Spec.ClusterIPs[0], "[" + service.Spec.ClusterIPs[1] + "]", "six"} {
		for name, c := range client.protocols(host) {
			t.Run(host+"/"+name, func(t *testing.T) { expectOf(t, 2, c, answeredBy("web"), fromSidecar) })
		}
	}
	t.Run("both families are captured", func(t *testing.T) {
		for i := range dual {
			expect(t, outsider.tcp(net.JoinHostPort(web.IPs[i].String(), "9000")), refused)
			expect(t, client.tcp(net.JoinHostPort(outsider.IPs[i].String(), "9003")), answeredBy("outsider"))
		}
	})
}
