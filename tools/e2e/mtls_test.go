package e2e

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/xds"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestClientsAndServersFollowPeerAuthentication(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	caller := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Families: []lab.Family{lab.IPv4, lab.IPv6}})
	v4, v6 := m.startEcho(lab.IPv4).Serve(lab.Port), m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{
		Labels: map[string]string{"app": "six"}, Families: []lab.Family{lab.IPv6},
	}).Serve(lab.Port)
	m.ns.Deploy("echo", v4)
	m.ns.Deploy("six", v6)
	servers, clients := []*lab.Backend{v4, v6}, []*lab.Client{caller.Dial(m.ns.Target("echo")), caller.Dial(m.ns.Target("six"))}

	// Each step changes the outcome, so none can pass on the rules before it.
	const ofEcho = "selector: {matchLabels: {app: echo}}, "
	for _, step := range []struct {
		in         *lab.Namespace
		name, spec string
		strict     [2]bool
	}{
		{m.root, "mesh", "", [2]bool{false, false}},
		{m.root, "mesh", "mtls: {mode: STRICT}", [2]bool{true, true}},
		{m.ns, "namespace", "mtls: {mode: PERMISSIVE}", [2]bool{false, false}},
		{m.ns, "workload", ofEcho + "mtls: {mode: STRICT}", [2]bool{true, false}},
		{m.ns, "workload", ofEcho + "mtls: {mode: STRICT}, portLevelMtls: {'7070': {mode: DISABLE}}", [2]bool{false, false}},
		{m.ns, "workload", ofEcho + "mtls: {mode: STRICT}, portLevelMtls: {'7071': {mode: DISABLE}}", [2]bool{true, false}},
	} {
		step.in.Apply(guardRule("PeerAuthentication", step.name, step.spec))
		for i, server := range servers {
			want := ""
			if step.strict[i] {
				want = caller.Identity
			}
			lab.Eventually(t, func() error {
				if _, err := clients[i].Call(); err != nil || server.Caller() != want {
					return fmt.Errorf("after %q, %s saw the caller %q, want %q: %s", step.spec, server.Addr(), server.Caller(), want, fmt.Sprint(err))
				}
				if err := callWithoutXDS(t, server.Addr(), insecure.NewCredentials()); (err != nil) != step.strict[i] {
					return fmt.Errorf("after %q, a plaintext call to %s gives: %s", step.spec, server.Addr(), fmt.Sprint(err))
				}
				return nil
			})
		}
	}
	m.pilot.ExpectBody("/debug/findings", "PERMISSIVE means plaintext")
	expectNoRejection(t, m.pilot)
}

func TestStrictServersAndTheirIdentities(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	m.ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	caller, workload := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{}), m.startEcho(lab.IPv4, lab.IPv6)
	server := workload.Serve(lab.Port)

	// No Service selects the server yet.
	for _, ip := range server.IPs {
		addr := netip.AddrPortFrom(ip, lab.Port).String()
		expectOutcome(t, func() error { return callWithoutXDS(t, addr, credentials.NewTLS(ownTLS(t, caller))) }, "")
		anonymous := ownTLS(t, caller)
		anonymous.Certificates = nil
		for _, creds := range []credentials.TransportCredentials{insecure.NewCredentials(), credentials.NewTLS(anonymous)} {
			if callWithoutXDS(t, addr, creds) == nil {
				t.Errorf("%s let in a caller without a certificate, over %s", addr, creds.Info().SecurityProtocol)
			}
		}
	}

	// The server answers at the address of a pod with another service account.
	m.ns.Put(lab.Pod{Name: "bank", IPs: server.IPs[:1], ServiceAccount: "bank"}, lab.Service{Name: "bank"},
		lab.EndpointSlice{Name: "bank", Service: "bank", Endpoints: []lab.Endpoint{{IP: server.IP(), Pod: "bank"}}})
	expectOutcome(t, callBy(caller.Dial(m.ns.Target("bank"))), "accepted SANs")

	// An application without xDS credentials ignores the TLS in its listener.
	bootstrap, err := os.ReadFile(workload.Bootstrap)
	lab.Must(t, err)
	careless, err := xds.NewGRPCServer(xds.BootstrapContentsForTesting(bootstrap))
	lab.Must(t, err)
	echo.Register(careless, "careless")
	addr := serveOnNewPort(t, workload, careless).String()
	expectOutcome(t, func() error { return callWithoutXDS(t, addr, insecure.NewCredentials()) }, "PermissionDenied")
	expectNoRejection(t, m.pilot)
}

