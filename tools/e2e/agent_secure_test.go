package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// agentMesh is a STRICT namespace with a server behind the Service "echo".
type agentMesh struct {
	ns      *lab.Namespace
	pilot   *lab.Pilot
	server  *lab.Workload
	backend *lab.Backend
	target  string
}

func newAgentMesh(t *testing.T, ttl time.Duration, flags ...string) *agentMesh {
	t.Helper()
	ns := lab.NewNamespace(t)
	ns.Apply("{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: strict}, spec: {mtls: {mode: STRICT}}}")
	m := &agentMesh{ns: ns, pilot: ns.StartPilot(flags...), target: ns.Target("echo")}
	m.server = ns.StartWorkload(m.pilot, lab.WorkloadOptions{Name: "echo", ServiceAccount: "echo", TTL: ttl})
	m.backend = m.server.Serve(lab.Port)
	ns.Deploy("echo", m.backend)
	return m
}

func (m *agentMesh) expectCaller(t *testing.T, client *lab.Client, identity string) {
	t.Helper()
	client.Expect(m.backend)
	if got := m.backend.Caller(); got != identity {
		t.Errorf("the server saw %q, want %q", got, identity)
	}
}

// awaitAgentKeys calls meanwhile until the folder has held n more keys.
func awaitAgentKeys(t *testing.T, dir string, n int, meanwhile func()) {
	t.Helper()
	keys := map[string]bool{}
	lab.Eventually(t, func() error {
		meanwhile()
		key, err := os.ReadFile(filepath.Join(dir, "key.pem"))
		lab.Must(t, err)
		if keys[string(key)] = true; len(keys) <= n {
			return fmt.Errorf("%d renewals, want %d", len(keys)-1, n)
		}
		return nil
	})
}

func awaitAgentUnready(t *testing.T, agent *lab.Agent, cause string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if answer := fmt.Sprint(agent.Ready()); !strings.Contains(answer, "503") || !strings.Contains(answer, cause) {
			return fmt.Errorf("the probe said %s, want 503 and %q", answer, cause)
		}
		return nil
	})
}

func TestAgentRotationLosesNoCall(t *testing.T) {
	t.Parallel()
	const ttl = 8 * time.Second
	m := newAgentMesh(t, ttl)
	web := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "web", TTL: ttl})
	client := web.Dial(m.target)
	m.expectCaller(t, client, web.Identity)
	load, before, dials := client.StartLoad(), m.backend.Connections(), 0
	// By the third renewal the first certificates have expired.
	awaitAgentKeys(t, web.CertDir, 3, func() {
		fresh := web.Dial(m.target)
		defer fresh.Close()
		_, err := fresh.Call()
		lab.Must(t, err)
		dials++
	})
	load.ExpectNoFailures()
	if got := m.backend.Connections() - before; got < dials {
		t.Errorf("%d new clients made %d connections", dials, got)
	}
	if strings.Contains(web.Log(), "PRIVATE KEY") {
		t.Error("the agent logged a key")
	}
}

func TestAgentRecoversFromAnOutageLongerThanItsCertificate(t *testing.T) {
	t.Parallel()
	m := newAgentMesh(t, 0)
	link := lab.StartRelay(t, m.pilot.SecureAddr)
	web := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "web", TTL: 4 * time.Second, Server: link.Addr})
	client := web.Dial(m.target)
	m.expectCaller(t, client, web.Identity)
	load := client.StartLoad()

	link.Cut()
	awaitAgentUnready(t, web.Agent, "no valid certificate from "+link.Addr)
	lab.Must(t, os.WriteFile(web.TokenFile, []byte("stale"), 0o600))
	link.Restore()
	awaitAgentUnready(t, web.Agent, "Unauthenticated")
	lab.Must(t, os.WriteFile(web.TokenFile, []byte(m.ns.Token("web", "istio-ca")), 0o600))
	lab.Eventually(t, web.Ready)
	m.expectCaller(t, web.Dial(m.target), web.Identity)
	load.ExpectNoFailures()

	second := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "echo"}).Serve(lab.Port)
	m.ns.Deploy("echo", m.backend, second)
	client.Expect(m.backend, second)
}

