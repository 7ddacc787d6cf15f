//go:build interop

package interop

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// TestTurningOnMutualTLSLosesNoCall takes the steps of docs/grpc.md, while a client in each language calls.
func TestTurningOnMutualTLSLosesNoCall(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	m := &strictMesh{t, ns, ns.StartPilot()}
	serve := func(name, mode string) *lab.Backend {
		return ns.StartWorkload(m.pilot, lab.WorkloadOptions{
			Name: name, ServiceAccount: "echo", Labels: map[string]string{"security.istio.io/tlsMode": mode},
		}).Serve(lab.Port)
	}
	apply := func(kind, spec string) {
		ns.Apply(fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: %s, metadata: {name: echo}, spec: {%s}}", kind, spec))
	}
	old, caller := serve("old", "disabled"), m.workload("caller")
	ns.Deploy("echo", old)

	var clients []channel
	for _, l := range []language{grpcGo, cCore, node, java} {
		s := &scene{T: t, pilot: m.pilot, peer: labPeer{caller.Dial(ns.Target("echo"))}}
		if l != grpcGo {
			s.peer = l.run(t, "GRPC_XDS_BOOTSTRAP="+caller.Bootstrap)
		}
		clients = append(clients, s.dialTarget(ns.Target("echo")))
	}
	expect := func(backends ...string) {
		t.Helper()
		for _, c := range clients {
			c.expect(backends...)
		}
	}
	// route waits until every client has the route, which a rule for marked calls shows. With retries, a lost call would not show.
	step := 0
	route := func(destinations string) {
		t.Helper()
		step++
		apply("VirtualService", fmt.Sprintf(`hosts: [echo], http: [
  {%sfault: {abort: {grpcStatus: ABORTED, percentage: {value: 100}}}, route: [%s]},
  {retries: {attempts: 0}, route: [%[2]s]}]`, when(fmt.Sprint("step-", step)), destinations))
		for _, c := range clients {
			c.in(fmt.Sprint("step-", step)).expect(codes.Aborted.String())
		}
	}
	const whole, plaintext, mutual = "destination: {host: echo}", "destination: {host: echo, subset: plaintext}", "destination: {host: echo, subset: mutual}"
	route("{" + whole + "}")
	expect("old")
	for _, c := range clients {
		defer c.keepCalling()()
	}

	apply("DestinationRule", `host: echo, subsets: [
  {name: plaintext, labels: {security.istio.io/tlsMode: disabled}},
  {name: mutual, labels: {security.istio.io/tlsMode: istio}}]`)
	route("{" + plaintext + "}")

	next := serve("new", "istio")
	ns.Deploy("echo", old, next)
	m.pilot.ExpectBody("/debug/findings", "some workloads of "+ns.Host("echo")+" take mutual TLS and others plaintext")
	expect("old")

	route("{weight: 50, " + plaintext + "}, {weight: 50, " + mutual + "}")
	expect("new", "old")
	route("{" + mutual + "}")
	expect("new")

	// C-core takes up the whole service where it left it, so the old server must still answer.
	route("{" + whole + "}")
	ns.Delete("VirtualService", "echo")
	for _, c := range clients {
		c.in(fmt.Sprint("step-", step)).expect("new")
	}
	ns.Delete("DestinationRule", "echo")

	ns.Deploy("echo", next)
	old.Stop()
	m.setMode("STRICT")
	m.pilot.ExpectBody("/debug/configz", "STRICT")
	expect("new")
	if got := next.Caller(); got != caller.Identity {
		t.Errorf("the server saw %q, want %q", got, caller.Identity)
	}
	m.expectNoRejections()
}

// labPeer is one channel of grpc-go, with xDS credentials.
type labPeer struct{ *lab.Client }

func (p labPeer) call(c call) result {
	client := p.Client
	for name, value := range c.Headers {
		client = client.WithHeaders(name, value)
	}
	backend, err := client.Call()
	return result{backend: backend, code: status.Code(err), message: status.Convert(err).Message()}
}