func TestDestinationRuleTLSModes(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	m.ns.Apply(guardRule("PeerAuthentication", "echo", "selector: {matchLabels: {app: echo}}, portLevelMtls: {'7070': {mode: STRICT}}"))
	caller, workload := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{}), m.startEcho()
	ownServer := func(auth tls.ClientAuthType) int {
		config := ownTLS(t, workload)
		config.ClientAuth = auth
		return serveOnNewPort(t, workload, echo.NewServer("own", grpc.Creds(credentials.NewTLS(config)))).Port
	}
	strict, plain := int(workload.Serve(lab.Port).Port), int(workload.Serve(lab.Port+1).Port)
	oneWay, twoWay := ownServer(tls.NoClientCert), ownServer(tls.RequireAnyClientCert)
	right, wrong := ", subjectAltNames: ['"+workload.Identity+"']", ", subjectAltNames: ['"+caller.Identity+"']"
	const noConnection, wrongName = "connection error", "accepted SANs"
	rows := []struct {
		port         int
		tls, failure string
	}{
		{plain, "DISABLE", ""},
		{strict, "DISABLE", noConnection},
		{strict, "ISTIO_MUTUAL", ""},
		{strict, "ISTIO_MUTUAL" + right, ""},
		{strict, "ISTIO_MUTUAL" + wrong, wrongName},
		{plain, "ISTIO_MUTUAL", "handshake failed"},
		{oneWay, "SIMPLE" + right, ""},
		{oneWay, "SIMPLE" + wrong, wrongName},
		{twoWay, "SIMPLE" + right, "certificate required"},
		{plain, "SIMPLE" + right, "handshake failed"},
		{twoWay, "MUTUAL" + right, ""},
		{twoWay, "MUTUAL" + wrong, wrongName},
	}
	// Each row has a host of its own, and the last rule shows that all have arrived.
	for i, row := range rows {
		name := fmt.Sprint("row", i)
		m.ns.Put(lab.Service{Name: name}, lab.EndpointSlice{
			Name: name, Service: name, Ports: lab.Ports{"grpc": int32(row.port)}, Endpoints: []lab.Endpoint{{IP: workload.IPs[0], Pod: workload.Name}},
		})
		m.ns.Apply(meshObject("DestinationRule", m.ns.Name+"/"+name, "host: "+name+", trafficPolicy: {tls: {mode: "+row.tls+"}}"))
	}
	for i := len(rows) - 1; i >= 0; i-- {
		t.Log(rows[i])
		expectOutcome(t, callBy(caller.Dial(m.ns.Target(fmt.Sprint("row", i)))), rows[i].failure)
	}
	expectNoRejection(t, m.pilot)
}

// Such a client has to reject the cluster, and by itself would keep the plaintext one.
func TestAClientWithoutCertificatesStopsCallingWhenARuleAsksForTLS(t *testing.T) {
	t.Parallel()
	ns, local := lab.NewNamespace(t), netip.MustParseAddrPort(lab.NewAddr())
	byIP, byName := lab.StartBackend(t, "ip"), lab.StartBackendAt(t, "name", local.Port(), local.Addr())
	ns.Deploy("echo", byIP)
	outside := ns.Name + ".example.com"
	ns.Apply(meshObject("ServiceEntry", ns.Name+"/outside", fmt.Sprintf(
		"hosts: [%s], resolution: DNS, ports: [{name: grpc, number: 7070, targetPort: %d}], endpoints: [{address: localhost}]", outside, local.Port())))
	pilot := ns.StartPilot()
	for host, backend := range map[string]*lab.Backend{ns.Host("echo"): byIP, outside: byName} {
		client := pilot.Dial(t, host+":7070")
		client.Expect(backend)
		ns.Apply(meshObject("DestinationRule", ns.Name+"/tls", "host: "+host+", exportTo: ['*'], trafficPolicy: {tls: {mode: SIMPLE}}"))
		client.ExpectCode(codes.Unavailable)
		for range 10 {
			if _, err := client.Call(); err == nil {
				t.Fatalf("%s was called in plaintext again", host)
			}
		}
		ns.Delete("DestinationRule", "tls")
		client.Expect(backend)
	}
}
