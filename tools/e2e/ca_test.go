package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestCATakesIdentityFromTheCallersOwnCluster(t *testing.T) {
	t.Parallel()
	pair := newClusterPair(t)
	local, remote := pair.local, pair.remote
	secret := lab.RunPilotd(t, "remote-secret", "--kubeconfig", remote.Cluster.Kubeconfig(t, lab.Access{}), "--name", "west", "-n", remote.Name)
	if secret.ExitCode != 0 {
		t.Fatal(secret.Stderr)
	}
	pilot := pair.newPilot("--logLevel", "debug")
	pilot.Start()
	caller := dialSecurePort(t, pilot, local.MeshRoot())
	near, far := local.Token("web", "istio-ca"), remote.Token("db", "istio-ca")
	lab.Must(t, caller.withToken(far, "west").refused(codes.Unauthenticated, `unknown cluster "west"`))
	local.Apply(secret.Stdout)

	caller.withToken(near, "").expectIdentity("cluster.local", local.Name, "web")
	caller.withToken(near, "east").expectIdentity("cluster.local", local.Name, "web")
	caller.withToken(far, "west").expectIdentity("cluster.local", remote.Name, "db")

	lab.Must(t, caller.refused(codes.Unauthenticated, "no credential"))
	for _, bad := range []struct{ token, cluster, cause string }{
		{"not-a-real-one", "", "invalid bearer token"},
		{local.Expired(near), "", "expired"},
		{local.Token("web"), "", "audience"},
		{local.Token("web", "vault"), "", "audience"},
		{far, "east", `cluster "east" does not accept it`},
		{near, "west", `cluster "west" does not accept it`},
	} {
		lab.Must(t, caller.withToken(bad.token, bad.cluster).refused(codes.Unauthenticated, bad.cause))
		if strings.Contains(pilot.Log(), bad.token) {
			t.Errorf("the log holds the token that was refused for %q", bad.cause)
		}
	}
	if issued := pilot.Metric("citadel_server_success_cert_issuance_count"); issued != 3 {
		t.Errorf("%v certificates were issued, want 3", issued)
	}
	if strings.Contains(pilot.Log(), "PRIVATE KEY") {
		t.Error("the log holds a key")
	}

	local.Delete("Secret", "istio-remote-secret-west")
	lab.Eventually(t, func() error { return caller.withToken(far, "west").refused(codes.Unauthenticated, "unknown cluster") })
}

func TestCAReplicasAgreeOnOneRootAndKeepItPublished(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	var replicas []*lab.Pilot
	var starting sync.WaitGroup
	for range 3 {
		pilot := ns.NewPilot("", "-n", ns.Name)
		replicas = append(replicas, pilot)
		starting.Go(pilot.Start)
	}
	starting.Wait()
	root, token := ns.MeshRoot(), ns.Token("web", "istio-ca")
	for _, pilot := range replicas {
		dialSecurePort(t, pilot, root).withToken(token, "").expectIdentity("cluster.local", ns.Name, "web")
	}

	ns.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert}, data: {root-cert.pem: edited}}")
	expectMeshRoot(t, ns, root)
	ns.Delete("ConfigMap", "istio-ca-root-cert")
	expectMeshRoot(t, ns, root)

	// A certificate renews itself at any replica, until it expires on the open connection.
	brief, err := dialSecurePort(t, replicas[0], root).withToken(token, "").request(5 * time.Second)
	lab.Must(t, err)
	holder := dialSecurePort(t, replicas[1], root, brief)
	holder.expectIdentity("cluster.local", ns.Name, "web")
	lab.Eventually(t, func() error { return holder.refused(codes.Unauthenticated, "expired") })
	holder.withToken(token, "").expectIdentity("cluster.local", ns.Name, "web")

	ns.Delete("Secret", "istio-ca-secret")
	expectCACheck(t, replicas[2], http.StatusServiceUnavailable, "istio-ca-secret: there is no CA")
	dialSecurePort(t, replicas[2], root).withToken(token, "").expectIdentity("cluster.local", ns.Name, "web")
}

