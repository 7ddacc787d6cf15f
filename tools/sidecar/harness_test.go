//go:build interop

package sidecar

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// protocols returns a call in each protocol to a host that has servicePorts.
func (p *pod) protocols(host string) map[string]call {
	return map[string]call{
		"HTTP/1.1":     p.get("http://" + host + "/"),
		"HTTP/2":       p.getH2C("http://" + host + ":8081/"),
		"gRPC":         p.grpc(host + ":7070"),
		"WebSocket":    p.webSocket("ws://" + host + "/"),
		"TLS":          p.get("https://" + host + ":8443/"),
		"TCP":          p.tcp(host + ":9000"),
		"server first": p.greeting(host + ":9001"),
		"sniffed HTTP": p.get("http://" + host + ":8082/"),
		"sniffed h2c":  p.getH2C("http://" + host + ":8082/"),
		"sniffed TCP":  p.tcp(host + ":9002"),
	}
}

// The other tests mean something only if the stand-ins for Kubernetes work without a mesh.
func TestClusterWithoutSidecars(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: set}, spec: {clusterIP: None, selector: {app: web}}}")
	pods := s.start(podSpec{Name: "a", App: "web", Unmeshed: true}, podSpec{Name: "b", App: "web", Unmeshed: true, Edit: memberOf("set")})
	a, b := pods[0], pods[1]
	for name, c := range a.protocols("web") {
		t.Run(name, func(t *testing.T) { expect(t, c, answeredBy("a", "b")) })
	}
	expect(t, a.tcp("b.set:9000"), answeredBy("b"))

	status, err := a.Exec("app", "/usr/bin/env", "grep", "-E", "^(Uid|CapEff)", "/proc/self/status")
	lab.Must(t, err)
	if got, want := strings.Join(strings.Fields(status), " "), "Uid: 1000 1000 1000 1000 CapEff: 0000000000000000"; got != want {
		t.Errorf("the container has %q, want %q", got, want)
	}

	lab.Must(t, b.Delete())
	expect(t, a.get("http://web/"), answeredBy("a"))
}

// memberOf gives a pod its own name under a headless Service, as a StatefulSet does.
func memberOf(service string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Hostname, p.Spec.Subdomain = p.Name, service }
}
