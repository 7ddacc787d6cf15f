package cache

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// Each of these treats some clients differently from others.
var discriminatingRules = []string{
	`DestinationRule istio-system/all {host: "*.local", trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}`,
	`DestinationRule istio-system/own {host: "*.local", exportTo: ["."], trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST}}}`,
	`DestinationRule shop/zones {host: echo, subsets: [{name: v1}], trafficPolicy: {outlierDetection: {}}}`,
	`DestinationRule shop/nodes {host: "*.shop.svc.cluster.local", trafficPolicy: {loadBalancer: {localityLbSetting: {
		failoverPriority: [kubernetes.io/hostname, topology.istio.io/cluster, topology.istio.io/network, version]}}}}`,
	`DestinationRule bank/own {host: echo.shop.svc.cluster.local, trafficPolicy: {tls: {mode: SIMPLE}}}`,
	`DestinationRule bank/v1 {host: echo.shop.svc.cluster.local, workloadSelector: {matchLabels: {version: v1}}, subsets: [{name: v2}]}`,
	`VirtualService shop/echo {hosts: [echo], http: [
		{match: [{sourceLabels: {version: v2}}], timeout: 1s, route: [{destination: {host: echo, subset: v1}}]},
		{match: [{sourceNamespace: bank}], timeout: 2s, route: [{destination: {host: echo}}]}]}`,
	`VirtualService other/echo {hosts: [echo.shop.svc.cluster.local], exportTo: [".", bank], http: [{timeout: 3s, route: [{destination: {host: echo.shop.svc.cluster.local}}]}]}`,
	`Sidecar istio-system/default {egress: [{hosts: ["./*"]}]}`,
	`Sidecar bank/zoned {workloadSelector: {labels: {topology.kubernetes.io/zone: z1}}, egress: [{hosts: ["other/*"]}]}`,
	`PeerAuthentication shop/v1 {selector: {matchLabels: {version: v1}}, mtls: {mode: STRICT}}`,
	`PeerAuthentication istio-system/mesh {mtls: {mode: STRICT}}`,
	`AuthorizationPolicy bank/none {}`,
	`AuthorizationPolicy shop/v1 {selector: {matchLabels: {version: v1}}}`,
	`AuthorizationPolicy shop/v2 {selector: {matchLabels: {version: v2}}, action: DENY, rules: [{}]}`,
	`AuthorizationPolicy istio-system/zoned {selector: {matchLabels: {version: v2, topology.kubernetes.io/zone: z1}}}`,
	`Sidecar shop/default {egress: [{hosts: ["bank/*"]}]}`,
	`Sidecar bank/default {egress: [{hosts: ["shop/*"]}]}`,
	`VirtualService fourth/all {hosts: ["*.cluster.local"], http: [{delegate: {name: part, namespace: shop}}]}`,
	`VirtualService shop/part {http: [{timeout: 4s, route: [{destination: {host: echo}}]}]}`,
}

func drawClient(t *rapid.T) model.Proxy {
	return model.Proxy{
		Proxyless: pick(t, true, true, false), SendsSNI: pick(t, true, true, false),
		Cluster: pick(t, "east", "west"), Namespace: pick(t, "shop", "bank", "other", "fourth", "istio-system"),
		Families: pick(t, model.Families{IPv4: true}, model.Families{IPv6: true}),
		Workload: drawWorkload(t),
	}
}

func drawWorkload(t *rapid.T) model.Workload {
	return model.Workload{
		Labels:   model.NewLabels(map[string]string{"version": pick(t, "v1", "v2")}),
		Locality: model.Locality{Region: "r", Zone: pick(t, "z0", "z1")}, Network: pick(t, "near", "far"), Node: pick(t, "n0", "n1"),
	}
}

func subscribeToEcho(s *session) {
	s.mustSet(xds.Listener, []string{"echo:7070", "echo.shop:7070", "ghost.shop:7070", "xds.istio.io/grpc/lds/inbound/0.0.0.0:7070"}, true)
	s.mustSet(xds.Route, []string{clusterName("echo"), "inbound|7070|rbac|"}, true)
	s.mustSet(xds.Cluster, []string{xds.Wildcard, clusterName("echo")}, true)
	s.mustSet(xds.Endpoint, []string{clusterName("echo"), subsetName("v1")}, true)
}

// Sharing is invisible: whoever asked first, and whatever the rules were, a client holds what it would get alone.
func TestAClientGetsWhatItWouldAlone(t *testing.T) {
	var rules []*config.Object
	for _, text := range discriminatingRules {
		rules = append(rules, rule(text))
	}
	rapid.Check(t, func(t *rapid.T) {
		update := podsUpdate("echo", 0, 6)
		for _, endpoint := range update.Shards[serviceKey("echo")].Endpoints {
			*endpoint.Workload = drawWorkload(t)
		}
		gateways := pick(t, nil, []model.NetworkGateway{{Network: "far", Address: netip.MustParseAddrPort("192.0.2.1:15443")}})
		inForce := map[*config.Object]bool{}
		start := func() *Engine {
			e := newEngine()
			e.UpdateShards(update)
			e.apply(slices.Collect(maps.Keys(inForce))...)
			e.SetGateways(gateways)
			return e
		}
		e := start()
		clients := map[*recorder]model.Proxy{}
		for range 5 {
			client := drawClient(t)
			s, r := e.connect(client)
			subscribeToEcho(s)
			clients[r] = client

			for range 4 {
				object := pick(t, rules...)
				if inForce[object] {
					delete(inForce, object)
					e.applyChanges([]config.Change{{Old: object}})
				} else {
					inForce[object] = true
					e.apply(object)
				}
			}
			e.Flush()
			e.flush()
			for got, client := range clients {
				s, want := start().connect(client)
				subscribeToEcho(s)
				if !maps.EqualFunc(got.held, want.held, (*ads.Resource).Equal) {
					t.Fatalf("%+v holds %v, want %v", client, got.held, want.held)
				}
			}
		}
	})
}

