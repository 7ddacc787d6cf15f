package cache

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

var setRules = []string{
	`DestinationRule shop/all {host: "*.local", subsets: [{name: x}]}`,
	`DestinationRule shop/s0 {host: s0, subsets: [{name: x}, {name: y}], trafficPolicy: {loadBalancer: {simple: RANDOM}}}`,
	`DestinationRule shop/s1 {host: s1, trafficPolicy: {loadBalancer: {localityLbSetting: {failoverPriority: [kubernetes.io/hostname]}}}}`,
	`DestinationRule shop/s2 {host: s2, workloadSelector: {matchLabels: {kubernetes.io/hostname: n1}}, subsets: [{name: local}]}`,
	`VirtualService shop/s0 {hosts: [s0], http: [{route: [{destination: {host: s0, subset: x}}]}]}`,
	`Sidecar bank/default {egress: [{hosts: ["shop/s1.shop.svc.cluster.local"]}]}`,
	`PeerAuthentication istio-system/mesh {mtls: {mode: STRICT}}`,
}

// alone returns what a client should hold of a name, without the engine's cache.
func (e *Engine) alone(client model.Proxy, key resourceKey) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	spec := newDraft(e.current, &client, key, keptParts{}).spec
	if spec == nil {
		return nil
	}
	bytes, _, _ := gen.Build(nil, spec, e.shardsOf(spec))
	return bytes
}

func checkEnvoy(t *testing.T, e *Engine, c *envoy, status ads.StreamStatus) {
	t.Helper()
	if len(c.duplicates) > 0 {
		t.Fatalf("on %s, a response listed %q twice", c.client.Node, c.duplicates)
	}
	var want []string
	for host := range e.snapshot().Services.Matching("*") {
		want = append(want, resolverFor(&c.client, e.snapshot()).WildcardNames(xds.Cluster, host)...)
	}
	if got := slices.Sorted(maps.Keys(c.held[xds.Cluster])); !slices.Equal(got, slices.Compact(slices.Sorted(slices.Values(want)))) {
		t.Fatalf("on %s, it holds the clusters %q, want %q", c.client.Node, got, want)
	}
	for typ, names := range map[xds.Type][]string{xds.Cluster: want, xds.Endpoint: c.names[xds.Endpoint]} {
		var version ads.Version
		for _, name := range names {
			bytes := c.held[typ][name].bytes
			if !slices.Equal(bytes, e.alone(c.client, resourceKey{name, typ, true})) || typ == xds.Endpoint && c.warming[name] {
				t.Fatalf("on %s, delta %t: %s %s is stale, or warming: %t", c.client.Node, c.delta, typ, name, c.warming[name])
			}
			version ^= ads.NewResource(typ, name, bytes).Version()
		}
		if got, asked := status.Types[typ.String()]; asked && (got.Version != version.String() || got.Resources != len(names)) {
			t.Fatalf("on %s, delta %t: the status of %s is %+v, want %d resources of version %s", c.client.Node, c.delta, typ, got, len(names), version)
		}
	}
}

// Whatever happens to the mesh, and however late clients answer, each ends with what it would get alone.
func TestFollowersOfASetGetWhatTheyWouldAlone(t *testing.T) {
	for seed := range uint64(*setSeeds) {
		synctest.Test(t, func(t *testing.T) {
			t.Logf("seed %d", seed)
			random, e := rand.New(rand.NewPCG(seed, 0)), newEngine()
			e.define(4)
			server, conn := serve(t, e)
			clients := make([]*envoy, 4)
			for i := range clients {
				clients[i] = &envoy{delta: random.IntN(2) == 0, client: model.Proxy{
					Cluster: local.Cluster, Namespace: []string{"shop", "shop", "shop", "bank"}[i], Workload: model.Workload{Node: fmt.Sprint("n", i)},
				}}
				if random.IntN(2) == 0 {
					clients[i].routes = []string{clusterName("s0")}
				}
				clients[i].connect(conn)
				time.Sleep(time.Second) // The status lists streams by age.
			}
			applied := map[string]*config.Object{}
			for range 60 {
				disturb(random, e, conn, clients, applied)
			}
			converge(clients...)
			for i, status := range server.Status() {
				checkEnvoy(t, e, clients[i], status)
				clients[i].hangUp()
			}
			time.Sleep(time.Minute)
			e.locked(func() {
				if left := len(e.sets) + e.entries.Len() + e.resolutions.Len() + len(e.backlogs) + e.dependencies.Len(); left > 0 {
					t.Errorf("%d things are left behind", left)
				}
			})
		})
	}
}

