package agent

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	securityapi "istio.io/api/security/v1alpha1"

	"github.com/pilotd/pilotd/bootstrap"
)

const webID = "/ns/shop/sa/web"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

// fakeCA gives answers that pilotd never would. It accepts the token "good", or any client certificate.
type fakeCA struct {
	securityapi.UnimplementedIstioCertificateServiceServer
	t      *testing.T
	key    ed25519.PrivateKey
	root   *x509.Certificate
	answer func(key crypto.PublicKey) []string
}

func newFakeCA(t *testing.T) *fakeCA {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	ca := &fakeCA{t: t, key: key, root: &x509.Certificate{NotAfter: time.Now().Add(48 * time.Hour), IsCA: true, BasicConstraintsValid: true}}
	ca.root, err = x509.ParseCertificate(ca.sign(ca.root, public))
	must(t, err)
	ca.answer = func(key crypto.PublicKey) []string { return []string{ca.leaf(key, webID, time.Hour), ca.rootPEM()} }
	return ca
}

func (ca *fakeCA) sign(template *x509.Certificate, key crypto.PublicKey) []byte {
	der, err := x509.CreateCertificate(rand.Reader, template, ca.root, key, ca.key)
	if err != nil {
		ca.t.Error(err)
	}
	return der
}

func certificatePEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (ca *fakeCA) rootPEM() string { return certificatePEM(ca.root.Raw) }

func (ca *fakeCA) leaf(key crypto.PublicKey, path string, life time.Duration) string {
	return certificatePEM(ca.sign(&x509.Certificate{
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(life),
		URIs: []*url.URL{{Scheme: "spiffe", Host: "cluster.local", Path: path}},
	}, key))
}

func (ca *fakeCA) CreateCertificate(ctx context.Context, request *securityapi.IstioCertificateRequest) (*securityapi.IstioCertificateResponse, error) {
	caller, _ := peer.FromContext(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	byToken := strings.Join(append(headers["authorization"], headers["clusterid"]...), " in ") == "Bearer good in east"
	if !byToken && len(caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates) == 0 {
		return nil, status.Error(codes.Unauthenticated, "a stranger")
	}
	block, _ := pem.Decode([]byte(request.GetCsr()))
	csr, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	return &securityapi.IstioCertificateResponse{CertChain: ca.answer(csr.PublicKey)}, nil
}

// start serves the CA, and returns a rotator that is set up to use it.
func (ca *fakeCA) start(options ...grpc.ServerOption) *certRotator {
	t, dir := ca.t, ca.t.TempDir()
	public, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	serving := ca.sign(&x509.Certificate{NotAfter: ca.root.NotAfter, DNSNames: []string{"pilotd"}}, public)
	server := grpc.NewServer(append(options, grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{serving}, PrivateKey: key}}, ClientAuth: tls.RequestClientCert,
	})))...)
	securityapi.RegisterIstioCertificateServiceServer(server, ca)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)

	security := Security{
		CAAddr: socket.Addr().String(), ServerName: "pilotd", TTL: time.Hour,
		CertDir: t.TempDir(), TokenFile: filepath.Join(dir, "token"), RootFile: filepath.Join(dir, "root"),
	}
	must(t, os.WriteFile(security.TokenFile, []byte("good\n"), 0o600))
	must(t, os.WriteFile(security.RootFile, []byte(ca.rootPEM()), 0o600))
	return rotatorFor(security)
}

func rotatorFor(security Security) *certRotator {
	return &certRotator{
		security: security, workload: Workload{Options: bootstrap.Options{Namespace: "shop", ClusterID: "east"}, ServiceAccount: "web"},
		log: slog.New(slog.DiscardHandler), announce: func(time.Duration) error { return nil },
	}
}
