package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// ruleMesh is a pilotd on files whose service echo.shop has the backends v1, v2 and v3.
type ruleMesh struct {
	*testing.T
	pilot      *lab.Pilot
	file       string
	v1, v2, v3 *lab.Backend
	// service defines echo.shop. Each backend has its name as the label "version".
	service string
}

// secondPort is another port of echo.shop, with the same backends.
const secondPort = 8080

// runRuleCases gives each case a mesh of its own.
func runRuleCases(t *testing.T, cases map[string]func(*ruleMesh)) {
	t.Parallel()
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newRuleMesh(t))
		})
	}
}

func newRuleMesh(t *testing.T) *ruleMesh {
	m := &ruleMesh{T: t, v1: lab.StartBackend(t, "v1"), v2: lab.StartBackend(t, "v2"), v3: lab.StartBackend(t, "v3")}
	m.serve(versioned(m.v1, ""), versioned(m.v2, ""), versioned(m.v3, ""))
	return m
}

// versioned writes a ServiceEntry's endpoint, with any more fields.
func versioned(b *lab.Backend, fields string) string {
	return fmt.Sprintf("{address: %q, labels: {version: %s}, %s}", b.IP(), b.Name, fields)
}

// serve chooses the endpoints for the next start or save.
func (m *ruleMesh) serve(endpoints ...string) {
	m.service = meshObject("ServiceEntry", "shop/echo", fmt.Sprintf(`hosts: [%s], resolution: STATIC, endpoints: [%s],
  ports: [{name: grpc, number: %d, protocol: GRPC}, {name: second, number: %d, targetPort: %[3]d, protocol: GRPC}]`,
		fileHost("echo"), strings.Join(endpoints, ", "), lab.Port, secondPort))
}

// start runs pilotd on the rules, so that they hold from the first call on, and returns a client in shop.
func (m *ruleMesh) start(rules ...string) *lab.Client {
	m.Helper()
	m.pilot, m.file = pilotOnFiles(m.T, append(rules, m.service)...)
	forbidRejections(m.T, m.pilot)
	return m.dialIn("shop")
}

// route starts with a subset for each backend and the given http routes.
func (m *ruleMesh) route(routes ...string) *lab.Client {
	m.Helper()
	return m.start(echoSubsets("v1", "v2", "v3"), echoRoutes(routes...))
}

// save replaces all rules in one edit.
func (m *ruleMesh) save(rules ...string) {
	m.Helper()
	saveFile(m.T, m.file, append(rules, m.service)...)
}

func (m *ruleMesh) dialIn(namespace string) *lab.Client {
	return m.pilot.DialAs(m.T, fileTarget("echo"), bootstrap.Options{Namespace: namespace})
}

func (m *ruleMesh) dialSecondPort() *lab.Client {
	return m.pilot.Dial(m.T, fmt.Sprintf("%s:%d", fileHost("echo"), secondPort))
}

// expectCall makes one call, which must end with the code.
func (m *ruleMesh) expectCall(client *lab.Client, want codes.Code) {
	m.Helper()
	if name, err := client.Call(); status.Code(err) != want {
		m.Fatalf("got %q, %v; want %v", name, err, want)
	}
}

// expectShare checks how many of 1,000 calls a backend answers. 100 is over six standard deviations.
func (m *ruleMesh) expectShare(client *lab.Client, b *lab.Backend, percent int) {
	m.Helper()
	if counts, err := client.Tally(1000); err != nil || counts[b.Name] < 10*percent-100 || counts[b.Name] > 10*percent+100 {
		m.Errorf("got %v, %v; want %d%% at %s", counts, err, percent, b.Name)
	}
}

// forbidRejections fails the test if a client has rejected a response by its end.
func forbidRejections(t *testing.T, pilot *lab.Pilot) {
	t.Cleanup(func() { expectNoRejection(t, pilot) })
}

func expectNoRejection(t *testing.T, pilot *lab.Pilot) {
	t.Helper()
	if n := pilot.Metric("pilot_total_xds_rejects"); n > 0 {
		t.Errorf("clients rejected %v responses", n)
	}
}

// meshObject writes a YAML document for the object NAMESPACE/NAME.
func meshObject(kind, id, spec string) string {
	namespace, name, _ := strings.Cut(id, "/")
	return fmt.Sprintf("---\n{apiVersion: networking.istio.io/v1, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s}}\n",
		kind, name, namespace, spec)
}

func echoRoutes(routes ...string) string {
	return meshObject("VirtualService", "shop/echo", "hosts: [echo], "+httpRoutes(routes...))
}

func httpRoutes(routes ...string) string { return "http: [{" + strings.Join(routes, "}, {") + "}]" }

func echoSubsets(versions ...string) string {
	return meshObject("DestinationRule", "shop/echo", "host: echo, "+versionSubsets(versions...))
}

func versionSubsets(versions ...string) string {
	subsets := slices.Clone(versions)
	for i, version := range versions {
		subsets[i] = fmt.Sprintf("{name: %s, labels: {version: %[1]s}}", version)
	}
	return "subsets: [" + strings.Join(subsets, ", ") + "]"
}

func echoPolicy(policy string) string {
	return meshObject("DestinationRule", "shop/echo", "host: echo, trafficPolicy: {"+policy+"}")
}

// toSubset is the action of a route in the service's namespace, and toShopSubset that of one in any.
func toSubset(subset string) string {
	return fmt.Sprintf("route: [{destination: {host: echo, subset: %q}}]", subset)
}

func toShopSubset(subset string) string {
	return strings.Replace(toSubset(subset), "echo", fileHost("echo"), 1)
}

func subsetCluster(subset string) string {
	return fmt.Sprintf("outbound|%d|%s|%s", lab.Port, subset, fileHost("echo"))
}
