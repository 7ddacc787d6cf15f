package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// putNamedEndpoints lists backends in the slice of the Service db, each under its hostname.
func putNamedEndpoints(ns *lab.Namespace, byHostname map[string]*lab.Backend) {
	var endpoints []string
	for hostname, b := range byHostname {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%q], hostname: %s, targetRef: {kind: Pod, name: %s}}", b.IP(), hostname, b.Name))
	}
	ns.Apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db-ipv4, labels: {kubernetes.io/service-name: db}},
  addressType: IPv4, ports: [{name: grpc, port: %d}], endpoints: [%s]}`, lab.Port, strings.Join(endpoints, ", ")))
}

func TestWhichPodsAServiceReaches(t *testing.T) {
	runRegistryCases(t, map[string]func(registryCase){
		"internalTrafficPolicy": func(c registryCase) {
			a, b, vm := c.backend("a"), c.backend("b"), c.backend("vm")
			// One's node is known by its pod, and the other's only by the slice.
			c.Put(lab.Pod{Name: "a", Node: "one"}, lab.Pod{Name: "b"}, echoSlice("echo", a.Endpoint(), lab.Endpoint{IP: b.IP(), Pod: "b", Node: "two"}))
			c.Apply(c.workloadEntry("v1", vm, "echo"))
			putEchoService(c.Namespace, "", "selector: {app: echo}, internalTrafficPolicy: Local")
			dialOn := func(node, cluster string) *lab.Client {
				c.Put(lab.Pod{Name: "on-" + node, Node: node})
				return c.pilot.DialAs(c.t, c.Target("echo"), bootstrap.Options{Name: "on-" + node, Namespace: c.Name, ClusterID: cluster})
			}
			onOne := dialOn("one", "")
			onOne.Expect(a)
			dialOn("two", "").Expect(b)
			dialOn("three", "").ExpectCode(codes.Unavailable)
			c.dial(c.Host("echo")).ExpectCode(codes.Unavailable)
			explain := func(args ...string) func() lab.Result {
				return func() lab.Result {
					return askServer(c.t, c.pilot, append([]string{"explain", c.Target("echo")}, args...)...)
				}
			}
			expectLines(c.t, explain("--as", c.Name+"/on-one"), a.Addr()+"…priority 0", b.Addr()+"…another node")
			expectLines(c.t, explain(), a.Addr()+"…node is unknown")

			putEchoService(c.Namespace, "", "selector: {app: echo}, internalTrafficPolicy: Cluster")
			onOne.Expect(a, b, vm)
		},
		"a headless Service's pods by name": func(c registryCase) {
			zero, one, moved := c.backend("zero"), c.backend("one"), c.backend("moved")
			c.Put(lab.Service{Name: "db", Headless: true})
			putNamedEndpoints(c.Namespace, map[string]*lab.Backend{"db-0": zero, "db-1": one})
			client, later := c.dial("db-1."+c.Host("db")), c.dial("db-2."+c.Host("db"))
			client.Expect(one)
			later.ExpectCode(codes.Unavailable)
			c.dial(c.Host("db")).Expect(zero, one)
			for _, short := range []string{"db-0.db", "db-0.db:7070", "db-0.db." + c.Name + ":7070", "db-0.db." + c.Name + ".svc:7070"} {
				c.pilot.DialAs(c.t, short, bootstrap.Options{Namespace: c.Name}).Expect(zero)
			}
			c.Apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: primary}, spec: {type: ExternalName, externalName: db-0.%s}}", c.Host("db")))
			c.dial(c.Host("primary")).Expect(zero)

			putNamedEndpoints(c.Namespace, map[string]*lab.Backend{"db-0": zero, "db-1": moved, "db-2": one})
			client.Expect(moved)
			later.Expect(one)
		},
		"a headless Service selects no WorkloadEntry": func(c registryCase) {
			a, vm := c.backend("a"), c.backend("vm")
			selector := map[string]string{"app": "echo"}
			c.Apply(c.workloadEntry("v1", vm, "echo"))
			c.Put(lab.Service{Name: "echo", Selector: selector, Headless: true}, echoSlice("echo", a.Endpoint()), lab.Service{Name: "other", Selector: selector})
			c.expect(c.Host("other"), vm)
			c.expect(c.Host("echo"), a)
		},
		"a ServiceEntry finds a container's port by name": func(c registryCase) {
			putPod := func(name, containers string) *lab.Backend {
				b := lab.StartBackendAt(c.t, name, 17070, lab.NewIP(lab.IPv4))
				c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: db}}, spec: {%s},
  status: {phase: Running, podIP: "%[3]s", podIPs: [{ip: "%[3]s"}], conditions: [{type: Ready, status: "True"}]}}`, name, containers, b.IP()))
				return b
			}
			const named = "image: echo, ports: [{name: grpc, containerPort: 17070}]"
			a := putPod("a", "containers: [{name: app, "+named+"}]")
			b := putPod("b", "containers: [{name: app, image: echo}], initContainers: [{name: side, restartPolicy: Always, "+named+"}]")
			unnamed := c.backend("unnamed")
			c.Put(lab.Pod{Name: "unnamed", IPs: unnamed.IPs, Labels: map[string]string{"app": "db"}})
			c.expect(c.putEntry("db", "resolution: STATIC, workloadSelector: {labels: {app: db}}"), a, b, unnamed)
		},
		"the draining label": func(c registryCase) {
			a, b, vm := c.backend("a"), c.backend("b"), c.backend("vm")
			c.Deploy("echo", a, b)
			c.Apply(c.workloadEntry("v1", vm, "echo"))
			host := c.putEntry("db", "resolution: STATIC, workloadSelector: {labels: {app: echo}}")
			c.expect(c.Host("echo"), a, b, vm)
			c.Put(lab.Pod{Name: "b", IPs: b.IPs, Labels: map[string]string{"app": "echo", "istio.io/draining": "true"}})
			c.Apply(c.workloadEntry("v1", vm, `echo, istio.io/draining: "true"`))
			c.expect(c.Host("echo"), a)
			c.expect(host, a)
		},
	})
}

func TestAPodByNameHasItsServicesRuleAndTLS(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	m.ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	zero, one := m.startEcho().Serve(lab.Port), m.startEcho().Serve(lab.Port)
	m.ns.Put(lab.Service{Name: "db", Headless: true},
		lab.Pod{Name: zero.Name, ServiceAccount: "echo"}, lab.Pod{Name: one.Name, ServiceAccount: "echo"})
	putNamedEndpoints(m.ns, map[string]*lab.Backend{"db-0": zero, "db-1": one})
	caller := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{})
	caller.Dial("db-1." + m.ns.Target("db")).Expect(one)

	m.ns.Apply(meshObject("DestinationRule", m.ns.Name+"/db", "host: db, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: [spiffe://other]}}"))
	expectOutcome(t, func() error {
		client := caller.Dial("db-0." + m.ns.Target("db"))
		defer client.Close()
		return callBy(client)()
	}, "SAN")
}
