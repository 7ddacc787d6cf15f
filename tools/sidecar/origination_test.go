//go:build interop

package sidecar

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// ownRoot returns a certificate that is its own root, and its key, in PEM.
func ownRoot(t *testing.T, name string) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		NotBefore:             time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	lab.Must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(private)
	lab.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
}

// issued returns a server's certificate under a root from ownRoot, a list that revokes another, and one that revokes it.
func issued(t *testing.T, rootPEM, keyPEM []byte) (leaf tls.Certificate, spared, revoked []byte) {
	root, err := tls.X509KeyPair(rootPEM, keyPEM)
	lab.Must(t, err)
	signer := root.PrivateKey.(crypto.Signer)
	template := &x509.Certificate{SerialNumber: big.NewInt(2), DNSNames: root.Leaf.DNSNames, Subject: pkix.Name{CommonName: "leaf"}, NotBefore: root.Leaf.NotBefore, NotAfter: root.Leaf.NotAfter}
	der, err := x509.CreateCertificate(rand.Reader, template, root.Leaf, signer.Public(), signer)
	lab.Must(t, err)
	revoking := func(serial int64) []byte {
		list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
			Number: big.NewInt(1), ThisUpdate: template.NotBefore, NextUpdate: template.NotAfter,
			RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(serial), RevocationTime: template.NotBefore}},
		}, root.Leaf, signer)
		lab.Must(t, err)
		return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: list})
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: signer}, revoking(3), revoking(2)
}

func TestTLSOriginationFromFiles(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	serverCert, serverKey := ownRoot(t, "db.test")
	clientCert, clientKey := ownRoot(t, "caller.test")
	pair, spared, revoked := issued(t, serverCert, serverKey)
	putFiles := func(late []byte) {
		s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: certs}, data: {ca: %q, cert: %q, key: %q, late: %q, spared: %q, revoked: %q}}",
			serverCert, clientCert, clientKey, late, spared, revoked)
	}
	putFiles([]byte("not yet"))
	for name, settings := range map[string]string{
		"simple":     "mode: SIMPLE, caCertificates: /certs/ca",
		"mutual":     "mode: MUTUAL, caCertificates: /certs/ca, clientCertificate: /certs/cert, privateKey: /certs/key",
		"system":     "mode: SIMPLE",
		"stranger":   "mode: SIMPLE, caCertificates: /certs/cert",
		"no-root":    "mode: SIMPLE, caCertificates: /certs/missing",
		"no-key":     "mode: MUTUAL, caCertificates: /certs/ca, clientCertificate: /certs/cert, privateKey: /certs/missing",
		"spared":     "mode: SIMPLE, caCertificates: /certs/ca, caCrl: /certs/spared",
		"revoked":    "mode: SIMPLE, caCertificates: /certs/ca, caCrl: /certs/revoked",
		"no-list":    "mode: SIMPLE, caCertificates: /certs/ca, caCrl: /certs/missing",
		"not-a-list": "mode: SIMPLE, caCertificates: /certs/ca, caCrl: /certs/key",
		"late":       "mode: SIMPLE, caCertificates: /certs/late",
	} {
		s.apply("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: db}, ports: [{name: http, port: 80, targetPort: 9443}]}}", name)
		s.istio("DestinationRule", name, `{host: %s, exportTo: ["."], trafficPolicy: {tls: {sni: db.test, subjectAltNames: [db.test], %s}}}`, name, settings)
	}
	pods := s.start(podSpec{Name: "db", Unmeshed: true}, podSpec{Name: "client", Annotations: map[string]string{
		"sidecar.istio.io/userVolume": `{"certs": {"configMap": {"name": "certs"}}}`, "sidecar.istio.io/userVolumeMount": `{"certs": {"mountPath": "/certs"}}`,
	}})
	db, client := pods[0], pods[1]

	callers := x509.NewCertPool()
	callers.AppendCertsFromPEM(clientCert)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: callers},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "verified callers: ", len(r.TLS.VerifiedChains))
		}),
	}
	socket := db.Listen(9443)
	go func() { _ = server.ServeTLS(socket, "", "") }() // It ends only when closed.
	t.Cleanup(func() { server.Close() })

	expect(t, client.get("http://simple/"), saying("verified callers: 0"))
	expect(t, client.get("http://spared/"), saying("verified callers: 0"))
	expect(t, client.get("http://mutual/"), saying("verified callers: 1"))
	for _, name := range []string{"system", "stranger", "no-root", "no-key", "revoked", "no-list", "not-a-list", "late"} {
		expectOf(t, 1, client.get("http://"+name+"/"), withStatus(http.StatusServiceUnavailable))
	}
	if log := client.Log(proxy); !strings.Contains(log, "/certs/missing: no such file") || !strings.Contains(log, `from files" secret=file-root:system`) {
		t.Errorf("the sidecar's log lacks the missing file, or the system's roots:\n%s", log)
	}

	putFiles(serverCert)
	client.RefreshConfigMaps()
	expect(t, client.get("http://late/"), saying("verified callers: 0"))
}
