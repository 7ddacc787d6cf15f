//go:build interop

package sidecar

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotd/pilotd/tools/internal/testapp"
)

var anonymous = each("no peer", func(o outcome) bool { return o.ok() && o.peer() == "" })

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: mixed}, spec: {selector: {mixed: 'yes'}, ports: %s}}", servicePorts)
	mixed := map[string]string{"mixed": "yes"}
	pods := s.start(podSpec{Name: "client", ServiceAccount: "client"}, podSpec{Name: "web", Labels: mixed}, podSpec{Name: "plain", Labels: mixed, Unmeshed: true})
	client, web, plain := pods[0], pods[1], pods[2]
	undeclared := []call{plain.get("http://" + web.Addr(testapp.UndeclaredHTTPPort)), plain.tcp(web.Addr(testapp.UndeclaredTCPPort))}

	t.Run("PERMISSIVE takes both", func(t *testing.T) {
		for name, c := range plain.protocols("web") {
			// It would have to send a byte for the sidecar to tell plaintext from TLS.
			if name != "server first" {
				t.Run("plaintext "+name, func(t *testing.T) { expectOf(t, 2, c, answeredBy("web"), fromSidecar, anonymous) })
			}
		}
		for name, c := range client.protocols("web") {
			t.Run("mutual TLS "+name, func(t *testing.T) { expectOf(t, 2, c, answeredBy("web"), fromSidecar) })
		}
		expect(t, client.get("http://web/"), calledBy(client))
		for _, c := range undeclared {
			expectOf(t, 2, c, answeredBy("web"), fromSidecar)
		}
	})
	t.Run("a caller cannot name itself", func(t *testing.T) {
		claim := []string{"X-Forwarded-Client-Cert", "URI=spiffe://cluster.local/ns/other/sa/admin"}
		expect(t, plain.get("http://web/", claim...), anonymous)
		expect(t, client.get("http://web/", claim...), calledBy(client))
	})
	t.Run("a Service mixes pods with and without sidecars", func(t *testing.T) {
		for _, c := range client.protocols("mixed") {
			expect(t, c, answeredBy("web", "plain"))
		}
		expect(t, client.get("http://mixed/"), answeredBy("web", "plain"),
			each("mutual TLS with web alone", func(o outcome) bool { return (o.peer() != "") == (o.Pod == "web") }))
	})
	t.Run("STRICT", func(t *testing.T) {
		s.peerAuthentication("STRICT")
		for name, c := range plain.protocols("web") {
			t.Run(name, func(t *testing.T) { expectOf(t, 1, c, refused) })
		}
		for _, c := range undeclared {
			expectOf(t, 2, c, refused)
		}
		expect(t, client.get("http://mixed/"), answeredBy("web", "plain"))
	})
	t.Run("a DestinationRule turns TLS off", func(t *testing.T) {
		s.istio("DestinationRule", "web", "{host: web, trafficPolicy: {tls: {mode: DISABLE}}}")
		defer s.Delete("DestinationRule", "web")
		expect(t, client.get("http://web/"), withStatus(http.StatusServiceUnavailable))
	})
	t.Run("DISABLE on some ports", func(t *testing.T) {
		s.istio("PeerAuthentication", "web", `{selector: {matchLabels: {app: web}}, portLevelMtls: {"8080": {mode: DISABLE}, "9001": {mode: DISABLE}, "9003": {mode: DISABLE}}}`)
		for _, caller := range []*pod{plain, client} {
			expect(t, caller.get("http://web/"), answeredBy("web"), anonymous)
			expect(t, caller.greeting("web:9001"), answeredBy("web"))
		}
		expect(t, plain.tcp(web.Addr(testapp.UndeclaredTCPPort)), answeredBy("web"))
		expect(t, plain.grpc("web:7070"), refused)
		expect(t, client.grpc("web:7070"), calledBy(client))
	})
}

// proxyless is a pod of the template grpc-agent that runs tools/smoke.
func proxyless(name string, args ...string) podSpec {
	return podSpec{Name: name, Unmeshed: true, Annotations: map[string]string{"inject.istio.io/templates": "grpc-agent"}, Edit: func(p *corev1.Pod) {
		app := &p.Spec.Containers[0]
		app.Image, app.Args, app.ReadinessProbe = "smoke", args, nil
		if args[0] == "serve" {
			app.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(testapp.GRPCPort)}}}
		}
	}}
}

func TestSidecarsAndProxylessCallEachOther(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.peerAuthentication("STRICT")
	s.service("web")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: echo}, spec: {selector: {app: echo}, ports: [{name: grpc, port: 7070}]}}")
	// The caller ends once web has answered it over TLS.
	pods := s.start(podSpec{Name: "web"}, proxyless("echo", "serve", ":7070", "echo"), proxyless("caller", "call", "xds:///"+s.Host("web")+":7070", "web"))
	web, caller := pods[0], pods[2]

	expect(t, web.grpc("echo:7070"), answeredBy("echo"))
	expect(t, caller.grpc("echo:7070"), refused)
	caller.Wait("app")
	if err := calledBy(caller)([]outcome{{Reply: web.seen()[0]}}); err != nil {
		t.Error(err)
	}

	// PERMISSIVE means plaintext on a proxyless server.
	s.peerAuthentication("PERMISSIVE")
	expect(t, caller.grpc("echo:7070"), answeredBy("echo"))
	expect(t, web.grpc("echo:7070"), answeredBy("echo"))
}
