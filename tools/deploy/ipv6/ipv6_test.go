// Package ipv6 runs the two-cluster and VM samples where there is no IPv4.
package ipv6

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.MainIPv6Only(m) }

func pilotd(t *testing.T, args ...string) string {
	t.Helper()
	result := lab.RunPilotd(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("pilotd %q: %+v", args, result)
	}
	return result.Stdout
}

func TestTwoClustersAndAVM(t *testing.T) {
	if listener, err := net.Listen("tcp", "127.0.0.1:0"); err == nil {
		listener.Close()
		t.Fatal("the lab has IPv4")
	}
	east := lab.InstallChart(t, "--set=clusterID=east,etcd.bundled.enabled=true,ipFamilies={IPv6}")
	west := lab.InstallChart(t, "--set=clusterID=west")
	east.RunWorkload(east.System, "StatefulSet", "pilotd-etcd")
	pilot := east.RunPilotd().Pilot()

	// Mutual TLS between clusters needs one root.
	var root corev1.Secret
	east.System.Apply("{apiVersion: v1, kind: Secret, metadata: {name: istio-ca-secret}, type: istio.io/ca-root}")
	east.System.Get("Secret", "istio-ca-secret", &root)
	west.System.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: istio-ca-secret}, stringData: {ca-cert.pem: %q, ca-key.pem: %q}}",
		root.Data["ca-cert.pem"], root.Data["ca-key.pem"]))
	west.RunPilotd()
	east.System.Apply(pilotd(t, "remote-secret", "--kubeconfig", west.Kubeconfig(), "--name", "west", "--server", "https://"+west.APIAddr, "--duration", "720h"))

	west.RunWorkload(west.ApplySample("two-clusters/west.yaml"), "Deployment", "echo")
	shop := east.ApplySample("two-clusters/east.yaml", "vm/call.yaml")
	east.RunWorkload(shop, "Deployment", "echo")
	t.Log(east.RunWorkload(shop, "Job", "call-clusters").Wait("call"))

	startVM(t, east)
	t.Log(east.RunWorkload(shop, "Job", "call-vm").Wait("call"))
	if faults := pilot.Metric("pilotd_findings") + pilot.Metric("pilot_total_xds_rejects"); faults != 0 {
		t.Errorf("the samples have %v findings or rejections", faults)
	}
}

// startVM runs the command line of the sample's systemd unit, and an application beside it.
func startVM(t *testing.T, mesh *lab.Release) {
	settings := map[string]string{"STATE_DIRECTORY": t.TempDir(), "RUNTIME_DIRECTORY": t.TempDir()}
	filled := map[string]string{
		"PILOTD": mesh.System.ServiceAddr("pilotd", 15012), "ETCD": "http://" + mesh.System.ServiceAddr("pilotd-etcd", 2379),
		"CLUSTER": "east", "IP": lab.NewIP(lab.IPv6).String(),
	}
	for _, line := range sampleLines(t, "pilotd-agent.env", `(?m)^(\w+)=`) {
		settings[line[1]] = filled[line[1]]
	}
	pilotd(t, "issue-cert", "--kubeconfig", mesh.Kubeconfig(), "-n", "shop", "--serviceAccount", "echo", "-o", filepath.Join(settings["STATE_DIRECTORY"], "certs"))
	command := sampleLines(t, "pilotd-agent.service", `ExecStart=\S+ agent ((?:.*\\\n)*.*)`)[0][1]
	lab.StartAgent(t, strings.Fields(os.Expand(strings.ReplaceAll(command, "\\\n", " "), func(name string) string { return settings[name] }))...)
	lab.StartProgram(t, mesh.Images["smoke"], []string{"serve", net.JoinHostPort(settings["IP"], "7070"), "vm"},
		[]string{"GRPC_XDS_BOOTSTRAP=" + filepath.Join(settings["RUNTIME_DIRECTORY"], "bootstrap.json")}, "")
}

func sampleLines(t *testing.T, file, pattern string) [][]string {
	data, err := os.ReadFile(lab.InModule("manifests/samples/vm/" + file))
	lab.Must(t, err)
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(data), -1)
}
