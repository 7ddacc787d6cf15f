package gen

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestMain(m *testing.M) {
	// The command line can still override these.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "25")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// specimen is an object's text. The kind "" is a MeshConfig.
type specimen struct {
	kind, namespace, name, spec string
}

// parse returns nil if pilotd would refuse the object.
func (s specimen) parse() *config.Object {
	var file config.File
	if s.kind == "" {
		file = config.ParseMeshConfig("mesh.yaml", testCluster, []byte(s.spec))
	} else {
		kind := config.Kinds[slices.IndexFunc(config.Kinds, func(k *config.Kind) bool { return k.Name == s.kind })]
		file = config.ParseFile("rule.yaml", testCluster, fmt.Appendf(nil,
			`{"apiVersion": "%s/v1", "kind": %q, "metadata": {"namespace": %q, "name": %q}, "spec": %s}`,
			kind.Group, s.kind, s.namespace, s.name, s.spec))
	}
	if len(file.Results) != 1 {
		return nil
	}
	return file.Results[0].Object
}

// seeds are valid objects that refer to each other, for mutation to start from.
var seeds = []specimen{
	{"", "", "", `{}`},
	{"VirtualService", "shop", "echo", `{hosts: [echo, front.example.com], http: [
		{match: [{uri: {prefix: /a}}], delegate: {name: part}},
		{match: [{uri: {prefix: /b}}], directResponse: {status: 404}},
		{match: [{withoutHeaders: {user: {exact: a}}}], retries: {attempts: 1}, fault: {abort: {httpStatus: 500}, delay: {fixedDelay: 1s}},
		 route: [{destination: {host: echo, subset: v1}, weight: 1}, {destination: {host: db.example.com}, weight: 1}]},
		{route: [{destination: {host: echo}}]}]}`},
	{"VirtualService", "shop", "part", `{http: [{match: [{}], route: [{destination: {host: pay.bank.svc.cluster.local}}]}]}`},
	{"DestinationRule", "shop", "echo", `{host: echo, trafficPolicy: {portLevelSettings: [{port: {number: 81}}]}, subsets: [
		{name: v1, labels: {version: v1}, trafficPolicy: {portLevelSettings: [{port: {number: 81}}]}},
		{name: v2, trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: "*", to: {eu/a/*: 99, "*": 1}}]}}}}]}`},
	{"DestinationRule", "istio-system", "all", `{host: "*", subsets: [{name: v1}], trafficPolicy: {portLevelSettings: [{port: {number: 80}}]}}`},
	{"ServiceEntry", "shop", "db", `{hosts: [db.example.com], resolution: DNS, ports: [{name: grpc, number: 80}],
		endpoints: [{address: a.example.com}, {address: 10.0.0.1}]}`},
	{"ServiceEntry", "bank", "db", `{hosts: [db.example.com], resolution: DNS_ROUND_ROBIN, ports: [{name: grpc, number: 80}]}`},
	{"Sidecar", "bank", "default", `{egress: [{hosts: ["*/*"]}]}`},
	{"PeerAuthentication", "istio-system", "mesh", `{mtls: {mode: STRICT}}`},
	{"PeerAuthentication", "shop", "v2", `{selector: {matchLabels: {version: v2}}, portLevelMtls: {80: {mode: DISABLE}}}`},
	{"AuthorizationPolicy", "shop", "allow", `{rules: [{from: [{source: {namespaces: [bank]}}], to: [{operation: {ports: ["80"]}}]}]}`},
	{"AuthorizationPolicy", "istio-system", "deny", `{action: DENY, rules: [{when: [{key: "request.headers[user]", values: [a]}]}]}`},
}

// mutablePaths leaves out what pilotd never reads, and would take most of the mutations.
func mutablePaths(spec proto.Message) []fieldPath {
	return slices.DeleteFunc(fieldPaths(spec.ProtoReflect().Descriptor(), nil), func(path fieldPath) bool {
		return slices.Contains([]string{
			"tcp", "tls", "ingress", "inbound_connection_pool", "extension_providers", "default_config", "config_sources", "ca",
		}, string(path[0].Name()))
	})
}

// drawObject mutates a seed many times, and keeps each mutation that leaves it valid.
func drawObject(t *rapid.T, seed specimen, paths []fieldPath) *config.Object {
	object := seed.parse()
	salt := rapid.Uint64().Draw(t, "salt")
	for _, batch := range rapid.SliceOfN(rapid.Uint64(), 0, 12).Draw(t, "mutations") {
		random := rand.New(rand.NewPCG(salt, batch))
		for range 4 {
			spec := proto.Clone(object.Spec)
			mutate(random, spec.ProtoReflect(), pick(random, paths...))
			text, err := protojson.Marshal(spec)
			next := seed
			next.spec = string(text)
			if err != nil {
				continue
			}
			if valid := next.parse(); valid != nil {
				object = valid
			}
		}
	}
	t.Logf("%s %s/%s: %v", seed.kind, seed.namespace, seed.name, protojson.MarshalOptions{}.Format(object.Spec))
	return object
}

func randomWorkload(random *rand.Rand) model.Workload {
	return model.Workload{
		Labels:   model.NewLabels(map[string]string{"version": pick(random, "v1", "v2")}),
		Locality: model.ParseLocality(pick(random, "", "eu/a", "eu/a", "eu/a/~weight-1", "eu/b", "us")),
		Weight:   pick[uint32](random, 0, 1, 4, math.MaxInt32, math.MaxUint32),
	}
}

// addServices gives two clusters the same Services, with endpoints whose addresses often collide.
func (m *testMesh) addServices(random *rand.Rand) {
	service := func(name, namespace string, ports ...model.Port) *model.Service {
		return &model.Service{
			ServiceKey: model.KubeServiceKey(name, namespace, testDomain), Origin: model.ObjectRef{Kind: "Service"}, Ports: ports,
			Distribution: pick(random, model.AnyEndpoint, model.PreferSameNode), SessionCookie: pick(random, "", "id", "id:/a"),
		}
	}
	grpc, alias := model.Port{Number: 80, Protocol: "GRPC"}, service("alias", "shop")
	alias.Resolution, alias.AliasFor = model.Alias, pick(random, "db.example.com", "outside.example.org", alias.Host)
	for _, s := range []*model.Service{service("echo", "shop", grpc, model.Port{Number: 81}), service("pay", "bank", grpc), alias} {
		for _, cluster := range []string{testCluster, "there"} {
			shard := &model.Shard{Service: s}
			for range random.IntN(6) * len(s.Ports) {
				e := model.Endpoint{
					ServicePort: pick(random, s.Ports...).Number, Port: 80, Workload: new(randomWorkload(random)),
					Health: pick(random, model.Ready, model.Ready, model.Terminating, model.Unready),
				}
				e.IP = netip.AddrFrom4([4]byte{10, 0, 0, byte(1 + random.IntN(8))})
				e.SecondIP = pick(random, netip.Addr{}, netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2"))
				shard.Endpoints = append(shard.Endpoints, e)
			}
			model.SortEndpoints(shard.Endpoints)
			m.shards[s.ServiceKey] = m.shards[s.ServiceKey].With(model.ShardKey{Provider: model.Kubernetes, Cluster: cluster}, shard, testCluster)
		}
	}
}

func TestNoValidConfigTroublesAClient(t *testing.T) {
	var paths [][]fieldPath
	for _, seed := range seeds {
		if seed.parse() == nil {
			t.Fatalf("the seed %v is not valid", seed)
		}
		paths = append(paths, mutablePaths(seed.parse().Spec))
	}
	served := map[string]bool{}
	targets := []string{"echo.shop:80", "echo.shop:81", "pay.bank", "alias.shop:80", "db.example.com:80", "front.example.com"}
	rapid.Check(t, func(t *rapid.T) {
		var objects []*config.Object
		for i, seed := range seeds {
			objects = append(objects, drawObject(t, seed, paths[i]))
		}
		mesh, random := newTestMesh(objects), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "services and clients"), 0))
		mesh.addServices(random)
		for _, namespace := range []string{"shop", pick(random, "bank", "istio-system")} {
			client := model.Proxy{Cluster: testCluster, Namespace: namespace, Workload: randomWorkload(random)}
			for _, target := range append(slices.Clip(targets), pick(random, oddHosts...)) {
				found, err := mesh.lintGRPC(client, target)
				served[target] = served[target] || found
				if err != nil {
					t.Fatalf("gRPC in %s: %v", namespace, err)
				}
				if err := mesh.lintJava(client, target); err != nil {
					t.Fatalf("Java in %s: %v", namespace, err)
				}
			}
			if err := mesh.lintServer(client); err != nil {
				t.Fatalf("a server in %s: %v", namespace, err)
			}
			if err := mesh.lintEnvoy(client); err != nil {
				t.Fatalf("Envoy in %s: %v", namespace, err)
			}
		}
	})
	for _, target := range targets {
		if !served[target] && !t.Failed() {
			t.Errorf("%s never had a listener, so nothing behind it was checked", target)
		}
	}
}

