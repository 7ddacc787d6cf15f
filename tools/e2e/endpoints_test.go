package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// registryCase is one test's namespace, and an xDS client of a pilotd that it may share.
type registryCase struct {
	*lab.Namespace
	t     *testing.T
	pilot *lab.Pilot
	xds   *lab.XDS
}

func newRegistryCase(t *testing.T, ns *lab.Namespace, pilot *lab.Pilot) registryCase {
	return registryCase{ns, t, pilot, pilot.XDS(t, lab.XDSOptions{})}
}

// runRegistryCases runs the cases side by side on one pilotd.
func runRegistryCases(t *testing.T, cases map[string]func(registryCase)) {
	t.Parallel()
	pilot := lab.NewNamespace(t).StartPilot()
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newRegistryCase(t, lab.NewNamespace(t), pilot))
		})
	}
}

func (c registryCase) backend(name string) *lab.Backend { return lab.StartBackend(c.t, name) }

func (c registryCase) dial(host string) *lab.Client {
	return c.pilot.Dial(c.t, fmt.Sprintf("%s:%d", host, lab.Port))
}

// expect waits until a host's endpoints are exactly these backends, and calls reach them all.
func (c registryCase) expect(host string, backends ...*lab.Backend) {
	c.t.Helper()
	var addresses []string
	for _, b := range backends {
		addresses = append(addresses, b.Addr())
	}
	c.xds.ExpectEndpoints(lab.ClusterName(host), addresses...)
	client := c.dial(host)
	defer client.Close()
	if len(backends) == 0 {
		client.ExpectCode(codes.Unavailable)
	} else {
		client.Expect(backends...)
	}
}

// expectGone waits until a host that was served no longer is. It makes no call,
// because a new gRPC client takes 15 s to decide that a name does not exist.
func (c registryCase) expectGone(host string) {
	c.t.Helper()
	c.xds.ExpectEndpoints(lab.ClusterName(host))
}

// expectLocality waits until a host's one endpoint is in "region/zone/subzone".
func (c registryCase) expectLocality(host, address, want string) {
	c.t.Helper()
	lab.Eventually(c.t, func() error {
		l := c.xds.ExpectEndpoints(lab.ClusterName(host), address).GetEndpoints()[0].GetLocality()
		if got := l.GetRegion() + "/" + l.GetZone() + "/" + l.GetSubZone(); got != want {
			return fmt.Errorf("%s is in %s, want %s", address, got, want)
		}
		return nil
	})
}

// expectReport waits until one line of pilotd's log holds all the texts.
func (c registryCase) expectReport(texts ...string) {
	c.t.Helper()
	lab.Eventually(c.t, func() error {
	lines:
		for line := range strings.Lines(c.pilot.Log()) {
			for _, text := range texts {
				if !strings.Contains(line, text) {
					continue lines
				}
			}
			return nil
		}
		return fmt.Errorf("no line of the log has %q", texts)
	})
}

func echoSlice(name string, endpoints ...lab.Endpoint) lab.EndpointSlice {
	return lab.EndpointSlice{Name: name, Service: "echo", Endpoints: endpoints}
}