func TestCAFollowsItsSecrets(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	token := ns.Token("web", "istio-ca")
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	lab.Must(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	lab.Must(t, err)
	istiods := newPluggedCA(t, "istiod", rsaKey, nil, 1000*time.Hour)

	// A broken secret is left alone, and takes down only the secure port.
	putCASecret(t, ns, "istio-ca-secret", map[string][]byte{"ca-cert.pem": istiods.certPEM, "ca-key.pem": []byte("lost")})
	pilot := ns.StartPilot("-n", ns.Name)
	expectCACheck(t, pilot, http.StatusServiceUnavailable, "ca-key.pem")
	pilot.ExpectBody("/debug/findings", "ca-key.pem", "the secure port refuses")
	lab.Must(t, dialSecurePort(t, pilot, istiods.certPEM).withToken(token, "").refused(codes.Unavailable, "handshake"))

	putCASecret(t, ns, "istio-ca-secret", map[string][]byte{
		"ca-cert.pem": istiods.certPEM, "ca-key.pem": istiods.keyPEM, "root-cert.pem": {}, "cert-chain.pem": {}, "key.pem": {},
	})
	expectCACheck(t, pilot, http.StatusOK, "ok")
	expectMeshRoot(t, ns, istiods.certPEM)
	old := dialSecurePort(t, pilot, istiods.certPEM).withToken(token, "").expectIdentity("cluster.local", ns.Name, "web")

	root := newPluggedCA(t, "root", rsaKey, nil, 1000*time.Hour)
	signer := newPluggedCA(t, "intermediate", ecKey, root, time.Hour)
	both := slices.Concat(root.certPEM, istiods.certPEM)
	putCASecret(t, ns, "cacerts", map[string][]byte{
		"ca-cert.pem": signer.certPEM, "ca-key.pem": signer.keyPEM, "root-cert.pem": both, "cert-chain.pem": slices.Concat(signer.certPEM, root.certPEM),
	})
	expectMeshRoot(t, ns, both)
	renewed := dialSecurePort(t, pilot, both, old).expectIdentity("cluster.local", ns.Name, "web")
	if len(renewed.Certificate) != 2 || !slices.Equal(renewed.Certificate[1], signer.cert.Raw) {
		t.Errorf("the chain has %d certificates, want the leaf and the intermediate", len(renewed.Certificate))
	}
	if !renewed.Leaf.NotAfter.Equal(signer.cert.NotAfter) {
		t.Errorf("the certificate ends at %s, and its signer at %s", renewed.Leaf.NotAfter, signer.cert.NotAfter)
	}

	putCASecret(t, ns, "cacerts", map[string][]byte{"tls.crt": signer.certPEM, "tls.key": signer.keyPEM, "ca.crt": root.certPEM})
	expectMeshRoot(t, ns, root.certPEM)
	lab.Must(t, dialSecurePort(t, pilot, root.certPEM, old).refused(codes.Unauthenticated, "unknown authority"))

	putCASecret(t, ns, "cacerts", map[string][]byte{"tls.crt": signer.certPEM, "tls.key": root.keyPEM, "ca.crt": root.certPEM})
	expectCACheck(t, pilot, http.StatusServiceUnavailable, "tls.key is not the key of tls.crt")
	dialSecurePort(t, pilot, root.certPEM, renewed).expectIdentity("cluster.local", ns.Name, "web")
}

// issueFirstCert runs pilotd issue-cert for the account shop/vm.
func issueFirstCert(t *testing.T, flags ...string) (cert tls.Certificate, roots []byte) {
	t.Helper()
	dir := t.TempDir()
	if result := lab.RunPilotd(t, append([]string{"issue-cert", "-n", "shop", "--serviceAccount", "vm", "-o", dir}, flags...)...); result.ExitCode != 0 {
		t.Fatal(result.Stderr)
	}
	expectPrivateFile(t, filepath.Join(dir, "key.pem"))
	cert, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert-chain.pem"), filepath.Join(dir, "key.pem"))
	lab.Must(t, err)
	roots, err = os.ReadFile(filepath.Join(dir, "root-cert.pem"))
	lab.Must(t, err)
	return cert, roots
}

func expectPrivateFile(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	lab.Must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("%s has mode %s", path, info.Mode())
	}
}

func TestCAInAFolder(t *testing.T) {
	t.Parallel()
	dir, mesh := filepath.Join(t.TempDir(), "ca"), filepath.Join(t.TempDir(), "mesh.yaml")
	result := lab.RunPilotd(t, "issue-cert", "--caDir", dir, "-n", "shop", "--serviceAccount", "vm", "-o", t.TempDir())
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, "there is no CA") {
		t.Errorf("issue-cert with no CA: %+v", result)
	}
	lab.Must(t, os.WriteFile(mesh, []byte("{trustDomain: new.example, trustDomainAliases: [old.example]}"), 0o600))
	pilot := lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", dir, "--meshConfig", mesh, "--servingNames", "mesh.example")
	expectPrivateFile(t, filepath.Join(dir, "ca-key.pem"))
	aliased, roots := issueFirstCert(t, "--caDir", dir, "--trustDomain", "old.example")
	foreign, _ := issueFirstCert(t, "--caDir", dir)

	pilot.Stop()
	pilot.Start()
	dialSecurePort(t, pilot, roots, aliased).expectIdentity("new.example", "shop", "vm")
	lab.Must(t, dialSecurePort(t, pilot, roots, foreign).refused(codes.Unauthenticated, "not the mesh's trust domain"))
	lab.Must(t, dialSecurePort(t, pilot, roots).withToken("any", "").refused(codes.Unauthenticated, "without Kubernetes"))

	conn, err := tls.Dial("tcp", pilot.SecureAddr, securePortTLS(t, roots))
	lab.Must(t, err)
	defer conn.Close()
	const want = "[istiod.istio-system.svc pilotd.istio-system.svc localhost mesh.example]"
	if names := fmt.Sprint(conn.ConnectionState().PeerCertificates[0].DNSNames); names != want {
		t.Errorf("the serving certificate names %s, want %s", names, want)
	}
}
