package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// placePod puts a pod on the node of a locality, which is written "region/zone".
func placePod(ns *lab.Namespace, pod lab.Pod, locality string) {
	region, zone, _ := strings.Cut(locality, "/")
	pod.Node = ns.Name + "-" + region + "-" + zone
	ns.Put(lab.Node{Name: pod.Node, Region: region, Zone: zone}, pod)
}

func placeBackend(t *testing.T, ns *lab.Namespace, name, locality string) *lab.Backend {
	b := lab.StartBackend(t, name)
	placePod(ns, lab.Pod{Name: name, IPs: b.IPs, Labels: map[string]string{"name": name}}, locality)
	return b
}

// listBackends makes these the endpoints of the Service "echo".
func listBackends(ns *lab.Namespace, backends ...*lab.Backend) {
	slice := echoSlice("echo")
	for _, b := range backends {
		slice.Endpoints = append(slice.Endpoints, b.Endpoint())
	}
	ns.Put(slice)
}

func putEchoService(ns *lab.Namespace, annotations, spec string) {
	ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: echo, annotations: {%s}},
  spec: {ports: [{name: grpc, port: %d}], %s}}`, annotations, lab.Port, spec))
}

func putLocalityRule(ns *lab.Namespace, setting string) {
	ns.Apply(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: echo},
  spec: {host: echo, trafficPolicy: {loadBalancer: {localityLbSetting: ` + setting + `}}}}`)
}

func inZone(zone string) bootstrap.Options {
	return bootstrap.Options{Locality: bootstrap.Locality{Region: "eu", Zone: zone}}
}

func meshConfigFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, file, content)
	return file
}

// spread is the Service "echo" with backends in eu/a, eu/b, us/a and ap/a.
type spread struct {
	registryCase
	near, nextZone, us, ap *lab.Backend
}

func newSpread(c registryCase) spread {
	place := func(name, locality string) *lab.Backend { return placeBackend(c.t, c.Namespace, name, locality) }
	s := spread{c, place("near", "eu/a"), place("next-zone", "eu/b"), place("us", "us/a"), place("ap", "ap/a")}
	putEchoService(c.Namespace, "", "")
	listBackends(c.Namespace, s.all()...)
	return s
}

func (s spread) all() []*lab.Backend { return []*lab.Backend{s.near, s.nextZone, s.us, s.ap} }

func (s spread) dialFrom(options bootstrap.Options) *lab.Client {
	return s.pilot.DialAs(s.t, s.Target("echo"), options)
}

// expectTiers takes away one tier after another, and expects a client in eu/a to move to the next.
func (s spread) expectTiers(tiers ...[]*lab.Backend) {
	s.t.Helper()
	client := s.dialFrom(inZone("a"))
	for i, tier := range tiers {
		listBackends(s.Namespace, slices.Concat(tiers[i:]...)...)
		client.Expect(tier...)
	}
}

func tier(backends ...*lab.Backend) []*lab.Backend { return backends }

// localitySettings pairs each kind of localityLbSetting with a check of its effect.
var localitySettings = map[string]struct {
	setting string
	check   func(spread)
}{
	"failover": {`{failover: [{from: eu, to: us}]}`, func(s spread) {
		s.expectTiers(tier(s.near), tier(s.nextZone), tier(s.us), tier(s.ap))
	}},
	"failoverPriority": {`{failoverPriority: [topology.kubernetes.io/region, name=next-zone]}`, func(s spread) {
		s.expectTiers(tier(s.nextZone), tier(s.near), tier(s.us, s.ap))
	}},
	"distribute": {`{distribute: [{from: eu/a/*, to: {eu/b/*: 80, us/*: 20}}]}`, func(s spread) {
		client := s.dialFrom(inZone("a"))
		client.Expect(s.nextZone, s.us)
		counts, err := client.Tally(400)
		// The bounds are six standard deviations from 80.
		if n := counts["us"]; err != nil || n < 32 || n > 128 || counts["next-zone"] != 400-n {
			s.t.Errorf("got %v, %v; want 80%% in eu/b and 20%% in us", counts, err)
		}
		s.dialFrom(inZone("b")).Expect(s.all()...)
	}},
}