func TestEndpointSlices(t *testing.T) {
	runRegistryCases(t, map[string]func(registryCase){
		"deleting one slice": func(c registryCase) {
			a, b, d := c.backend("a"), c.backend("b"), c.backend("d")
			c.Put(lab.Service{Name: "echo"}, echoSlice("one", a.Endpoint(), b.Endpoint()), echoSlice("two", d.Endpoint(), b.Endpoint()))
			c.expect(c.Host("echo"), a, b, d)
			seen := len(c.xds.Responses(lab.EDS))
			c.Delete("EndpointSlice", "two")
			c.expect(c.Host("echo"), a, b)
			if pushes := len(c.xds.Responses(lab.EDS)) - seen; pushes != 1 {
				c.t.Errorf("the deletion took %d pushes, so the client saw some other state", pushes)
			}
		},
		"reused IP": func(c registryCase) {
			ip := lab.NewIP(lab.IPv4)
			address := netip.AddrPortFrom(ip, lab.Port).String()
			pod := func(name string) lab.Pod {
				return lab.Pod{Name: name, IPs: []netip.Addr{ip}, Labels: map[string]string{"istio-locality": name + ".z.s"}}
			}
			c.Put(lab.Service{Name: "echo"}, pod("x"), echoSlice("one", lab.Endpoint{IP: ip, Pod: "x"}))
			c.expectLocality(c.Host("echo"), address, "x/z/s")
			c.Put(pod("y"), echoSlice("one", lab.Endpoint{IP: ip, Pod: "y"}))
			c.expectLocality(c.Host("echo"), address, "y/z/s")
			c.Delete("Pod", "x")
			// Pod events keep their order, so this change shows that the deletion has been seen.
			moved := pod("y")
			moved.Labels["istio-locality"] = "y.z.later"
			c.Put(moved)
			c.expectLocality(c.Host("echo"), address, "y/z/later")
		},
		"every order of arrival": func(c registryCase) {
			for order := range 24 {
				name, ip := fmt.Sprint("s", order), lab.NewIP(lab.IPv4)
				node := c.Name + name
				objects := []lab.Object{
					lab.Service{Name: name},
					lab.EndpointSlice{Name: name, Service: name, Endpoints: []lab.Endpoint{{IP: ip, Pod: name}}},
					lab.Pod{Name: name, Node: node},
					lab.Node{Name: node, Region: "eu", Zone: name},
				}
				for digits := order; len(objects) > 0; { // order, read in the factorial number system
					i := digits % len(objects)
					digits /= len(objects)
					c.Put(objects[i])
					objects = append(objects[:i], objects[i+1:]...)
				}
				c.expectLocality(c.Host(name), netip.AddrPortFrom(ip, lab.Port).String(), "eu/"+name+"/")
			}
		},
		"unready and terminating": func(c registryCase) {
			ready, leaving, unready := c.backend("ready"), c.backend("leaving"), c.backend("unready")
			others := []lab.Endpoint{{IP: leaving.IP(), Terminating: true}, {IP: unready.IP(), Unready: true}}
			c.Put(lab.Service{Name: "echo"}, echoSlice("ready", ready.Endpoint()), echoSlice("others", others...))
			c.expect(c.Host("echo"), ready)
			c.Delete("EndpointSlice", "ready")
			c.expect(c.Host("echo"), leaving)
			others[0].Unready = true
			c.Put(echoSlice("others", others...))
			c.expect(c.Host("echo"))
		},
		"publishNotReadyAddresses": func(c registryCase) {
			a := c.backend("a")
			c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: echo},
  spec: {clusterIP: None, publishNotReadyAddresses: true, ports: [{name: grpc, port: 7070}]}}`)
			c.Put(echoSlice("one", lab.Endpoint{IP: a.IP(), Unready: true}))
			c.expect(c.Host("echo"), a)
		},
		"dual stack, listening on IPv4 only": func(c registryCase) {
			a, v6 := c.backend("a"), lab.NewIP(lab.IPv6)
			both := netip.AddrPortFrom(v6, lab.Port).String() + "," + a.Addr()
			service := lab.Service{Name: "echo", Selector: map[string]string{"app": "echo"}, Families: []lab.Family{lab.IPv6, lab.IPv4}}
			c.Put(service, echoSlice("v4", a.Endpoint()), echoSlice("v6", lab.Endpoint{IP: v6, Pod: "a"}))
			c.xds.ExpectEndpoints(lab.ClusterName(c.Host("echo")), both)
			c.dial(c.Host("echo")).Expect(a)
		},
		"single stack on a dual-stack pod": func(c registryCase) {
			a := lab.StartBackend(c.t, "a", lab.IPv6, lab.IPv4)
			c.Put(lab.Service{Name: "echo", Selector: map[string]string{"app": "echo"}, Families: []lab.Family{lab.IPv6}},
				lab.Pod{Name: "a", IPs: a.IPs}, echoSlice("v4", lab.Endpoint{IP: a.IPs[1], Pod: "a"}), echoSlice("v6", a.Endpoint()))
			c.expect(c.Host("echo"), a)
		},
		"named and unnamed ports": func(c registryCase) {
			a, b := lab.StartBackendAt(c.t, "a", 8080, lab.NewIP(lab.IPv4)), lab.StartBackendAt(c.t, "b", 9090, lab.NewIP(lab.IPv4))
			for service, port := range map[string]string{"named": "grpc", "unnamed": ""} {
				c.Put(lab.Service{Name: service, Ports: lab.Ports{port: lab.Port}, Headless: true})
				for _, backend := range []*lab.Backend{a, b} {
					c.Put(lab.EndpointSlice{
						Name: service + backend.Name, Service: service,
						Ports: lab.Ports{port: int32(backend.Port)}, Endpoints: []lab.Endpoint{backend.Endpoint()},
					})
				}
				c.expect(c.Host(service), a, b)
			}
		},
		"FQDN slice": func(c registryCase) {
			a := c.backend("a")
			c.Put(lab.Service{Name: "echo"}, echoSlice("one", a.Endpoint()))
			c.Apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: names, labels: {kubernetes.io/service-name: echo}},
  addressType: FQDN, ports: [{name: grpc, port: 7070}], endpoints: [{addresses: [db.example.com]}]}`)
			c.expectReport("EndpointSlice "+c.Name+"/names", "FQDN")
			c.expect(c.Host("echo"), a)
		},
		"ExternalName": func(c registryCase) {
			const alias = `{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: %s}}`
			a, outside := c.backend("a"), startLocalhostBackend(c.t)
			c.Deploy("echo", a)
			c.Apply(fmt.Sprintf(alias, c.Host("echo")+"."))
			c.dial(c.Host("alias")).Expect(a)
			c.Apply(fmt.Sprintf(alias, "localhost"))
			c.pilot.Dial(c.t, fmt.Sprintf("%s:%d", c.Host("alias"), outside.Port)).Expect(outside)
		},
	})
}

