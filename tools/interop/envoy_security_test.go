//go:build interop

package interop

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// meshEnvoy is an Envoy beside the agent of the pod client, which calls a server that requires mutual TLS.
type meshEnvoy struct {
	*strictMesh
	scene  *scene
	client *lab.Workload
	server *lab.Backend
}

// newMeshEnvoy sets up the documented bootstrap. The Envoy starts on the first call.
func newMeshEnvoy(t *testing.T, protocol lab.EnvoyProtocol, certTTL time.Duration) *meshEnvoy {
	m := &meshEnvoy{strictMesh: newStrictMesh(t), scene: newEnvoyScene(t, protocol)}
	dir, err := os.MkdirTemp("", "sds") // The test's own is too long for a socket.
	lab.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	m.client = m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Name: "client", ServiceAccount: "client", TTL: certTTL, Flags: []string{"--sdsSocket", socket}})
	m.server = m.workload("server").Serve(lab.Port)
	m.ns.Deploy("echo", m.server)
	keepToNamespace(m.ns)
	m.scene.pilot = m.pilot
	m.scene.envoyPeer().bootstrap = func(name string) *bootstrapv3.Bootstrap {
		b := m.client.EnvoyBootstrap(m.ns.Name, socket, name, protocol)
		if protocol.Standalone { // The agent relays only ADS.
			b.StaticResources.Clusters[0] = m.pilot.EnvoyBootstrap(name, protocol).StaticResources.Clusters[0]
		}
		return b
	}
	return m
}

// useStaticSecrets has the Envoy read the agent's files once, in place of SDS.
func (m *meshEnvoy) useStaticSecrets() {
	secrets := &bootstrapv3.Bootstrap_StaticResources{}
	lab.Must(m, protojson.Unmarshal(fmt.Appendf(nil, `{"secrets": [
  {"name": "default", "tlsCertificate": {"certificateChain": {"filename": "%s/cert-chain.pem"}, "privateKey": {"filename": "%[1]s/key.pem"}}},
  {"name": "ROOTCA", "validationContext": {"trustedCa": {"filename": "%[1]s/root-cert.pem"}}}]}`, m.client.CertDir), secrets))
	m.scene.editBootstrap(func(b *bootstrapv3.Bootstrap) {
		b.Node.Metadata, b.StaticResources.Clusters = nil, b.StaticResources.Clusters[:1]
		proto.Merge(b.StaticResources, secrets)
	})
}

func (m *meshEnvoy) dial() channel { return m.scene.dialTarget(m.ns.Target("echo")) }

// rule applies echo's DestinationRule.
func (m *meshEnvoy) rule(fields string) {
	m.ns.Apply(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: echo}, spec: {host: echo, exportTo: ["."], ` + fields + `}}`)
}

// awaitExpiry waits until the certificate that the agent holds now has expired.
func (m *meshEnvoy) awaitExpiry() {
	var first tls.Certificate
	lab.Eventually(m, func() (err error) { // A renewal can come between the two files.
		first, err = tls.LoadX509KeyPair(filepath.Join(m.client.CertDir, "cert-chain.pem"), filepath.Join(m.client.CertDir, "key.pem"))
		return err
	})
	lab.Eventually(m, func() error {
		if expiry := first.Leaf.NotAfter; time.Now().Before(expiry.Add(time.Second)) {
			return fmt.Errorf("the certificate lives until %v", expiry)
		}
		return nil
	})
}

func TestEnvoyMutualTLS(t *testing.T) {
	t.Parallel()
	for name, protocol := range envoyProtocols {
		for secrets, static := range map[string]bool{"SDS": false, "static": true} {
			t.Run(name+"/"+secrets, func(t *testing.T) {
				m := newMeshEnvoy(t, protocol, time.Hour)
				if static {
					m.useStaticSecrets()
				}
				c := m.dial()
				if c.expect("server"); m.server.Caller() != m.client.Identity {
					t.Errorf("the server saw %q, want %q", m.server.Caller(), m.client.Identity)
				}
				m.rule(`trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: ["spiffe://cluster.local/ns/else/sa/where"]}}`)
				c.expect("Unavailable")
				m.rule("trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}")
				c.expect("server")
				m.pilot.Kill()
				c.expect("server")
				m.pilot.Start()
				m.authorize("deny", "action: DENY, rules: [{from: [{source: {serviceAccounts: ["+m.ns.Name+"/client]}}]}]")
				c.expect("PermissionDenied")
				m.scene.envoyPeer().expectAllApplied()
			})
		}
	}
}

func TestEnvoyCertificatesRotate(t *testing.T) {
	m := newMeshEnvoy(t, lab.EnvoyProtocol{}, 6*time.Second)
	m.rule("trafficPolicy: {connectionPool: {http: {maxRequestsPerConnection: 1}}}")
	c := m.dial()
	c.expect("server")
	expectNewConnections := func() {
		t.Helper()
		m.awaitExpiry()
		before := m.server.Connections()
		if c.expect("server"); m.server.Connections() < before+10 || m.server.Caller() != m.client.Identity {
			t.Errorf("got %d new connections from %q, want one for each call from %q", m.server.Connections()-before, m.server.Caller(), m.client.Identity)
		}
	}
	expectNewConnections()
	m.client.Kill()
	m.client.Start()
	expectNewConnections()
	m.scene.envoyPeer().expectAllApplied()
}

// The subsets name a secret that the Envoy lacks, so it rejects them.
func TestEnvoyRejectionSparesOtherClusters(t *testing.T) {
	t.Parallel()
	for name, protocol := range envoyProtocols {
		t.Run(name, func(t *testing.T) {
			m := newMeshEnvoy(t, protocol, time.Hour)
			reject := func(prefix string, n int) {
				var subsets []string
				for i := range n {
					subsets = append(subsets, fmt.Sprintf("{name: %s-%d, trafficPolicy: {tls: {mode: MUTUAL, credentialName: absent}}}", prefix, i))
				}
				m.rule("trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}, subsets: [" + strings.Join(subsets, ", ") + "]")
			}
			// This message is over 2,048 bytes, and whole. The good cluster comes in the same response.
			reject("some", 30)
			c := m.dial()
			c.envoy()
			m.pilot.ExpectBody("/debug/syncz", "|some-")
			c.expect("server")
			// Envoy cuts this one short, but the good cluster has not changed.
			reject("many", 200)
			m.pilot.ExpectBody("/debug/syncz", "|many-")
			twin := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Name: "twin", ServiceAccount: "server"}).Serve(lab.Port)
			m.ns.Deploy("echo", m.server, twin)
			c.expect("server", "twin")
			// A new identity changes it, and pilotd cannot tell whether Envoy took that.
			stranger, closed := m.workload("stranger").Serve(lab.Port), []string{"Unavailable"}
			m.ns.Deploy("echo", m.server, twin, stranger)
			// Under delta it can, if the cluster happens to go out ahead of most others. Then the change is made again.
			for tries := 0; protocol.Delta && tries < 5 && c.expectOneOf([]string{"server", "stranger", "twin"}, closed) == 0; tries++ {
				m.ns.Deploy("echo", m.server, twin)
				c.expectOneOf([]string{"server", "twin"}, closed)
				m.ns.Deploy("echo", m.server, twin, stranger)
			}
			c.expect("Unavailable")
			// It returns with the cure, though it does not change again.
			reject("none", 0)
			c.expect("server", "stranger", "twin")
		})
	}
}
