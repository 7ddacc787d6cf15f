package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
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

func heldBy(t *testing.T, w *lab.Workload, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(w.CertDir, file))
	lab.Must(t, err)
	return data
}

func TestRotationInAFolderIsUndoneAndDone(t *testing.T) {
	t.Parallel()
	configDir, caDir, nextDir := t.TempDir(), t.TempDir(), t.TempDir()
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
	load, oldRoot := lasting.StartLoad(), heldBy(t, client, "root-cert.pem")

	root := newPluggedCA(t, "next root", newP256(t), nil, time.Hour)
	signer := newPluggedCA(t, "next signer", newP256(t), root, time.Hour)
	for name, data := range map[string][]byte{"ca-cert.pem": signer.certPEM, "ca-key.pem": signer.keyPEM, "root-cert.pem": root.certPEM} {
		saveFile(t, filepath.Join(nextDir, name), string(data))
	}
	// rotate makes calls on new channels until the command ends.
	rotate := func(wantRoots []byte, flags ...string) {
		t.Helper()
		ended := make(chan lab.Result, 1)
		go func() {
			defer close(ended)
			ended <- askServer(t, pilot, append([]string{"ca", "rotate", "--caDir", caDir}, flags...)...)
		}()
		for {
			select {
			case result := <-ended:
				if held := heldBy(t, server, "root-cert.pem"); result.ExitCode != 0 || !bytes.Equal(held, wantRoots) {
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
		if result := askServer(t, pilot, append([]string{"ca", "rotate", "--caDir", caDir}, flags...)...); result.ExitCode != 1 || !strings.Contains(result.Stderr, cause) {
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
		for _, roots := range [][]byte{ns.MeshRoot(), heldBy(t, server, "root-cert.pem")} {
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
