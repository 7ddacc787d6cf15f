package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestIssueCertTakesTheMeshsTrustDomain(t *testing.T) {
	t.Parallel()
	ns, mesh := lab.NewNamespace(t), filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, mesh, "trustDomain: file.example")
	ns.StartPilot("-n", ns.Name, "--meshConfig", mesh)
	control := []string{"--kubeconfig", ns.Cluster.Kubeconfig(t, lab.Access{}), "--istioNamespace", ns.Name}
	expect := func(want string, flags ...string) {
		t.Helper()
		if cert, _ := issueFirstCert(t, slices.Concat(control, flags)...); cert.Leaf.URIs[0].Host != want {
			t.Fatalf("the certificate names %s, want the trust domain %s", cert.Leaf.URIs[0], want)
		}
	}
	putMesh := func(name, mesh string) {
		ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {mesh: %q}}", name, mesh))
	}
	expect("file.example")
	putMesh("istio", "{trustDomain: istiod.example, aFieldOfANewerIstio: true}")
	expect("istiod.example")
	putMesh("pilotd", "rootNamespace: other")
	expect("cluster.local")
	putMesh("pilotd", "trustDomain: chart.example")
	expect("chart.example")
	expect("file.example", "--meshConfig", mesh)
	expect("flag.example", "--trustDomain", "flag.example")

	putMesh("pilotd", "trustDomain: [")
	result := lab.RunPilotd(t, append([]string{"issue-cert", "-n", "shop", "--serviceAccount", "vm", "-o", t.TempDir()}, control...)...)
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, "--trustDomain") {
		t.Errorf("with a MeshConfig that cannot be read: %+v", result)
	}
}

func TestARefusedAgentIsNeitherReadyNorRegistered(t *testing.T) {
	t.Parallel()
	etcd, steady, backend := lab.StartEtcdCluster(t, lab.EtcdOptions{}), lab.StartBackend(t, "steady"), lab.StartBackend(t, "vm")
	config, caDir, certs, mesh := t.TempDir(), t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, filepath.Join(config, "echo.yaml"), staticEntry("echo", steady))
	saveFile(t, mesh, "trustDomain: mesh.example")
	pilot := lab.StartPilot(t, append(etcd.Flags(), "--configDir", config, "--caDir", caDir, "--meshConfig", mesh)...)
	client := pilot.Dial(t, fileTarget("echo"))
	issue := func(caDir, domain string) {
		t.Helper()
		if result := lab.RunPilotd(t, "issue-cert", "--caDir", caDir, "--trustDomain", domain, "-n", "shop", "--serviceAccount", "vm", "-o", certs); result.ExitCode != 0 {
			t.Fatal(result.Stderr)
		}
	}
	noToken := filepath.Join(t.TempDir(), "token")
	saveFile(t, noToken, "")
	vm := lab.NewAgent(t, append(etcd.Flags(), "--server", pilot.SecureAddr, "--serverName", "localhost", "-n", "shop", "--certDir", certs,
		"--tokenFile", noToken, "--rootCert", filepath.Join(certs, "root-cert.pem"), "--ip", backend.IP().String(),
		"--service", fmt.Sprintf("echo:%d=%d", lab.Port, backend.Port), "--probePeriod", "50ms")...)

	otherCA := t.TempDir()
	lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", otherCA).Stop()
	for _, wrong := range []struct{ caDir, domain, cause string }{
		{caDir, "cluster.local", "not the mesh's trust domain"},
		{otherCA, "mesh.example", "unknown authority"},
	} {
		vm.Kill()
		issue(wrong.caDir, wrong.domain)
		vm.Launch()
		awaitAgentUnready(t, vm, wrong.cause)
	}
	if strings.Contains(vm.Log(), "passes its probe") {
		t.Error("a refused agent registered its workload")
	}

	issue(caDir, "mesh.example")
	lab.Eventually(t, vm.Ready)
	client.Expect(steady, backend)

	// A refusal may also come later, to one of the workload's streams.
	vm.Dial(fileTarget("echo")).Expect(steady, backend)
	pilot.Kill()
	saveFile(t, mesh, "trustDomain: renamed.example")
	pilot.Start()
	awaitAgentUnready(t, vm, "not the mesh's trust domain")
	client.Expect(steady)
}