func TestLocalityByServiceAndRule(t *testing.T) {
	const annotation = "networking.istio.io/traffic-distribution: "
	cases := map[string]func(registryCase){
		"trafficDistribution and the annotations": func(c registryCase) {
			s := newSpread(c)
			client := s.dialFrom(inZone("a"))
			client.Expect(s.all()...)
			putEchoService(c.Namespace, "", "trafficDistribution: PreferSameZone")
			client.Expect(s.near)
			s.dialFrom(bootstrap.Options{}).Expect(s.all()...)
			putEchoService(c.Namespace, annotation+"Nearby", "")
			client.Expect(s.all()...)
			c.pilot.ExpectBody("/debug/findings", "Nearby")
			c.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, annotations: {%sPreferClose}}}", c.Name, annotation))
			client.Expect(s.near)

			twin := lab.StartBackend(c.t, "twin")
			c.Put(lab.Node{Name: c.Name + "-twin", Region: "eu", Zone: "a"}, lab.Pod{Name: "twin", Node: c.Name + "-twin"}, lab.Pod{Name: "caller", Node: c.Name + "-twin"})
			listBackends(c.Namespace, append(s.all(), twin)...)
			caller := s.dialFrom(bootstrap.Options{Name: "caller", Namespace: c.Name})
			caller.Expect(s.near, twin)
			putEchoService(c.Namespace, annotation+"PreferSameNode", "")
			caller.Expect(twin)
		},
		"a client's pod overrules its bootstrap": func(c registryCase) {
			s := newSpread(c)
			putLocalityRule(c.Namespace, "{enabled: true}")
			options := inZone("a")
			options.Name, options.Namespace = "caller", c.Name
			client := s.dialFrom(options)
			client.Expect(s.near)
			placePod(c.Namespace, lab.Pod{Name: "caller"}, "us/a")
			client.Expect(s.us)
			client.Close()
			s.dialFrom(options).Expect(s.us)
		},
	}
	for name, tc := range localitySettings {
		cases[name] = func(c registryCase) {
			putLocalityRule(c.Namespace, tc.setting)
			tc.check(newSpread(c))
		}
	}
	runRegistryCases(t, cases)
}

func TestLocalityByMeshConfig(t *testing.T) {
	t.Parallel()
	ns, file := lab.NewNamespace(t), meshConfigFile(t, "{}")
	s := newSpread(newRegistryCase(t, ns, ns.StartPilot("--meshConfig", file)))
	for _, tc := range localitySettings {
		saveFile(t, file, "localityLbSetting: "+tc.setting)
		listBackends(ns, s.all()...)
		tc.check(s)
	}
}

func TestAZoneSharesOneResourceAndTiersLeaveNoGap(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	s := newSpread(newRegistryCase(t, ns, ns.StartPilot()))
	putLocalityRule(ns, "{enabled: true}")
	client := s.dialFrom(inZone("a"))
	client.Expect(s.near)
	expectEncoded := func(want float64) {
		t.Helper()
		lab.Eventually(t, func() error {
			if got := s.pilot.Metric("pilotd_encoded_resources"); got != want {
				return fmt.Errorf("%v encoded resources, want %v", got, want)
			}
			return nil
		})
	}
	for i := range 3 {
		name := fmt.Sprint("caller", i)
		ns.Put(lab.Node{Name: ns.Name + name, Region: "eu", Zone: "a"}, lab.Pod{Name: name, Node: ns.Name + name, Labels: map[string]string{"name": name}})
		s.dialFrom(bootstrap.Options{Name: name, Namespace: ns.Name}).Expect(s.near)
	}
	expectEncoded(4) // a listener, a route, a cluster and its endpoints
	s.dialFrom(inZone("b")).Expect(s.nextZone)
	expectEncoded(5)

	placePod(ns, lab.Pod{Name: "watcher"}, "eu/a")
	node := lab.GRPCNode(ns.Name)
	node.Id = "sidecar~127.0.0.1~watcher." + ns.Name + "~" + ns.Name + ".svc.cluster.local"
	watcher := s.pilot.XDS(t, lab.XDSOptions{Node: node})
	listBackends(ns, s.near, s.us)
	priorities := map[string]uint32{}
	for _, group := range watcher.ExpectEndpoints(lab.ClusterName(ns.Host("echo")), s.near.Addr(), s.us.Addr()).GetEndpoints() {
		priorities[group.GetLocality().GetRegion()] = group.GetPriority()
	}
	if diff := cmp.Diff(map[string]uint32{"eu": 0, "us": 1}, priorities); diff != "" {
		t.Errorf("priorities (-want +got):\n%s", diff)
	}
	s.near.Stop()
	client.Expect(s.us)
	if rejects := s.pilot.Metric("pilot_total_xds_rejects"); rejects != 0 {
		t.Errorf("clients rejected %v responses", rejects)
	}
}

