package main

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func environment(bootstrap string) []string {
	return []string{"GRPC_XDS_BOOTSTRAP=" + bootstrap, "GRPC_EXPERIMENTAL_XDS_SNI=true", "GORACE=atexit_sleep_ms=0"}
}

func runSmoke(t *testing.T, program, bootstrap string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = environment(bootstrap)
	return cmd.CombinedOutput()
}

// manifest gives one of the kind script's manifests, as the cluster "west" gets it.
func manifest(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(lab.InModule("prow/config/smoke/" + name + ".yaml"))
	lab.Must(t, err)
	return strings.NewReplacer("@CLUSTER@", "west", "@NETWORK@", "west").Replace(string(data))
}

// startGateway runs the manifest's haproxy config, with an address in place of the Service's name.
func startGateway(t *testing.T, ns *lab.Namespace, backend netip.AddrPort) netip.AddrPort {
	t.Helper()
	gateway, ip := manifest(t, "gateway"), lab.NewIP(lab.IPv6)
	var configMap corev1.ConfigMap
	lab.Must(t, yaml.Unmarshal([]byte(gateway), &configMap))
	config := strings.Replace(configMap.Data["haproxy.cfg"], "echo.smoke.svc.cluster.local:7070", backend.String(), 1)
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	lab.Must(t, os.WriteFile(file, []byte(config), 0o600))
	lab.StartProgram(t, lab.FindTool(t, "haproxy"), []string{"-db", "-f", file}, nil, "")
	ns.Apply(strings.Replace(gateway, "port: 15443}]\n", fmt.Sprintf("port: 15443}]\nstatus: {loadBalancer: {ingress: [{ip: %q}]}}\n", ip), 1))
	return netip.AddrPortFrom(ip, 15443)
}

func TestSmokeCrossesNetworksOverIPv6(t *testing.T) {
	ns := lab.SharedCluster(t).Namespace(t, "smoke")
	ns.Apply(manifest(t, "echo"))
	pilot, smoke := ns.StartPilot(), lab.Build(t, "./tools/smoke")

	// The servers listen on every address, as in a pod, so here each needs a port of its own.
	pods := map[string]*lab.Workload{}
	for name, port := range map[string]int32{"west": 7070, "east": 7071} {
		w := ns.StartWorkload(pilot, lab.WorkloadOptions{
			Name: name, Families: []lab.Family{lab.IPv6}, Metadata: map[string]string{"XDS_SNI": "true"},
			Labels: map[string]string{"app": "echo", "topology.istio.io/network": name},
		})
		ns.Put(lab.EndpointSlice{Name: name, Service: "echo", Ports: lab.Ports{"grpc": port}, Endpoints: []lab.Endpoint{{IP: w.IPs[0], Pod: name}}})
		lab.StartProgram(t, smoke, []string{"serve", fmt.Sprint(":", port), name}, environment(w.Bootstrap), "")
		pods[name] = w
	}
	gateway := startGateway(t, ns, netip.AddrPortFrom(pods["west"].IPs[0], 7070))

	call := func(timeout time.Duration, wantOK bool, want string, names ...string) error {
		args := append([]string{"-timeout", timeout.String(), "call", "xds:///" + ns.Target("echo")}, names...)
		out, err := runSmoke(t, smoke, pods["east"].Bootstrap, args...)
		if (err == nil) != wantOK || !strings.Contains(string(out), want) {
			return fmt.Errorf("smoke %s gave %v, want %q in:\n%s", args, fmt.Sprint(err), want, out)
		}
		return nil
	}
	lab.Eventually(t, func() error {
		return call(20*time.Second, true, "west answered from "+gateway.String(), "east", "west")
	})
	lab.Eventually(t, func() error { return call(time.Second, false, `no answer from ["north"] in 1s`, "east", "north") })
	ns.Delete("PeerAuthentication", "default")
	lab.Eventually(t, func() error { return call(time.Second, false, "east answered in plaintext", "east") })
}

func TestBadCommandLines(t *testing.T) {
	smoke := lab.Build(t, "./tools/smoke")
	for line, want := range map[string]string{"call xds:///echo": "usage:", "serve :7070 a": "was the agent injected?"} {
		if out, err := runSmoke(t, smoke, "", strings.Fields(line)...); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("smoke %s gave %v and %s, want %s", line, err, out, want)
		}
	}
}
