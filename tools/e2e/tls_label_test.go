package e2e

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const tlsModeLabel = "security.istio.io/tlsMode"

func TestAServerLabelledForTLSUsesItWithoutAPeerAuthentication(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	caller := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{})
	server := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Labels: map[string]string{tlsModeLabel: "istio"}}).Serve(lab.Port)
	m.ns.Deploy("ruled", server)
	m.ns.Deploy("automatic", server)
	m.ns.Apply(meshObject("DestinationRule", m.ns.Name+"/ruled", "host: ruled, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}"))
	for _, service := range []string{"ruled", "automatic"} {
		if caller.Dial(m.ns.Target(service)).Expect(server); server.Caller() != caller.Identity {
			t.Errorf("through %s, the server saw the caller %q", service, server.Caller())
		}
	}
	inPlaintext := func() error { return callWithoutXDS(t, server.Addr(), insecure.NewCredentials()) }
	if inPlaintext() == nil {
		t.Error("the server takes plaintext")
	}
	expectNoFinding(t, m.pilot, "leaves servers in plaintext: "+m.ns.Host("ruled"))

	m.ns.Apply(guardRule("PeerAuthentication", "disable", "mtls: {mode: DISABLE}"))
	expectOutcome(t, inPlaintext, "")
	caller.Dial(m.ns.Target("automatic")).Expect(server)
	m.pilot.ExpectBody("/debug/findings", "leaves servers in plaintext: "+m.ns.Host("ruled"))
}

// Istio gives the label to each pod with a sidecar, which takes plaintext too and not gRPC's TLS.
func TestAnIstioSidecarIsStillCalledInPlaintext(t *testing.T) {
	t.Parallel()
	ns, backend := lab.NewNamespace(t), lab.StartBackend(t, "meshed")
	ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: meshed, labels: {%s: istio}},
		spec: {containers: [{name: app, image: app}, {name: istio-proxy, image: proxy}]}, status: {podIP: %q}}`, tlsModeLabel, backend.IP()))
	ns.Put(lab.Service{Name: "echo"}, lab.EndpointSlice{Name: "echo", Service: "echo", Endpoints: []lab.Endpoint{backend.Endpoint()}})
	pilot := ns.StartPilot()
	pilot.Dial(t, ns.Target("echo")).Expect(backend)
	expectNoRejection(t, pilot)
}

func TestUnderStrictAPodMaySayThatItTakesPlaintext(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	m.ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	caller, meshed := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{}), m.startEcho().Serve(lab.Port)
	legacy, bare := lab.StartBackend(t, "legacy"), lab.StartBackend(t, "bare")
	m.ns.Put(lab.Pod{Name: legacy.Name, IPs: legacy.IPs, Labels: map[string]string{tlsModeLabel: "disabled"}}, lab.Pod{Name: bare.Name, IPs: bare.IPs})
	serve := func(service string, backends ...*lab.Backend) *lab.Client {
		slice := lab.EndpointSlice{Name: service, Service: service}
		for _, backend := range backends {
			slice.Endpoints = append(slice.Endpoints, backend.Endpoint())
		}
		m.ns.Put(lab.Service{Name: service}, slice)
		return caller.Dial(m.ns.Target(service))
	}
	serve("meshed", meshed).Expect(meshed)
	serve("legacy", legacy).Expect(legacy)
	serve("mixed", legacy, meshed).Expect(meshed)
	expectOutcome(t, callBy(serve("bare", bare)), "handshake failed")

	m.pilot.ExpectBody("/debug/findings", "some workloads of "+m.ns.Host("mixed")+" take mutual TLS and others plaintext",
		m.ns.Host("bare")+" STRICT, but some of its pods have no agent")
	expectNoFinding(t, m.pilot, m.ns.Host("meshed"))
	expectNoFinding(t, m.pilot, m.ns.Host("legacy"))
}
