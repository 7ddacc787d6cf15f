package e2e

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	securityv1 "istio.io/api/security/v1alpha1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// secureCaller is one connection to a pilotd's secure port, and the headers that it sends.
type secureCaller struct {
	t       *testing.T
	conn    *grpc.ClientConn
	roots   []byte
	headers []string
}

func securePortTLS(t *testing.T, roots []byte, certs ...tls.Certificate) *tls.Config {
	t.Helper()
	pool, err := certutil.NewPoolFromBytes(roots)
	lab.Must(t, err)
	return &tls.Config{RootCAs: pool, ServerName: "localhost", Certificates: certs}
}

func dialSecurePort(t *testing.T, pilot *lab.Pilot, roots []byte, certs ...tls.Certificate) secureCaller {
	t.Helper()
	conn, err := grpc.NewClient(pilot.SecureAddr, grpc.WithTransportCredentials(credentials.NewTLS(securePortTLS(t, roots, certs...))))
	lab.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return secureCaller{t: t, conn: conn, roots: roots}
}

func (c secureCaller) withToken(token, cluster string) secureCaller {
	c.headers = []string{"authorization", "Bearer " + token, "clusterid", cluster}
	return c
}

func (c secureCaller) context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	c.t.Cleanup(cancel)
	return metadata.AppendToOutgoingContext(ctx, c.headers...)
}

// request asks for a certificate in someone else's name, which the CA must ignore, and checks the answer's form.
func (c secureCaller) request(ttl time.Duration) (tls.Certificate, error) {
	c.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(c.t, err)
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		DNSNames: []string{"localhost"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "cluster.local", Path: "/ns/other/sa/other"}},
	}, key)
	lab.Must(c.t, err)
	response, err := securityv1.NewIstioCertificateServiceClient(c.conn).CreateCertificate(c.context(), &securityv1.IstioCertificateRequest{
		Csr: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr})), ValidityDuration: int64(ttl.Seconds()),
	})
	if err != nil {
		return tls.Certificate{}, err
	}
	chain := response.GetCertChain()
	if last := chain[len(chain)-1]; last != string(c.roots) {
		c.t.Fatalf("the chain ends with\n%s\nand not with the roots\n%s", last, c.roots)
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	lab.Must(c.t, err)
	return tls.X509KeyPair([]byte(strings.Join(chain[:len(chain)-1], "")), keyPEM)
}

// expectIdentity waits for a certificate, which must name that account and nothing else.
func (c secureCaller) expectIdentity(domain, namespace, account string) (cert tls.Certificate) {
	c.t.Helper()
	lab.Eventually(c.t, func() (err error) {
		cert, err = c.request(0)
		return err
	})
	want := fmt.Sprintf("[spiffe://%s/ns/%s/sa/%s] []", domain, namespace, account)
	if got := fmt.Sprint(cert.Leaf.URIs, cert.Leaf.DNSNames); got != want {
		c.t.Fatalf("the certificate names %s, want %s", got, want)
	}
	return cert
}

// refused says how a request's outcome differs from a refusal with that code and text.
func (c secureCaller) refused(code codes.Code, text string) error {
	_, err := c.request(0)
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), text) {
		return fmt.Errorf("want %s with %q, got %w", code, text, err)
	}
	return nil
}

// pluggedCA is a CA of the test's own making.
type pluggedCA struct {
	cert            *x509.Certificate
	key             crypto.Signer
	certPEM, keyPEM []byte
}

// newPluggedCA makes a root, or with a parent an intermediate.
func newPluggedCA(t *testing.T, name string, key crypto.Signer, parent *pluggedCA, life time.Duration) *pluggedCA {
	t.Helper()
	ca := &pluggedCA{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(life),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	if parent == nil {
		parent = ca
	}
	der, err := x509.CreateCertificate(rand.Reader, ca.cert, parent.cert, key.Public(), parent.key)
	lab.Must(t, err)
	ca.cert, err = x509.ParseCertificate(der)
	lab.Must(t, err)
	ca.certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	ca.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	lab.Must(t, err)
	return ca
}

func putCASecret(t *testing.T, ns *lab.Namespace, name string, data map[string][]byte) {
	t.Helper()
	encoded, err := json.Marshal(data)
	lab.Must(t, err)
	ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: %s}", name, encoded))
}

func expectMeshRoot(t *testing.T, ns *lab.Namespace, want []byte) {
	t.Helper()
	lab.Eventually(t, func() error {
		if got := ns.MeshRoot(); string(got) != string(want) {
			return fmt.Errorf("the published root is\n%s\nwant\n%s", got, want)
		}
		return nil
	})
}

func expectCACheck(t *testing.T, pilot *lab.Pilot, code int, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if got, body := pilot.Get("/readyz/ca"); got != code || !strings.Contains(body, text) {
			return fmt.Errorf("/readyz/ca gives %d %s, want %d with %q", got, body, code, text)
		}
		return nil
	})
}
