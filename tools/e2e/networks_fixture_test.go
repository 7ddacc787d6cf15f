package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	xdscreds "google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

const sniClientEnv = "PILOTD_SNI_CLIENT_TARGET"

// grpc-go reads its SNI flag as the process starts, so a client that sends SNI
// is a copy of this program. It makes a call for each line of input, and prints the outcome.
func init() {
	target := os.Getenv(sniClientEnv)
	if target == "" {
		return
	}
	creds, err := xdscreds.NewClientCredentials(xdscreds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		panic(err)
	}
	conn, err := grpc.NewClient("xds:///"+target, grpc.WithTransportCredentials(creds))
	if err != nil {
		panic(err)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		name, err := echo.Call(ctx, conn)
		cancel()
		if err != nil {
			name = fmt.Sprintf("%v: %q", status.Code(err), err)
		}
		fmt.Println(name)
	}
	os.Exit(0)
}

// runUntilTestEnds starts a command, and shows its errors if the test fails.
func runUntilTestEnds(t *testing.T, cmd *exec.Cmd) (stop func()) {
	t.Helper()
	var log strings.Builder
	cmd.Stderr = &log
	lab.Must(t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill() // fails only once the process is gone
		_ = cmd.Wait()
	}
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("%s printed:\n%.4000s", cmd.Path, &log)
		}
	})
	return stop
}

// startSNIClient returns a function that waits until a call's outcome starts with want.
func startSNIClient(t *testing.T, w *lab.Workload, target string) (expect func(want string)) {
	t.Helper()
	self, err := os.Executable()
	lab.Must(t, err)
	cmd := exec.Command(self)
	cmd.Env = []string{sniClientEnv + "=" + target, "GRPC_XDS_BOOTSTRAP=" + w.Bootstrap, "GRPC_EXPERIMENTAL_XDS_SNI=true"}
	input, err := cmd.StdinPipe()
	lab.Must(t, err)
	output, err := cmd.StdoutPipe()
	lab.Must(t, err)
	runUntilTestEnds(t, cmd)
	outcomes := bufio.NewReader(output)
	return func(want string) {
		t.Helper()
		lab.Eventually(t, func() error {
			_, err := fmt.Fprintln(input)
			lab.Must(t, err)
			got, err := outcomes.ReadString('\n')
			if lab.Must(t, err); !strings.HasPrefix(got, want) {
				return fmt.Errorf("the call gave %s, want %s", got, want)
			}
			return nil
		})
	}
}

// startHAProxy runs the config in docs/multicluster.md on a new address, with one backend for host.
func startHAProxy(t *testing.T, host string, backend *lab.Backend) (address netip.AddrPort, stop func()) {
	t.Helper()
	page, err := os.ReadFile("../../docs/multicluster.md")
	lab.Must(t, err)
	_, config, _ := strings.Cut(string(page), "```haproxy\n")
	config, _, _ = strings.Cut(config, "```")
	address = netip.AddrPortFrom(lab.NewIP(lab.IPv4), 15443)
	const example = "echo.shop.svc.cluster.local"
	config = strings.NewReplacer(":15443", address.String(), example+":7070", backend.Addr(), example, host).Replace(config)
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	lab.Must(t, os.WriteFile(file, []byte(config), 0o600))

	program := lab.FindTool(t, "haproxy")
	stop = runUntilTestEnds(t, exec.Command(program, "-db", "-f", file))
	lab.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address, stop
}

// networkPair is a clusterPair whose clusters are on networks of their own, and whose namespace requires mutual TLS.
type networkPair struct {
	*clusterPair
	// Every pilotd sees every test's gateways, so the names are the test's own.
	home, away string
}

func newNetworkPair(t *testing.T) *networkPair {
	t.Helper()
	p := &networkPair{clusterPair: newClusterPair(t)}
	p.home, p.away = p.local.Name+"-home", p.local.Name+"-away"
	for ns, network := range map[*lab.Namespace]string{p.local: p.home, p.remote: p.away} {
		ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {topology.istio.io/network: %s}}}`, ns.Name, network))
	}
	p.setMode("STRICT")
	p.putWest("")
	return p
}

func (p *networkPair) setMode(mode string) {
	p.local.Apply(fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default}, spec: {mtls: {mode: %s}}}`, mode))
}

// putGateway gives the remote cluster a gateway with these load-balancer entries.
func (p *networkPair) putGateway(ingress string) {
	p.remote.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: eastwest, labels: {topology.istio.io/network: %s}},
 spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{name: tls, port: 15443}]}, status: {loadBalancer: {ingress: [%s]}}}`, p.away, ingress))
}

func (p *networkPair) putGatewayAt(address netip.AddrPort) {
	p.putGateway(fmt.Sprintf("{ip: %q}", address.Addr()))
}

// shareRoot gives the remote namespace the mesh's root, as that cluster's own control plane would.
func (p *networkPair) shareRoot() {
	p.remote.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {root-cert.pem: %q},
 metadata: {name: istio-ca-root-cert, annotations: {pilotd.io/control-plane: istio-system}}}`, p.local.MeshRoot()))
}