// Each withoutHeaders value doubles a match, and a delegate's routes repeat for each match that leads to it.
func TestRoutesFitInAResponse(t *testing.T) {
	const toEcho = "route: [{destination: {host: echo}}]"
	without := func(n, length int) string {
		var headers []string
		for i := range n {
			headers = append(headers, fmt.Sprintf("h%d: {exact: %s}", i, strings.Repeat("a", length)))
		}
		return "{withoutHeaders: {" + strings.Join(headers, ", ") + "}}"
	}
	for name, c := range map[string]struct {
		root, delegate string
		refused        bool
	}{
		"many short values": {root: "match: [" + without(9, 4) + "], " + toEcho},
		"many long values":  {root: "match: [" + without(12, 200) + "], " + toEcho, refused: true},
		"many destinations": {root: "match: [" + without(12, 1) + "], route: [" + strings.Repeat("{destination: {host: echo}, weight: 1}, ", 30) + "]", refused: true},
		"a delegate":        {root: "match: [" + without(6, 200) + "], delegate: {name: part}", delegate: "match: [" + without(6, 200) + "], "},
	} {
		t.Run(name, func(t *testing.T) {
			root := specimen{"VirtualService", "shop", "echo", "{hosts: [echo], http: [{" + c.root + "}]}"}.parse()
			if refused := root == nil; refused != c.refused {
				t.Fatalf("refused: %v, want %v", refused, c.refused)
			}
			if c.refused {
				return
			}
			mesh := newTestMesh([]*config.Object{root, specimen{"VirtualService", "shop", "part", "{http: [{" + c.delegate + toEcho + "}]}"}.parse()})
			mesh.addServices(rand.New(rand.NewPCG(0, 0)))
			if found, err := mesh.lintGRPC(model.Proxy{Namespace: "shop"}, "echo:80"); !found || err != nil {
				t.Errorf("has a listener: %v; faults: %v", found, err)
			}
		})
	}
}