func TestAgentRelaysLoadReports(t *testing.T) {
	t.Parallel()
	const calls = 20
	m := newAgentMesh(t, 0, "--loadReports", "--loadReportInterval=1s")
	client := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Labels: map[string]string{"app": "web"}}).Dial(m.target)
	lab.Eventually(t, func() error { _, err := client.Call(); return err })
	for range calls - 1 {
		_, err := client.Call()
		lab.Must(t, err)
	}
	labels := []string{"source_workload=web", "source_workload_namespace=" + m.ns.Name, "destination_service=" + m.ns.Host("echo"), "outcome=success"}
	lab.Eventually(t, func() error {
		if got := m.pilot.Metric("pilotd_grpc_requests_total", labels...); got != calls {
			return fmt.Errorf("%v calls are reported with %q, want %d", got, labels, calls)
		}
		return nil
	})
}

func TestAgentRelaysManyStreamsOverOneConnection(t *testing.T) {
	t.Parallel()
	m := newAgentMesh(t, 0)
	link := lab.StartRelay(t, m.pilot.SecureAddr)
	web := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "web", Server: link.Addr})
	clients := make([]*lab.Client, 30)
	for i := range clients {
		clients[i] = web.Dial(m.target)
		m.expectCaller(t, clients[i], web.Identity)
	}
	lab.Eventually(t, func() error {
		if n := link.Connections(); n != 1 {
			return fmt.Errorf("%d connections to pilotd, want 1", n)
		}
		return nil
	})

	// A killed agent leaves its socket behind. The next needs no CA to be ready.
	link.Cut()
	web.Kill()
	web.Start()
	link.Restore()
	second := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "echo"}).Serve(lab.Port)
	m.ns.Deploy("echo", m.backend, second)
	for _, client := range clients {
		client.Expect(m.backend, second)
	}
	web.Stop()
}

func TestAgentNeverFallsBackToPlaintext(t *testing.T) {
	t.Parallel()
	m := newAgentMesh(t, 0)
	agent := lab.NewAgent(t, "--server", m.pilot.GRPCAddr, "-n", m.ns.Name,
		"--certDir", t.TempDir(), "--tokenFile", m.server.TokenFile, "--rootCert", m.server.RootFile)
	agent.Launch()
	awaitAgentUnready(t, agent, "needs --plaintext")
}

func TestAgentOnAVMRenewsByItsCertificate(t *testing.T) {
	t.Parallel()
	m, dir := newAgentMesh(t, 0), t.TempDir()
	noToken := filepath.Join(t.TempDir(), "token")
	saveFile(t, noToken, "")
	vm := &lab.Workload{Agent: lab.NewAgent(t, "--server", m.pilot.SecureAddr, "--serverName", "localhost", "-n", m.ns.Name,
		"--certDir", dir, "--certTTL", "4s", "--tokenFile", noToken, "--rootCert", filepath.Join(dir, "root-cert.pem"))}
	vm.Launch()
	awaitAgentUnready(t, vm.Agent, "pilotd issue-cert")

	if result := lab.RunPilotd(t, "issue-cert", "--kubeconfig", m.ns.Cluster.Kubeconfig(t, lab.Access{}),
		"-n", m.ns.Name, "--serviceAccount", "vm", "--ttl", "10s", "-o", dir); result.ExitCode != 0 {
		t.Fatalf("issue-cert: %+v", result)
	}
	lab.Eventually(t, vm.Ready)
	awaitAgentKeys(t, dir, 2, func() {})
	m.expectCaller(t, vm.Dial(m.target), "spiffe://cluster.local/ns/"+m.ns.Name+"/sa/vm")
}