func TestFailoverToZoneRegionAndOtherClusterAndBack(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	near, nextZone, far := placeBackend(t, local, "near", "eu/a"), placeBackend(t, local, "next-zone", "eu/b"), placeBackend(t, west, "far", "us/a")
	putEchoService(local, "", "trafficDistribution: PreferSameZone")
	putEchoService(west, "", "")
	listBackends(local, near, nextZone)
	listBackends(west, far)
	local.Apply(printedSecret(t, runRemoteSecret(t, west, "--duration", "1h")))
	pilot := local.StartPilot("--namespace", local.Name)
	pilot.Dial(t, local.Target("echo")).Expect(near, nextZone, far)

	client := pilot.DialAs(t, local.Target("echo"), inZone("a"))
	load := client.StartLoad()
	client.Expect(near)
	for _, step := range []struct {
		local []*lab.Backend
		want  *lab.Backend
	}{{tier(nextZone), nextZone}, {nil, far}, {tier(nextZone), nextZone}, {tier(near, nextZone), near}} {
		listBackends(local, step.local...)
		client.Expect(step.want)
	}
	load.ExpectNoFailures()
}

func TestClusterLocalHosts(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	system := local.Cluster.Namespace(t, "kube-system")
	a, b := lab.StartBackend(t, local.Name+"-a"), lab.StartBackend(t, local.Name+"-b")
	local.Deploy("echo", a)
	system.Deploy(local.Name, a)
	west.Deploy("echo", b)
	west.Cluster.Namespace(t, system.Name).Deploy(local.Name, b)
	local.Apply(printedSecret(t, runRemoteSecret(t, west, "--duration", "1h")))
	file := meshConfigFile(t, "{}")
	pilot := local.StartPilot("--namespace", local.Name, "--meshConfig", file)

	echo, echoFromWest := pilot.Dial(t, local.Target("echo")), pilot.DialAs(t, local.Target("echo"), bootstrap.Options{ClusterID: "west"})
	inSystem := pilot.Dial(t, system.Target(local.Name))
	echo.Expect(a, b)
	inSystem.Expect(a)
	pilot.DialAs(t, system.Target(local.Name), bootstrap.Options{ClusterID: "west"}).Expect(b)

	saveFile(t, file, fmt.Sprintf(`serviceSettings:
- {settings: {clusterLocal: true}, hosts: [%q]}
- {settings: {clusterLocal: false}, hosts: [%q]}`, local.Host("*"), system.Host(local.Name)))
	echo.Expect(a)
	echoFromWest.Expect(b)
	inSystem.Expect(a, b)
}

func TestViewIsTheSameWhicheverClusterCameFirst(t *testing.T) {
	t.Parallel()
	local, west := namespaceInBoth(t)
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	clusterAt := func(port int) string { return fmt.Sprintf("outbound|%d||%s", port, local.Host("echo")) }
	define := func(ns *lab.Namespace, backend *lab.Backend, ports, targets lab.Ports) {
		ns.Put(lab.Service{Name: "echo", Ports: ports}, lab.EndpointSlice{Name: "echo", Service: "echo", Ports: targets, Endpoints: []lab.Endpoint{backend.Endpoint()}})
	}
	secret := printedSecret(t, runRemoteSecret(t, west, "--duration", "1h"))

	define(west, b, lab.Ports{"grpc": 8080, "grpc-west": 9090}, lab.Ports{"grpc": lab.Port, "grpc-west": lab.Port})
	local.Apply(secret)
	remoteFirst := local.StartPilot("--namespace", local.Name)
	views := []*lab.XDS{remoteFirst.XDS(t, lab.XDSOptions{})}
	views[0].ExpectEndpoints(clusterAt(8080), b.Addr())
	define(local, a, nil, nil)

	other := lab.NewNamespace(t)
	localFirst := local.StartPilot("--namespace", other.Name)
	views = append(views, localFirst.XDS(t, lab.XDSOptions{}))
	views[1].ExpectEndpoints(clusterAt(lab.Port), a.Addr())
	other.Apply(strings.Replace(secret, "namespace: "+local.Name, "namespace: "+other.Name, 1))

	clusters := []string{clusterAt(lab.Port), clusterAt(8080), clusterAt(9090)}
	for _, view := range views {
		view.ExpectEndpoints(clusters[0], a.Addr(), b.Addr())
		view.ExpectEndpoints(clusters[1], a.Addr(), b.Addr())
		view.ExpectEndpoints(clusters[2], b.Addr())
		view.Subscribe(lab.CDS, clusters...)
		view.ExpectNames(lab.CDS, clusters...)
	}
	for _, typ := range []lab.Type{lab.CDS, lab.EDS} {
		if diff := cmp.Diff(views[0].Held(typ), views[1].Held(typ), protocmp.Transform()); diff != "" {
			t.Errorf("the views differ (-remote first +local first):\n%s", diff)
		}
	}
	remoteFirst.Dial(t, local.Target("echo")).Expect(a, b)
}
