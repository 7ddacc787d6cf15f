//go:build interop

package sidecar

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// servingCertificate stands in for cert-manager, which keeps pilotd's.
func servingCertificate(t *testing.T, caDir string) (certificate, keyPEM []byte) {
	ca, err := tls.LoadX509KeyPair(filepath.Join(caDir, "ca-cert.pem"), filepath.Join(caDir, "ca-key.pem"))
	lab.Must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames: []string{"pilotd.istio-system.svc"}, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(time.Hour),
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	lab.Must(t, err)
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	lab.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM
}

// West's outside CA is another pilotd, which speaks Istio's certificate API and publishes its root, as istio-csr does.
func TestFleetHasAnOutsideCAAndCallsAnotherMesh(t *testing.T) {
	t.Parallel()
	caAddr, caDir, caMesh := lab.NewIP(lab.IPv4).String(), t.TempDir(), filepath.Join(t.TempDir(), "mesh")
	east := installSite(t, "east")
	west := installSite(t, "west", "--set=meshConfig.trustDomain=west.example,externalCA.tlsSecret=pilotd-tls,externalCA.address="+caAddr+":15012")
	lab.Must(t, os.WriteFile(caMesh, []byte("trustDomain: west.example"), 0o600))
	outside := lab.StartPilot(t, "--kubeconfig", west.Kubeconfig(), "--clusterID", "west", "--caDir", caDir, "--meshConfig", caMesh, "--writeFindings=false",
		"--secureGRPCAddr", caAddr+":15012", "--servingNames", caAddr)
	certificate, key := servingCertificate(t, caDir)
	putSecret(west.System, "pilotd-tls", certificate, key)
	webs := map[*site]*pod{}
	for _, s := range []*site{east, west} {
		s.pilotd = &pod{s.RunPilotd()}
		webs[s] = s.runWeb(t)
	}

	expect(t, webs[west].get("http://web/"), calledAs("west.example"))
	west.expectProxylessAnswers(t, "call", "web.shop.svc.cluster.local:7070", "web-west")
	if west.System.TryGet("Secret", "istio-ca-secret", nil) == nil || west.System.TryGet("Secret", "pilotd-ca-secret", nil) == nil {
		t.Error("a pilotd with an outside CA has made a key")
	}
	if issued := outside.Metric("citadel_server_success_cert_issuance_count"); issued < 2 {
		t.Errorf("the outside CA has issued %v certificates, want those of two pods", issued)
	}
	status := mustRun(t, "status", "--server", west.pilotd.forwardMonitoring(t))
	if !strings.Contains(status, "of the outside CA") || !strings.Contains(status, "from --tlsCertFile") {
		t.Errorf("the status lacks an expiry:\n%s", status)
	}

	domains := map[*site]string{east: "cluster.local", west: "west.example"}
	sites := map[*site]*site{east: west, west: east}
	for s, other := range sites {
		s.shop.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: peer}, spec: {
			hosts: [peer.example], addresses: [198.18.0.1], location: MESH_INTERNAL, resolution: STATIC, subjectAltNames: ["spiffe://%s/ns/shop/sa/default"],
			ports: [{name: http, number: 8080, protocol: HTTP}, {name: grpc, number: 7070, protocol: GRPC}], endpoints: [{address: %q}]}}
---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: peer}, spec: {host: peer.example, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}}`,
			domains[other], webs[other].IP))
		expect(t, webs[s].get("http://198.18.0.1:8080/"), withStatus(503))
	}
	l := startLoad(t, map[string]call{"within east": webs[east].tcp("web:9000"), "within west": webs[west].tcp("web:9000")})

	for s, other := range sites {
		config := fmt.Sprintf("{trustDomain: %s, caCertificates: [{pem: %q, trustDomains: [%s]}]}", domains[s], other.shop.MeshRoot(), domains[other])
		s.System.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: pilotd}, data: {mesh: %q, meshNetworks: "{}"}}`, config))
		s.pilotd.RefreshConfigMaps()
		if s == west {
			lab.Must(t, os.WriteFile(caMesh, []byte(config), 0o600))
		}
	}
	// An outside CA has no way to say that its roots have changed, so west's come with a pod's next certificate.
	lab.Eventually(t, func() error {
		if _, page := outside.Get("/debug/status"); !strings.Contains(page, "peer root") {
			return fmt.Errorf("the outside CA lacks east's root: %s", page)
		}
		return nil
	})
	late := west.run(t, "late", "sidecar", webContainer())
	expect(t, late.get("http://198.18.0.1:8080/"), answeredBy("web-east"), calledAs("west.example"))
	west.expectProxylessAnswers(t, "peer", "peer.example:7070", "web-east")
	east.shop.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: peer}, spec: {
		hosts: [peer.example], addresses: [198.18.0.1], location: MESH_INTERNAL, resolution: STATIC, subjectAltNames: ["spiffe://west.example/ns/shop/sa/default"],
		ports: [{name: http, number: 8080, protocol: HTTP}], endpoints: [{address: %q}]}}`, late.IP))
	expect(t, webs[east].get("http://198.18.0.1:8080/"), answeredBy("late-west"), calledAs("cluster.local"))
	l.await(10)
}

func calledAs(trustDomain string) check {
	id := "spiffe://" + trustDomain + "/ns/shop/sa/default"
	return each("the peer "+id, func(o outcome) bool { return o.peer() == id })
}
