package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// returningClient is a gRPC client whose one stream has several targets, as in C-core, Java and Node.
type returningClient struct {
	*lab.XDS
	t *testing.T
}

func newReturningClient(t *testing.T, pilot *lab.Pilot, services ...string) returningClient {
	c := returningClient{pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode("shop")}), t}
	c.follow(services...)
	return c
}

// follow subscribes to the services, and waits until the client holds them all.
func (c returningClient) follow(services ...string) {
	c.t.Helper()
	var listeners, clusters []string
	for _, service := range services {
		listeners, clusters = append(listeners, service+".shop:7070"), append(clusters, fileCluster(service))
	}
	c.Subscribe(lab.LDS, listeners...)
	c.ExpectNames(lab.LDS, listeners...)
	c.Subscribe(lab.CDS, clusters...)
	c.ExpectNames(lab.CDS, clusters...)
}

func (c returningClient) hasTLS(service string) bool {
	cluster, _ := c.Held(lab.CDS)[fileCluster(service)].(*clusterv3.Cluster)
	return cluster.GetTransportSocket() != nil
}

func (c returningClient) awaitTLS(service string) {
	c.t.Helper()
	lab.Eventually(c.t, func() error {
		if !c.hasTLS(service) {
			return fmt.Errorf("%s is in plaintext", service)
		}
		return nil
	})
}

func inMesh(service string, backends ...*lab.Backend) string {
	return staticEntry(service, backends...) + "  location: MESH_INTERNAL\n"
}

func tlsRule(service, tls string) string {
	return meshObject("DestinationRule", "shop/"+service, "host: "+service+", trafficPolicy: {tls: {"+tls+"}}")
}

func TestAClientKeepsItsTLSWhileTheRuleIsUnread(t *testing.T) {
	const strict = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: strict, namespace: shop}, spec: {mtls: {mode: STRICT}}}\n"
	for name, c := range map[string]struct{ sound, spoilt string }{
		"PeerAuthentication": {strict, strings.Replace(strict, "spec: {", "spec: {[", 1)},
		"DestinationRule":    {tlsRule("echo", "mode: SIMPLE"), strings.Replace(tlsRule("echo", "mode: SIMPLE"), "host: echo", "host echo: [", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
			// With outlier detection, the number of endpoints is part of the cluster.
			ejecting := meshObject("DestinationRule", "shop/other", "host: other, trafficPolicy: {outlierDetection: {maxEjectionPercent: 100}}")
			pilot, file := pilotOnFiles(t, inMesh("echo", a), inMesh("other", a), ejecting)
			rules := filepath.Join(filepath.Dir(file), "tls.yaml")
			saveFile(t, rules, c.sound)
			client := newReturningClient(t, pilot, "echo", "other")
			client.awaitTLS("echo")

			pilot.Stop()
			saveFile(t, rules, c.spoilt)
			pilot.Start()
			client.Connect(pilot)
			client.ExpectEndpoints(fileCluster("other"), a.Addr())
			saveFile(t, file, inMesh("echo", a, b), inMesh("other", a, b), ejecting)
			client.ExpectEndpoints(fileCluster("other"), a.Addr(), b.Addr())
			saveFile(t, file, inMesh("echo", a, b), inMesh("other", a, b), tlsRule("other", "mode: SIMPLE, sni: new.example"))
			lab.Eventually(t, func() error {
				if !strings.Contains(fmt.Sprint(client.Held(lab.CDS)[fileCluster("other")]), "new.example") {
					return fmt.Errorf("a new rule for TLS has not arrived")
				}
				return nil
			})
			echo := client.Held(lab.CDS)[fileCluster("echo")].(*clusterv3.Cluster)
			if !client.hasTLS("echo") && echo.GetEdsClusterConfig().GetServiceName() != "BlackHoleCluster" {
				t.Errorf("the client would call in plaintext: %v", echo)
			}
		})
	}
}

func TestAnUnreadSourceHoldsUpNoOtherNameOfAStream(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	// The replica that comes next cannot read etcd, and so knows nothing of vm.
	before, _ := pilotOnFiles(t, staticEntry("echo", a), staticEntry("other", a), staticEntry("vm", a))
	client := newReturningClient(t, before, "echo", "other", "vm")
	client.ExpectEndpoints(fileCluster("vm"), a.Addr())

	file := filepath.Join(t.TempDir(), "mesh.yaml")
	known := staticEntry("echo", a) + staticEntry("other", a) + staticEntry("new", a) + tlsRule("echo", "mode: SIMPLE")
	saveFile(t, file, known)
	client.Connect(lab.StartPilot(t, "--configDir", filepath.Dir(file), "--etcdEndpoints", "http://"+lab.NewAddr(), "--remoteClusterTimeout", "1s"))
	client.awaitTLS("echo")
	client.follow("echo", "other", "vm", "new")
	saveFile(t, file, known, tlsRule("other", "mode: SIMPLE"))
	client.awaitTLS("other")
	client.follow("echo", "other", "vm", "new")
	client.ExpectEndpoints(fileCluster("vm"), a.Addr())
}

func TestCallsGoOnWhileTheirServiceAndRouteAreUnread(t *testing.T) {
	t.Parallel()
	m := newRuleMesh(t)
	rules := []string{echoSubsets("v1", "v2"), echoRoutes("retries: {attempts: 0}, " + toSubset("v2"))}
	client := m.start(rules...)
	client.Expect(m.v2)
	for _, spoilt := range [][]string{{m.service + "]", rules[0], rules[1]}, {m.service, rules[0], rules[1] + "]"}} {
		load, before := client.StartLoad(), m.v1.Calls()
		m.pilot.Stop()
		saveFile(t, m.file, spoilt...)
		m.pilot.Start()
		m.pilot.ExpectBody("/debug/syncz", `"lds"`, `"rds"`, `"cds"`, `"eds"`)
		load.Await(200)
		if load.ExpectNoFailures(); m.v1.Calls() != before {
			t.Error("calls left their route")
		}
	}
	m.save(rules[0], echoRoutes(toSubset("v1")))
	client.Expect(m.v1)
}
