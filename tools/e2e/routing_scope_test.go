package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestRoutingScope(t *testing.T) {
	all := echoSubsets("v1", "v2", "v3")
	routesIn := func(namespace, fields, subset string) string {
		return meshObject("VirtualService", namespace+"/echo", "hosts: ["+fileHost("echo")+"], "+fields+httpRoutes(toShopSubset(subset)))
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"delegate": func(m *ruleMesh) {
			delegate := func(subset string) string {
				return meshObject("VirtualService", "team/part", httpRoutes("match: [{headers: {user: {exact: ann}}}], "+toShopSubset(subset)))
			}
			root := echoRoutes("match: [{uri: {exact: "+echo.Cacheable+"}}], delegate: {name: part, namespace: team}", toSubset("v1"))
			client := m.start(all, root, delegate("v2"))
			both := client.WithMethod(echo.Cacheable).WithHeaders("user", "ann")
			both.Expect(m.v2)
			client.WithMethod(echo.Cacheable).Expect(m.v1)
			client.WithHeaders("user", "ann").Expect(m.v1)
			m.save(all, root, delegate("v3"))
			both.Expect(m.v3)
		},
		"a host that only a VirtualService has": func(m *ruleMesh) {
			front := func(subset string) string {
				return meshObject("VirtualService", "shop/front", "hosts: [front.example.com], "+httpRoutes(toSubset(subset)))
			}
			m.start(all, front("v2"))
			client := m.pilot.Dial(m.T, "front.example.com:7070")
			client.Expect(m.v2)
			m.save(all, front("v3"))
			client.Expect(m.v3)
			m.save(all)
			client.ExpectCode(codes.Unavailable)
		},
		"exportTo": func(m *ruleMesh) {
			m.start(all, routesIn("shop", "exportTo: [., bank], ", "v2")).Expect(m.v2)
			m.dialIn("bank").Expect(m.v2)
			m.dialIn("other").Expect(m.v1, m.v2, m.v3)
		},
		"the client's namespace has the first say on routes": func(m *ruleMesh) {
			m.start(all, routesIn("shop", "", "v1"), routesIn("bank", "exportTo: [.], ", "v2"), routesIn("web", "", "v3")).Expect(m.v1)
			m.dialIn("bank").Expect(m.v2)
			m.dialIn("web").Expect(m.v3)
		},
		"DestinationRules of the client, the service, then the mesh": func(m *ruleMesh) {
			rule := func(namespace, version string) string {
				return meshObject("DestinationRule", namespace+"/echo", "host: "+fileHost("echo")+", subsets: [{name: it, labels: {version: "+version+"}}]")
			}
			routes, own, root := echoRoutes(toSubset("it")), rule("bank", "v1"), rule("istio-system", "v3")
			m.start(routes, own, rule("shop", "v2"), root)
			bank, other := m.dialIn("bank"), m.dialIn("other")
			bank.Expect(m.v1)
			other.Expect(m.v2)
			m.save(routes, own, root)
			other.Expect(m.v3)
			bank.Expect(m.v1)
		},
		"a short host is in the rule's namespace": func(m *ruleMesh) {
			inBank := meshObject("VirtualService", "bank/echo", "hosts: [echo], "+httpRoutes(toShopSubset("v3")))
			m.start(all, inBank, echoRoutes(toSubset("v2")))
			m.dialIn("bank").Expect(m.v2)
			m.pilot.DialAs(m.T, "echo:7070", bootstrap.Options{Namespace: "bank"}).Expect(m.v3)
		},
		"Sidecar": func(m *ruleMesh) {
			sidecar := func(hosts string) string {
				return meshObject("Sidecar", "bank/default", "egress: [{hosts: ["+hosts+"]}]")
			}
			routes := routesIn("web", "", "v2")
			shop, bank := m.start(all, routes, sidecar(`"shop/*", "web/*"`)), m.dialIn("bank")
			bank.Expect(m.v2)
			m.save(all, routes, sidecar(`"shop/*"`))
			bank.Expect(m.v1, m.v2, m.v3)
			m.save(all, routes, sidecar(`"./*"`))
			bank.ExpectCode(codes.Unavailable)
			shop.Expect(m.v2)
		},
	})
}

func TestRoutingOnKubernetes(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	first, second := lab.StartBackend(t, "first"), lab.StartBackend(t, "second")
	run := func(pod, version string, b *lab.Backend) lab.Endpoint {
		ns.Put(lab.Pod{Name: pod, IPs: b.IPs, Labels: map[string]string{"version": version}})
		return lab.Endpoint{IP: b.IP(), Pod: pod}
	}
	caller := lab.Pod{Name: "caller", IPs: lab.StartBackend(t, "caller").IPs, Labels: map[string]string{"track": "canary"}}
	ns.Put(lab.Service{Name: "echo"}, echoSlice("echo", run("x", "v1", first)), caller)
	ns.Apply(meshObject("DestinationRule", ns.Name+"/echo", "host: echo, "+versionSubsets("v1", "v2")) +
		meshObject("VirtualService", ns.Name+"/echo", "hosts: [echo], "+
			httpRoutes("match: [{sourceLabels: {track: canary}}], "+toSubset("v2"), toSubset("v1"))))
	pilot := ns.StartPilot()
	forbidRejections(t, pilot)
	stable := pilot.Dial(t, ns.Target("echo"))
	canary := pilot.DialAs(t, ns.Target("echo"), bootstrap.Options{Name: caller.Name, Namespace: ns.Name, IPs: caller.IPs})
	stable.Expect(first)
	canary.ExpectCode(codes.Unavailable)

	// x moves to another address, and y takes the one that it had.
	x, y := run("x", "v1", second), run("y", "v2", first)
	ns.Put(echoSlice("echo", x, y))
	stable.Expect(second)
	canary.Expect(first)
	ns.Delete("Pod", "x")
	ns.Put(echoSlice("echo", y))
	stable.ExpectCode(codes.Unavailable)
	canary.Expect(first)

	ns.Put(echoSlice("echo", run("z", "v1", second), y))
	caller.Labels = map[string]string{"track": "stable"}
	ns.Put(caller)
	canary.Expect(second)
	ns.Delete("VirtualService", "echo")
	stable.Expect(first, second)
}