var setSeeds = flag.Int("setSeeds", 60, "histories to try on shared sets")

func disturb(random *rand.Rand, e *Engine, conn *grpc.ClientConn, clients []*envoy, applied map[string]*config.Object) {
	service, at := fmt.Sprint("s", random.IntN(5)), random.IntN(len(clients))
	c := clients[at]
	switch n := random.IntN(40); {
	case n < 8:
		update := podsUpdate(service, random.IntN(3), 1+random.IntN(2))
		shard := update.Shards[serviceKey(service)]
		shard.Endpoints[0].Workload.Node, shard.Service.NodeLocal = "n1", random.IntN(6) == 0
		if random.IntN(8) == 0 {
			shard.Service.Resolution = model.DNS
		}
		e.UpdateShards(update)
	case n < 10:
		e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey(service): nil}})
	case n < 16:
		text := setRules[random.IntN(len(setRules))]
		change := config.Change{Old: applied[text]}
		if change.Old == nil {
			change.New = rule(text)
		}
		applied[text] = change.New
		e.applyChanges([]config.Change{change})
	case n < 17:
		c.connect(conn)
		copy(clients[at:], clients[at+1:])
		clients[len(clients)-1] = c
		time.Sleep(time.Millisecond)
	case n < 19:
		c.skips = clusterName(service)
		c.askForEndpoints()
	case n < 20:
		c.answer(&statuspb.Status{Message: "no"})
	default:
		c.answer(nil)
	}
}

func startFollowers(t *testing.T, e *Engine, count int) (*grpc.ClientConn, []*envoy) {
	_, conn := serve(t, e)
	clients := make([]*envoy, count)
	for i := range clients {
		clients[i] = &envoy{delta: i%2 == 0, client: model.Proxy{Namespace: "shop", Workload: model.Workload{Node: fmt.Sprint("n", i)}}}
		clients[i].connect(conn)
	}
	converge(clients...)
	return conn, clients
}

func (e *Engine) subscriptionCount() (count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for entry := range e.entries.All() {
		count += len(entry.subscribers)
	}
	return count
}

func TestAWildcardIsStoredOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.define(50)
		conn, clients := startFollowers(t, e, 10)
		expect := func(when string, services int) {
			converge(clients...)
			if got := e.subscriptionCount(); got != 2*services {
				t.Errorf("%s, ten Envoys have %d subscriptions to the clusters and endpoints of %d services", when, got, services)
			}
		}
		expect("at first", 50)
		e.define(60)
		expect("with more services", 60)
		e.apply(rule(`DestinationRule shop/all {host: "*.local", trafficPolicy: {loadBalancer: {simple: RANDOM}}}`))
		expect("after an edit", 60)
		before := clients[0].received
		for _, c := range clients {
			c.connect(conn)
		}
		expect("after reconnecting", 60)
		if again := clients[0].received - before; again > 0 {
			t.Errorf("a delta client was sent %d resources that it held", again)
		}
	})
}