func startLocalhostBackend(t *testing.T) *lab.Backend {
	address := netip.MustParseAddrPort(lab.NewAddr())
	return lab.StartBackendAt(t, "localhost", address.Port(), address.Addr())
}

func TestAPIServerOutageKeepsEndpoints(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*lab.Relay){"cut": (*lab.Relay).Cut, "hang": (*lab.Relay).Hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := lab.NewNamespace(t)
			relay := lab.StartRelay(t, ns.Cluster.Addr)
			pilot := ns.NewPilot(relay.Addr)
			pilot.Start()
			c := newRegistryCase(t, ns, pilot)
			a, b := c.backend("a"), c.backend("b")
			c.Deploy("echo", a)
			c.Deploy("gone", a)
			c.expect(c.Host("gone"), a)
			client := c.dial(c.Host("echo"))
			client.Expect(a)
			load := client.StartLoad()

			outage(relay)
			c.Deploy("echo", b)
			c.Delete("Service", "gone")
			c.expectReport("cannot read from Kubernetes", "endpointslices")
			c.expect(c.Host("echo"), a)
			if status, body := c.pilot.Get("/ready"); status != http.StatusOK {
				t.Errorf("/ready gives %d %s while the last state is served", status, body)
			}

			relay.Restore()
			client.Expect(b)
			load.ExpectNoFailures()
			c.expectGone(c.Host("gone"))
		})
	}
}

func TestForbiddenKindIsNamedAndAwaited(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	grant := func(resources string) {
		ns.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
  rules: [{apiGroups: ["", discovery.k8s.io, networking.istio.io, security.istio.io], resources: [%[2]s], verbs: [list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s},
  subjects: [{kind: ServiceAccount, name: pilotd, namespace: %[1]s}]}`, ns.Name, resources))
	}
	grant("services, endpointslices, pods")
	pilot := lab.NewPilot(t, "--kubeconfig", ns.Cluster.Kubeconfig(t, lab.Access{Token: ns.Token("pilotd")}))
	pilot.Launch()
	registryCase{t: t, pilot: pilot}.expectReport("nodes", "403 Forbidden")
	if status, _ := pilot.Get("/ready"); status == http.StatusOK {
		t.Error("pilotd is ready without having listed Nodes")
	}
	grant(`"*"`)
	pilot.WaitReady()
}
