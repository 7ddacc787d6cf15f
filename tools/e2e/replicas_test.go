package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestStatusCoversAllReplicas(t *testing.T) {
	t.Parallel()
	dir, caDir := t.TempDir(), t.TempDir()
	backend := lab.StartBackend(t, "a")
	saveFile(t, filepath.Join(dir, "mesh.yaml"), staticEntry("echo", backend))
	flags := []string{"--configDir", dir, "--caDir", caDir, "--loadReports", "--loadReportInterval=1s"}
	second, stranger := lab.StartPilot(t, flags...), lab.StartPilot(t, "--configDir", dir)
	own := lab.NewAddr()
	first := lab.StartPilot(t, append(flags, "--secureGRPCAddr", own, "--peers", own+","+second.SecureAddr+","+second.SecureAddr+","+stranger.SecureAddr)...)

	first.Dial(t, fileTarget("echo")).Expect(backend)
	second.DialAs(t, fileTarget("echo"), bootstrap.Options{Name: "vm-1", Namespace: "billing", Labels: map[string]string{"app": "ledger"}}).Expect(backend)
	picky := second.XDS(t, lab.XDSOptions{})
	picky.Reject(lab.EDS, "not this one")
	picky.Subscribe(lab.EDS, fileCluster("echo"))

	// A replica is listed once, however many addresses lead to it. One on another root cannot be asked.
	expectLines(t, func() lab.Result { return askServer(t, first, "status") },
		"3 replicas", second.SecureAddr+"…ready, 2 streams", stranger.SecureAddr+"…unknown…certificate", "3 streams, with 1 problem", "rejected eds: not this one")
	expectLines(t, func() lab.Result { return askServer(t, first, "explain", fileTarget("echo"), "--as", "billing/vm-1") }, "labels app=ledger", "Verdict…works")
	first.ExpectBody("/debug/clients", "vm-1.billing")
	first.ExpectBody("/debug/traffic", `"workload": "ledger"`, `"namespace": "default"`)
	expectLines(t, func() lab.Result {
		return askServer(t, first, "status", "--server", second.MonitoringAddr+","+stranger.MonitoringAddr)
	}, "4 replicas", "3 streams, with 1 problem")
}

func TestExplainAsksTheReplicaThatHasTheClient(t *testing.T) {
	t.Parallel()
	m, silent := newAgentMesh(t, 0), lab.NewAddr()
	asked := m.ns.StartPilot("--peers", m.pilot.SecureAddr+","+silent)
	web := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Name: "web"})
	explain := func(flags ...string) func() lab.Result {
		return func() lab.Result {
			return askServer(t, asked, append([]string{"explain", m.target, "--as", m.ns.Name + "/web"}, flags...)...)
		}
	}
	expectLines(t, explain(), "Assuming…the client is not connected to a replica that does not answer: "+silent)
	web.Dial(m.target).Expect(m.backend)
	expectLines(t, explain("-o", "json"), `"connected": true`, `"outcome": "works"`)
}

func TestExplainOwnsUpToASourceThatIsDown(t *testing.T) {
	t.Parallel()
	pilot, file := pilotOnFiles(t, staticEntry("echo", lab.StartBackend(t, "a")))
	lab.Must(t, os.RemoveAll(filepath.Dir(file)))
	expectLines(t, func() lab.Result { return askServer(t, pilot, "explain", fileTarget("echo")) }, "Verdict…works", "Assuming…folder…cannot read now")
}

func TestStatusFromAfarNeedsAToken(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	addr := lab.NewIP(lab.IPv4).String() + ":15014"
	ns.StartPilot("--namespace", ns.Name, "--monitoringAddr", addr)
	withToken := func(token string) func() lab.Result {
		file := filepath.Join(t.TempDir(), "token")
		lab.Must(t, os.WriteFile(file, []byte(token+"\r\n"), 0o600))
		return func() lab.Result { return lab.RunPilotd(t, "status", "--server", addr, "--tokenFile", file) }
	}
	expectLines(t, withToken(""), "answered 403")
	expectLines(t, withToken(lab.NewNamespace(t).Token("other", "istio-ca")), "answered 403")
	expectLines(t, withToken(ns.Token("operator", "istio-ca")), "is ready")
}