func TestUsualRulesLeaveANameOneResolution(t *testing.T) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 3))
	e.apply(
		rule(`DestinationRule istio-system/all {host: "*.local", trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}`),
		rule(`DestinationRule shop/echo {host: echo, subsets: [{name: v1}]}`),
		rule(`VirtualService shop/echo {hosts: [echo], http: [{route: [{destination: {host: echo, subset: v1}}]}]}`),
		rule(`PeerAuthentication istio-system/mesh {mtls: {mode: STRICT}}`),
	)
	e.Flush()
	for i := range 20 {
		each := fmt.Sprint("own", i)
		s, _ := e.connect(model.Proxy{Proxyless: true, Cluster: each, Namespace: each, Workload: model.Workload{
			Name: each, Node: each, Network: each, Locality: model.Locality{Zone: each}, Labels: model.NewLabels(map[string]string{"app": each}),
		}})
		s.subscribe(xds.Listener, "echo.shop:7070")
		s.subscribe(xds.Route, clusterName("echo"))
		s.subscribe(xds.Cluster, subsetName("v1"))
		s.subscribe(xds.Endpoint, subsetName("v1"))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.resolutions.Len() != 4 || e.entries.Len() != 4 {
		t.Errorf("four names have %d resolutions and %d entries", e.resolutions.Len(), e.entries.Len())
	}
}

func TestAClientWhosePodIsRelabelledTakesNobodyAlong(t *testing.T) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 1))
	e.apply(rule(`VirtualService shop/echo {hosts: [echo], http: [{match: [{sourceLabels: {version: v2}}], timeout: 1s, route: [{destination: {host: echo}}]}]}`))
	e.Flush()
	workload := func(pod, version string) model.Workload {
		return model.Workload{Name: pod, Labels: model.NewLabels(map[string]string{"version": version})}
	}
	route := func(r *recorder) *ads.Resource { return r.get(xds.Route, clusterName("echo")) }
	connect := func(pod, version string) *recorder {
		s, r := e.connect(model.Proxy{Proxyless: true, Cluster: local.Cluster, Namespace: "shop", Workload: workload(pod, version)})
		s.subscribe(xds.Route, clusterName("echo"))
		return r
	}
	relabelled, v1, v2 := connect("a", "v1"), connect("b", "v1"), connect("c", "v2")
	e.options.Pods.UpdatePods(model.PodUpdate{Cluster: local.Cluster, Pods: map[model.PodKey]*model.Pod{
		{Namespace: "shop", Name: "a"}: {Workload: new(workload("a", "v2"))},
	}})
	if route(v1) == route(v2) || route(relabelled) != route(v2) || route(connect("d", "v1")) != route(v1) {
		t.Error("the routes do not follow the labels")
	}
}

// A client that has failed closed keeps a resolution alive, but not that resolution's entry.
func TestANewcomerNeverJoinsAnEntryThatHasEnded(t *testing.T) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 1))
	e.apply(rule(`DestinationRule shop/echo {host: echo, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}`))
	e.Flush()
	connect := func() *session {
		s, _ := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
		s.subscribe(xds.Endpoint, clusterName("echo"))
		return s
	}
	connect().reject(clusterName("echo"))
	connect().Close()

	newcomer := watchEndpoints(e, "shop", "echo")
	before := newcomer.get(xds.Endpoint, clusterName("echo"))
	e.UpdateShards(podsUpdate("echo", 1, 1))
	if newcomer.get(xds.Endpoint, clusterName("echo")).Equal(before) {
		t.Error("the newcomer's endpoints are stuck")
	}
}

// A service's selector tells which PeerAuthentications to read only while all of its workloads have those labels.
func TestAWorkloadOutsideItsServicesSelectorGetsItsOwnMode(t *testing.T) {
	e := newEngine()
	e.apply(rule(`PeerAuthentication shop/vm {selector: {matchLabels: {app: vm}}, mtls: {mode: STRICT}}`))
	e.Flush()
	s, _ := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
	s.subscribe(xds.Cluster, clusterName("echo"))
	for _, app := range []string{"echo", "vm", "echo"} {
		update := podsUpdate("echo", 0, 1)
		shard := update.Shards[serviceKey("echo")]
		shard.Service.Selector = model.NewLabels(map[string]string{"app": "echo"})
		shard.Endpoints[0].Workload.Labels = model.NewLabels(map[string]string{"app": app})
		e.UpdateShards(update)
		e.mu.Lock()
		cluster := s.subscriptions[xds.Cluster][clusterName("echo")].spec().(resolve.Cluster)
		if got := gen.UsesTLS(cluster, e.shardsOf(cluster)); got != (app == "vm") {
			t.Errorf("a workload of %s is called with TLS: %t", app, got)
		}
		e.mu.Unlock()
	}
}
