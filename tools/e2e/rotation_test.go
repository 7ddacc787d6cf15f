package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func newP256(t *testing.T) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	return key
}

func rootsHeldBy(t *testing.T, w *lab.Workload) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(w.CertDir, "root-cert.pem"))
	lab.Must(t, err)
	return data
}

// newCAFolder writes an intermediate under a new root, which also trusts some others.
func newCAFolder(t *testing.T, otherRoots []byte) (dir string, root *pluggedCA) {
	t.Helper()
	dir, root = t.TempDir(), newPluggedCA(t, "next root", newP256(t), nil, time.Hour)
	signer := newPluggedCA(t, "next signer", newP256(t), root, time.Hour)
	for name, data := range map[string][]byte{"ca-cert.pem": signer.certPEM, "ca-key.pem": signer.keyPEM, "root-cert.pem": slices.Concat(root.certPEM, otherRoots)} {
		saveFile(t, filepath.Join(dir, name), string(data))
	}
	return dir, root
}

func TestRotationInAFolderIsUndoneAndDone(t *testing.T) {
	t.Parallel()
	configDir, caDir := t.TempDir(), t.TempDir()
	saveFile(t, filepath.Join(configDir, "strict.yaml"), "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: strict, namespace: shop}, spec: {mtls: {mode: STRICT}}}")
	pilot := lab.StartPilot(t, "--configDir", configDir, "--caDir", caDir)
	vm := func(account string) *lab.Workload {
		w := lab.VM(t, pilot, "shop", account, []string{"--caDir", caDir, "--ttl", "20s"}, "--certTTL", "20s")
		w.Start()
		return w
	}
	client, server := vm("client"), vm("server")
	backend := server.Serve(lab.Port)
	saveFile(t, filepath.Join(configDir, "echo.yaml"), fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: echo, namespace: shop}, spec: {
		hosts: [echo.example], location: MESH_INTERNAL, resolution: STATIC, ports: [{name: grpc, number: 7070, protocol: GRPC}], endpoints: [{address: %q, serviceAccount: server}]}}`, backend.IP()))
	lasting := client.Dial("echo.example:7070")
	lasting.Expect(backend)
	load, oldRoot := lasting.StartLoad(), rootsHeldBy(t, client)

	nextDir, root := newCAFolder(t, nil)
	// rotate makes calls on new channels until the command ends.
	rotate := func(wantRoots []byte, flags ...string) {
		t.Helper()
		ended := make(chan lab.Result, 1)
		go func() {
			defer close(ended)
			ended <- askServer(t, pilot, append([]string{"ca", "rotate", "--reconnectTime", "1s", "--caDir", caDir}, flags...)...)
		}()
		for {
			select {
			case result := <-ended:
				if held := rootsHeldBy(t, server); result.ExitCode != 0 || !bytes.Equal(held, wantRoots) {
					t.Fatalf("after %q the server trusts\n%s\n%+v", flags, held, result)
				}
				return
			case <-time.After(100 * time.Millisecond):
				fresh := client.Dial("echo.example:7070")
				if _, err := fresh.Call(); err != nil {
					t.Errorf("during %q: %v", flags, err)
				}
				fresh.Close()
			}
		}
	}
	rotate(append(bytes.Clone(oldRoot), root.certPEM...), "--newCA", nextDir, "--until", "sign-with-new")
	expectLines(t, func() lab.Result { return askServer(t, pilot, "status") }, "root…CN=next root…a rotation is under way", "intermediate…CN=next signer", "workload…shop/client-")
	rotate(oldRoot, "--undo")
	before := credentials.NewTLS(ownTLS(t, client))
	lab.Must(t, callWithoutXDS(t, backend.Addr(), before))
	rotate(root.certPEM, "--newCA", nextDir)
	load.ExpectNoFailures()

	if callWithoutXDS(t, backend.Addr(), before) == nil {
		t.Error("a certificate under the old root still works")
	}
	if at := pilot.Metric("pilotd_certificate_expiry_timestamp_seconds", "role=root"); int64(at) != root.cert.NotAfter.Unix() {
		t.Errorf("the metric has the root expire at %v, want %d", at, root.cert.NotAfter.Unix())
	}
	for cause, flags := range map[string][]string{
		"no rotation is under way": {"--undo"}, "under the same root": {"--newCA", nextDir}, "give its successor with --newCA": {}, "want trust-both": {"--until", "done"},
	} {
		if result := askServer(t, pilot, append([]string{"ca", "rotate", "--reconnectTime", "1s", "--caDir", caDir}, flags...)...); result.ExitCode != 1 || !strings.Contains(result.Stderr, cause) {
			t.Errorf("%q should fail with %q: %+v", flags, cause, result)
		}
	}
}

func TestSelfSignedRootRenewsItself(t *testing.T) {
	t.Parallel()
	ns, first := lab.NewNamespace(t), newPluggedCA(t, "unused", newP256(t), nil, time.Hour)
	putRoot := func(age time.Duration) []byte {
		template := &x509.Certificate{
			Subject: pkix.Name{Organization: []string{"cluster.local"}}, NotBefore: time.Now().Add(-age), NotAfter: time.Now().Add(48 * time.Hour),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, first.key.Public(), first.key)
		lab.Must(t, err)
		root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		putCASecret(t, ns, "istio-ca-secret", map[string][]byte{"ca-cert.pem": root, "ca-key.pem": first.keyPEM})
		return root
	}
	young := putRoot(time.Hour)
	ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	pilot := ns.StartPilot("--namespace", ns.Name)
	expectMeshRoot(t, ns, young)
	server := ns.StartWorkload(pilot, lab.WorkloadOptions{Name: "echo"})
	backend := server.Serve(lab.Port)
	ns.Deploy("echo", backend)
	client := ns.StartWorkload(pilot, lab.WorkloadOptions{}).Dial(ns.Target("echo"))
	client.Expect(backend)
	load := client.StartLoad()
	expectLines(t, func() lab.Result { return askServer(t, pilot, "status") }, "root…renews itself on")

	putRoot(365 * 24 * time.Hour)
	lab.Eventually(t, func() error {
		for _, roots := range [][]byte{ns.MeshRoot(), rootsHeldBy(t, server)} {
			certs, err := certutil.ParseCertsPEM(roots)
			if lab.Must(t, err); len(certs) != 1 || time.Until(certs[0].NotAfter) < 9*365*24*time.Hour {
				return fmt.Errorf("%d roots, the first until %s", len(certs), certs[0].NotAfter)
			}
		}
		return nil
	})
	// The server's gRPC has not read its files again, and takes a workload that has only the renewed root.
	ns.StartWorkload(pilot, lab.WorkloadOptions{}).Dial(ns.Target("echo")).Expect(backend)
	load.ExpectNoFailures()
}

func TestRotationToYourOwnCALeavesOneSecret(t *testing.T) {
	t.Parallel()
	ns, mesh := lab.NewNamespace(t), filepath.Join(t.TempDir(), "mesh")
	saveFile(t, mesh, "discoverySelectors: [{matchLabels: {kubernetes.io/metadata.name: "+ns.Name+"}}]") // Other tests' pods are not to be waited for.
	pilot := ns.StartPilot("--namespace", ns.Name, "--meshConfig", mesh)
	oldRoot := ns.MeshRoot()
	rotate := func(flags ...string) lab.Result {
		return askServer(t, pilot, append([]string{"ca", "rotate", "--reconnectTime", "0s", "--kubeconfig", ns.Cluster.Kubeconfig(t, lab.Access{}), "-n", ns.Name}, flags...)...)
	}
	expectSecrets := func(result lab.Result, want ...string) {
		t.Helper()
		left := slices.DeleteFunc([]string{"cacerts", "istio-ca-secret", "pilotd-ca-secret"}, func(name string) bool { return ns.TryGet("Secret", name, nil) != nil })
		if result.ExitCode != 0 || !slices.Equal(left, want) {
			t.Fatalf("the Secrets are %q, want %q: %+v", left, want, result)
		}
	}
	next, root := newCAFolder(t, nil)
	stranger, _ := newCAFolder(t, nil)
	second, _ := newCAFolder(t, nil)
	keeping, _ := newCAFolder(t, oldRoot)
	for cause, flags := range map[string][]string{
		"would then never be dropped": {"--newCA", keeping},
		"not every new CA trusts":     {"--caDir", second, "--newCA", next, "--newCA", stranger},
	} {
		if result := rotate(flags...); result.ExitCode != 1 || !strings.Contains(result.Stderr, cause) {
			t.Errorf("%q should fail with %q: %+v", flags, cause, result)
		}
	}
	expectSecrets(rotate("--newCA", next, "--until", "trust-both"), "cacerts", "istio-ca-secret")
	expectSecrets(rotate("--undo"), "istio-ca-secret")
	expectMeshRoot(t, ns, oldRoot)
	expectSecrets(rotate("--newCA", next), "cacerts")
	expectMeshRoot(t, ns, root.certPEM)
}

func TestAnotherMeshsCACannotPassForPilotd(t *testing.T) {
	t.Parallel()
	ownDir, peerDir, mesh := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "mesh")
	peer := lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", peerDir)
	peerRoot, err := os.ReadFile(filepath.Join(peerDir, "root-cert.pem"))
	lab.Must(t, err)
	saveFile(t, mesh, fmt.Sprintf("caCertificates: [{pem: %q}]", peerRoot))
	own := lab.StartPilot(t, "--configDir", t.TempDir(), "--caDir", ownDir, "--meshConfig", mesh)
	vm := lab.VM(t, own, "shop", "vm", []string{"--caDir", ownDir})
	vm.Start()
	lab.Eventually(t, func() error {
		if !bytes.Contains(rootsHeldBy(t, vm), peerRoot) {
			return errors.New("the workload lacks the peer's root")
		}
		return nil
	})
	vm.Stop()
	misled := lab.NewAgent(t, "--server", peer.SecureAddr, "--serverName", "localhost", "-n", "shop", "--certDir", vm.CertDir)
	misled.Launch()
	awaitAgentUnready(t, misled, "tls: failed to verify certificate")

	stranger := lab.VM(t, own, "shop", "vm", []string{"--caDir", peerDir}, "--rootCert", filepath.Join(ownDir, "root-cert.pem"))
	stranger.Launch()
	awaitAgentUnready(t, stranger.Agent, "Unauthenticated")
}
