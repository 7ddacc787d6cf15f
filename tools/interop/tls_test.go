//go:build interop

package interop

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// inEachForeign runs a scenario that needs xDS credentials, which the end-to-end tests give grpc-go.
func inEachForeign(t *testing.T, scenario func(*scene)) {
	t.Parallel()
	for _, l := range foreign {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			scenario(newScene(t, l))
		})
	}
}

// outsideCA signs for servers that are not in the mesh.
type outsideCA struct {
	s    *scene
	root tls.Certificate
}

// trustOutsideCA makes a new CA the client's certificate provider.
func (s *scene) trustOutsideCA() outsideCA {
	ca := outsideCA{s: s}
	ca.root = ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "root"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	own := ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "client"}})
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	lab.Must(s, err)
	s.options.CertDir = s.TempDir()
	for name, block := range map[string]*pem.Block{
		"root-cert.pem":  {Type: "CERTIFICATE", Bytes: ca.root.Leaf.Raw},
		"cert-chain.pem": {Type: "CERTIFICATE", Bytes: own.Leaf.Raw},
		"key.pem":        {Type: "PRIVATE KEY", Bytes: key},
	} {
		lab.Must(s, os.WriteFile(filepath.Join(s.options.CertDir, name), pem.EncodeToMemory(block), 0o600))
	}
	return ca
}

func (ca outsideCA) sign(template *x509.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(ca.s, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent := ca.root
	if parent.Leaf == nil {
		parent = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	lab.Must(ca.s, err)
	leaf, err := x509.ParseCertificate(der)
	lab.Must(ca.s, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// serve starts a server with a certificate for one name. It returns its endpoint, and the SNI of its latest handshake.
func (ca outsideCA) serve(name string) (endpoint string, sni *atomic.Pointer[string]) {
	certificate, sni := ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "server"}, DNSNames: []string{name}}), new(atomic.Pointer[string])
	server := echo.NewServer("outside", grpc.Creds(credentials.NewTLS(&tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			sni.Store(&hello.ServerName)
			return &certificate, nil
		},
	})))
	address := netip.AddrPortFrom(lab.NewIP(lab.IPv4), lab.Port)
	socket, err := net.Listen("tcp", address.String())
	lab.Must(ca.s, err)
	ca.s.Cleanup(server.Stop)
	go func() { _ = server.Serve(socket) }() // It ends only when stopped.
	return fmt.Sprintf("{address: %q}", address.Addr()), sni
}

func TestSimpleTLSChecksTheServersName(t *testing.T) {
	inEachForeign(t, func(s *scene) {
		ca := s.trustOutsideCA()
		servers := []struct{ service, certificate, outcome string }{
			{"exact", "api.example.com", "outside"},
			{"wildcard", "*.example.com", "outside"},
			{"sibling", "other.example.com", "Unavailable"},
			{"wider", "*.com", "Unavailable"},
		}
		var mesh []string
		for _, server := range servers {
			endpoint, _ := ca.serve(server.certificate)
			mesh = append(mesh, static(server.service, endpoint), policy(server.service, "tls: {mode: SIMPLE, sni: api.example.com}"))
		}
		s.save(mesh...)
		for _, server := range servers {
			s.dial(server.service).expectNext(server.outcome)
		}
		s.expectAllAccepted()
	})
}

// An east-west gateway goes by this name.
func TestWhichClientsSendTheMeshsSNI(t *testing.T) {
	inEachForeign(t, func(s *scene) {
		endpoint, sni := s.trustOutsideCA().serve("echo.example.com")
		s.save(static("echo", endpoint), policy("echo", "tls: {mode: ISTIO_MUTUAL, subjectAltNames: [echo.example.com]}"))
		s.env, s.options.Metadata = []string{"GRPC_EXPERIMENTAL_XDS_SNI=true"}, map[string]json.RawMessage{"XDS_SNI": json.RawMessage(`"true"`)}
		s.dial("echo").expectNext("outside")
		if got := *sni.Load(); (got == "outbound_.7070_._."+host("echo")) != (s.language == cCore) {
			s.Errorf("the server saw the name %q; of these, only C-core is known to send the mesh's", got)
		}
	})
}

func TestAClientWithoutCertificatesStopsWhenARuleAsksForTLS(t *testing.T) {
	inEachForeign(t, func(s *scene) {
		service := static("echo", at(lab.StartBackend(s, "a")))
		s.save(service)
		c := s.dial("echo")
		c.expect("a")
		s.save(service, policy("echo", "tls: {mode: ISTIO_MUTUAL}"))
		c.expect("Unavailable")
		s.save(service)
		c.expect("a")
	})
}
