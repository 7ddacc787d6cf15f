package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	xdscreds "google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/xds"

	"github.com/pilotd/pilotd/tools/internal/echo"
)

// WorkloadOptions describe a pod and its agent. Every field is optional.
type WorkloadOptions struct {
	// Name is the pod's name, and what its servers answer with.
	Name string
	// ServiceAccount is "default" if empty.
	ServiceAccount string
	Labels         map[string]string
	// Metadata is added to the node's, as ISTIO_META_KEY does.
	Metadata           map[string]string
	Network, ClusterID string
	// Families is IPv4 if empty.
	Families []Family
	// TTL is how long its certificates live.
	TTL time.Duration
	// Server stands in for pilotd's secure address; give a [Relay]'s.
	Server string
	// Flags are added to the agent's, and Env, as NAME=VALUE, to its environment.
	Flags, Env []string
}

// Workload is a Pod with a real agent, which holds a certificate and relays xDS to the secure port.
type Workload struct {
	*Agent
	Name string
	IPs  []netip.Addr
	// Identity is its SPIFFE id in the trust domain cluster.local.
	Identity string
	// Bootstrap is the path of its bootstrap file, and CertDir the folder of its certificates.
	Bootstrap, CertDir string
	// TokenFile and RootFile are what the kubelet would mount for the agent.
	TokenFile, RootFile string

	pod Pod
}

// StartWorkload makes a Pod, starts its agent with a real token, and waits until that is ready.
func (n *Namespace) StartWorkload(pilot *Pilot, o WorkloadOptions) *Workload {
	n.t.Helper()
	dir, account := n.t.TempDir(), cmp.Or(o.ServiceAccount, "default")
	w := &Workload{
		Name: cmp.Or(o.Name, newClientName()), IPs: newIPs(o.Families),
		Identity: "spiffe://cluster.local/ns/" + n.Name + "/sa/" + account,
		CertDir:  filepath.Join(dir, "certs"), TokenFile: filepath.Join(dir, "istio-token"), RootFile: filepath.Join(dir, "root-cert.pem"),
	}
	Must(n.t, os.WriteFile(w.TokenFile, []byte(n.Token(account, "istio-ca")), 0o600))
	Must(n.t, os.WriteFile(w.RootFile, n.MeshRoot(), 0o600))
	w.pod = Pod{Name: w.Name, IPs: w.IPs, Labels: o.Labels, ServiceAccount: account}
	n.Put(w.pod)

	labels, err := json.Marshal(o.Labels)
	Must(n.t, err)
	args := []string{"POD_NAME=" + w.Name, "POD_NAMESPACE=" + n.Name, "SERVICE_ACCOUNT=" + account, "OUTPUT_CERTS=" + w.CertDir}
	args = append(args, o.Env...)
	if len(o.Labels) > 0 {
		args = append(args, "ISTIO_METAJSON_LABELS="+string(labels))
	}
	for key, value := range o.Metadata {
		args = append(args, "ISTIO_META_"+key+"="+value)
	}
	ips := w.IPs[0].String()
	for _, ip := range w.IPs[1:] {
		ips += "," + ip.String()
	}
	args = append(args, "--ip", ips, "--network", o.Network, "--clusterID", o.ClusterID, "--certTTL", o.TTL.String(),
		"--server", cmp.Or(o.Server, pilot.SecureAddr), "--serverName", "localhost", "--tokenFile", w.TokenFile, "--rootCert", w.RootFile)
	w.Agent = StartAgent(n.t, append(args, o.Flags...)...)
	w.Bootstrap = w.BootstrapFile
	return w
}

// Dial returns a stock client of xds:///target that calls from the workload's address. It
// has xDS credentials, so it uses TLS when pilotd says so, and otherwise plaintext.
func (w *Workload) Dial(target string) *Client {
	w.t.Helper()
	creds, err := xdscreds.NewClientCredentials(xdscreds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	Must(w.t, err)
	return Dial(w.t, target, w.config(), grpc.WithTransportCredentials(creds), grpc.WithContextDialer(w.connect))
}

func (w *Workload) connect(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	if to, err := netip.ParseAddrPort(addr); err == nil {
		for _, ip := range w.IPs {
			if familyOf(ip) == familyOf(to.Addr()) {
				dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))
			}
		}
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

// Serve starts an xDS-enabled server with xDS credentials on each of the workload's
// addresses, and waits until pilotd has sent their listeners. [Namespace.Deploy] keeps
// the Pod's labels and service account.
func (w *Workload) Serve(port uint16) *Backend {
	w.t.Helper()
	config, err := os.ReadFile(w.Bootstrap)
	Must(w.t, err)
	creds, err := xdscreds.NewServerCredentials(xdscreds.ServerOptions{FallbackCreds: insecure.NewCredentials()})
	Must(w.t, err)
	b := &Backend{Name: w.Name, IPs: w.IPs, Port: port, pod: w.pod}
	var modes sync.Map // address to xds.ServingModeChangeArgs
	server, err := xds.NewGRPCServer(grpc.Creds(creds), grpc.ChainUnaryInterceptor(b.noteCaller, b.intercept),
		xds.BootstrapContentsForTesting(config),
		xds.ServingModeCallback(func(addr net.Addr, mode xds.ServingModeChangeArgs) { modes.Store(addr.String(), mode) }))
	Must(w.t, err)
	echo.Register(server, w.Name)
	b.serve(w.t, server)
	for _, ip := range w.IPs {
		addr := netip.AddrPortFrom(ip, port).String()
		Eventually(w.t, func() error {
			stored, _ := modes.Load(addr)
			if mode, _ := stored.(xds.ServingModeChangeArgs); mode.Mode != connectivity.ServingModeServing {
				return fmt.Errorf("%s is not serving on %s: %+v", w.Name, addr, mode)
			}
			return nil
		})
	}
	return b
}

// visitors is what a backend knows of its clients.
type visitors struct {
	connections atomic.Int64
	caller      atomic.Value // string
}

// Connections returns how many connections the backend has accepted.
func (v *visitors) Connections() int { return int(v.connections.Load()) }

// Caller returns the SPIFFE id behind the latest call that was let in, or "" if it had none.
func (v *visitors) Caller() string {
	id, _ := v.caller.Load().(string)
	return id
}

func (v *visitors) noteCaller(ctx context.Context, request any, _ *grpc.UnaryServerInfo, answer grpc.UnaryHandler) (any, error) {
	id := ""
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && info.SPIFFEID != nil {
			id = info.SPIFFEID.String()
		}
	}
	v.caller.Store(id)
	return answer(ctx, request)
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

// VM returns a workload with no Pod, whose agent has not started. Its first certificate comes from issue-cert with the given flags.
func VM(t T, pilot *Pilot, namespace, account string, issuerFlags []string, agentFlags ...string) *Workload {
	t.Helper()
	w := &Workload{Name: newClientName(), IPs: newIPs(nil), Identity: "spiffe://cluster.local/ns/" + namespace + "/sa/" + account, CertDir: t.TempDir()}
	if result := RunPilotd(t, append([]string{"issue-cert", "-n", namespace, "--serviceAccount", account, "-o", w.CertDir}, issuerFlags...)...); result.ExitCode != 0 {
		t.Fatalf("issue-cert: %s", result.Stderr)
	}
	w.Agent = NewAgent(t, append([]string{
		"--server", pilot.SecureAddr, "--serverName", "localhost", "-n", namespace, "--name", w.Name, "--serviceAccount", account, "--ip", w.IPs[0].String(), "--certDir", w.CertDir,
	}, agentFlags...)...)
	w.Bootstrap = w.BootstrapFile
	return w
}