func TestAFollowerThatRejectsTLSLosesOnlyItsOwnEndpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.define(3)
		_, clients := startFollowers(t, e, 4)
		e.apply(rule(`DestinationRule shop/s1 {host: s1, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}`))
		for _, c := range clients[:2] {
			c.answer(&statuspb.Status{Message: clusterName("s1") + ": unknown secret"})
		}
		converge(clients...)
		for i, c := range clients {
			for _, service := range []string{"s0", "s1"} {
				var held endpointv3.ClusterLoadAssignment
				err := proto.Unmarshal(c.held[xds.Endpoint][clusterName(service)].bytes, &held)
				if closed := len(held.GetEndpoints()) == 0; err != nil || closed != (i < 2 && service == "s1") {
					t.Errorf("client %d has lost the endpoints of %s: %t (%v)", i, service, closed, err)
				}
			}
		}
	})
}

func TestALargeSetIsSentInSeveralResponses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		for i := range 10 {
			e.UpdateShards(podsUpdate(fmt.Sprint("s", i), 0, 20_000))
		}
		_, clients := startFollowers(t, e, 2)
		for _, c := range clients {
			c.client.Cluster = local.Cluster
			checkEnvoy(t, e, c, ads.StreamStatus{})
		}
	})
}

func TestAFollowersRouteWaitsForItsCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.define(2)
		_, conn := serve(t, e)
		c := &envoy{client: model.Proxy{Namespace: "shop"}, routes: []string{clusterName("s0")}}
		c.connect(conn)
		converge(c)
		e.apply(rule(`DestinationRule shop/s0 {host: s0, subsets: [{name: x}]}`),
			rule(`VirtualService shop/s0 {hosts: [s0], http: [{route: [{destination: {host: s0, subset: x}}]}]}`))
		subset := "outbound|7070|x|" + serviceKey("s0").Host
		routed := func() bool { return strings.Contains(string(c.held[xds.Route][clusterName("s0")].bytes), subset) }
		for c.answer(nil) {
			if routed() && c.held[xds.Endpoint][subset].bytes == nil {
				t.Fatal("the route names a cluster that has no endpoints yet")
			}
		}
		if !routed() {
			t.Error("the route has not come, though its cluster is ready")
		}
	})
}

func TestAClusterThatReturnsAtOnceIsNeverRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.define(3)
		_, conn := serve(t, e)
		c := &envoy{delta: true, client: model.Proxy{Cluster: local.Cluster, Namespace: "shop"}, routes: []string{clusterName("s0")}}
		c.connect(conn)
		converge(c)
		e.UpdateShards(podsUpdate("s9", 0, 1))
		synctest.Wait() // The next response now waits for the answer to this one.
		e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey("s1"): nil}})
		e.UpdateShards(podsUpdate("s1", 0, 1))
		for c.answer(nil) {
			if c.held[xds.Cluster][clusterName("s1")].bytes == nil {
				t.Fatal("the cluster was removed")
			}
		}
		converge(c)
		checkEnvoy(t, e, c, ads.StreamStatus{})
	})
}

// mostInOneHold catches a session up, and returns the most subscriptions that began while the engine's mutex was held.
func mostInOneHold(s *session, first func()) (most int) {
	for step := first; ; step = s.catchUpOnBatch {
		before := s.engine.subscriptionCount()
		s.engine.locked(step)
		most = max(most, s.engine.subscriptionCount()-before)
		if !s.behind.Load() {
			return most
		}
	}
}

func TestNamesLeaveASetInBatches(t *testing.T) {
	const followers = 8
	for name, leave := range map[string]func(*session) int{
		"a follower goes alone": func(s *session) int { return mostInOneHold(s, s.goAlone) },
		"a Sidecar narrows the set": func(s *session) int {
			s.engine.inbox.queued = true // No rollout starts by itself.
			s.engine.applyChanges([]config.Change{{New: rule(`Sidecar shop/default {egress: [{hosts: ["./s1.shop.svc.cluster.local"]}]}`)}})
			s.engine.compile()
			return mostInOneHold(s, s.catchUpOnBatch)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := newEngine()
			e.define(batchSize + 100)
			startFollowers(t, e, followers)
			if most := leave(slices.Collect(maps.Keys(e.wildcards))[0]); most == 0 || most > batchSize+followers {
				t.Errorf("when %s, %d subscriptions begin in one hold", name, most)
			}
		})
	}
}
