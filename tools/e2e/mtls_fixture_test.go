package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// guardedMesh has a root namespace of its own, so that its mesh-wide rules reach no other test.
type guardedMesh struct {
	root, ns *lab.Namespace
	pilot    *lab.Pilot
}

func newGuardedMesh(t *testing.T) *guardedMesh {
	t.Helper()
	m := &guardedMesh{root: lab.NewNamespace(t), ns: lab.NewNamespace(t)}
	path := filepath.Join(t.TempDir(), "mesh.yaml")
	lab.Must(t, os.WriteFile(path, fmt.Appendf(nil, `{rootNamespace: %s, trustDomainAliases: [old.example],
		extensionProviders: [{name: guard, envoyExtAuthzGrpc: {service: %s, port: 1}}]}`, m.root.Name, m.ns.Host("guard")), 0o600))
	m.pilot = m.ns.StartPilot("--meshConfig", path)
	return m
}

func (m *guardedMesh) startEcho(families ...lab.Family) *lab.Workload {
	return m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{
		ServiceAccount: "echo", Labels: map[string]string{"app": "echo"}, Families: families,
	})
}

func guardRule(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

// ownTLS holds a workload's certificate, for a peer that sets up TLS without xDS.
func ownTLS(t *testing.T, w *lab.Workload) *tls.Config {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(filepath.Join(w.CertDir, "cert-chain.pem"), filepath.Join(w.CertDir, "key.pem"))
	lab.Must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true} //nolint:gosec // The other side is what is tested.
}

// callWithoutXDS makes one call on a new connection.
func callWithoutXDS(t *testing.T, addr string, creds credentials.TransportCredentials) error {
	t.Helper()
	conn, err := grpc.NewClient(addr, grpc.WithNoProxy(), grpc.WithTransportCredentials(creds))
	lab.Must(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err = echo.Call(ctx, conn)
	return err
}

// serveOnNewPort runs a server that the lab did not set up, and returns its address.
func serveOnNewPort(t *testing.T, w *lab.Workload, server interface {
	Serve(net.Listener) error
	Stop()
},
) *net.TCPAddr {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: w.IPs[0].AsSlice()})
	lab.Must(t, err)
	t.Cleanup(server.Stop)
	go func() { _ = server.Serve(listener) }() // It ends only when stopped.
	return listener.Addr().(*net.TCPAddr)
}

// expectOutcome waits for a call whose error holds the text or, if that is empty, for one that succeeds.
func expectOutcome(t *testing.T, call func() error, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if err := call(); (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
			return fmt.Errorf("got the error %q, want %q", fmt.Sprint(err), text)
		}
		return nil
	})
}

func callBy(client *lab.Client) func() error {
	return func() error {
		_, err := client.Call()
		return err
	}
}
