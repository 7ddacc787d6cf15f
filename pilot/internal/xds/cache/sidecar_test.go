package cache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func newSidecar(namespace, app string, delta bool) *envoy {
	return &envoy{delta: delta, client: model.Proxy{
		IsSidecar: true, SDS: true, Cluster: local.Cluster, Namespace: namespace, Workload: model.Workload{Labels: model.NewLabels(map[string]string{"app": app})},
	}}
}

// sidecarService has an address of its own, and selects the pods whose app is its name.
func sidecarService(number int, protocol string, pods int) model.ShardUpdate {
	name := fmt.Sprint("s", number)
	update := podsUpdate(name, 0, pods)
	service := update.Shards[serviceKey(name)].Service
	service.Ports[0].Protocol, service.Selector = protocol, model.NewLabels(map[string]string{"app": name})
	service.Addresses = []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([...]byte{10, 96, byte(number >> 8), byte(number)}), 32)}
	return update
}

var sidecarRules = []string{
	`DestinationRule shop/all {host: "*.local", subsets: [{name: x}]}`,
	`DestinationRule shop/s1 {host: s1, trafficPolicy: {connectionPool: {tcp: {maxConnections: 1}}}}`,
	`VirtualService shop/http {hosts: [s0], http: [{route: [{destination: {host: s2, subset: x}}]}]}`,
	`VirtualService shop/tcp {hosts: [s1], tcp: [{route: [{destination: {host: s3}}]}]}`,
	`VirtualService shop/name {hosts: [web.test, s4], http: [{route: [{destination: {host: s0}}]}]}`,
	`Sidecar bank/default {egress: [{hosts: ["shop/s1.shop.svc.cluster.local"]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}}`,
	`Sidecar shop/s1 {workloadSelector: {labels: {app: s1}}, ingress: [{port: {number: 1, protocol: HTTP}}], egress: [{port: {number: 7070}, captureMode: NONE, hosts: ["./*"]}]}`,
	`DestinationRule shop/own {host: s2, workloadSelector: {matchLabels: {app: s0}}, subsets: [{name: own}]}`,
	`Telemetry shop/s1 {selector: {matchLabels: {app: s1}}, accessLogging: [{providers: [{name: envoy}]}]}`,
	`PeerAuthentication shop/s0 {selector: {matchLabels: {app: s0}}, portLevelMtls: {7070: {mode: STRICT}}}`,
	`AuthorizationPolicy shop/s0 {selector: {matchLabels: {app: s0}}}`,
}

func disturbSidecars(random *rand.Rand, e *Engine, applied map[string]*config.Object) {
	number := random.IntN(5)
	key := serviceKey(fmt.Sprint("s", number))
	switch n := random.IntN(10); {
	case n < 5:
		update := sidecarService(number, []string{"HTTP", "TCP", "TLS", ""}[random.IntN(4)], random.IntN(3))
		switch service := update.Shards[key].Service; random.IntN(6) {
		case 0:
			service.Headless, service.Addresses = true, nil
		case 1:
			service.Resolution, service.AliasFor = model.Alias, serviceKey("s0").Host
		case 2:
			service.Ports[0].TargetNumber = 8080
		}
		e.UpdateShards(update)
	case n < 6:
		e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{key: nil}})
	default:
		text := sidecarRules[random.IntN(len(sidecarRules))]
		change := config.Change{Old: applied[text]}
		if change.Old == nil {
			change.New = rule(text)
		}
		applied[text] = change.New
		e.applyChanges([]config.Change{change})
	}
}

// checkSidecar wants all that a client would get from scratch, nothing else, and every cluster that it is led to.
func checkSidecar(t *testing.T, e *Engine, c *envoy) {
	t.Helper()
	snapshot := e.snapshot()
	want := [xds.NumTypes][]string{xds.Endpoint: c.names[xds.Endpoint], xds.Route: c.names[xds.Route]}
	for _, host := range slices.AppendSeq([]string{resolve.NoHost}, snapshot.Services.Matching("*")) {
		for _, typ := range [...]xds.Type{xds.Cluster, xds.Listener} {
			want[typ] = append(want[typ], resolverFor(&c.client, snapshot).WildcardNames(typ, host)...)
		}
	}
	for typ := range xds.NumTypes {
		held := maps.Clone(c.held[typ])
		for _, name := range want[typ] {
			key := resourceKey{name, typ, !typ.HasWildcard()}
			if !slices.Equal(c.held[typ][name].bytes, e.alone(c.client, key)) {
				t.Fatalf("in %s, delta %t: %s %s is stale", c.client.Namespace, c.delta, typ, name)
			}
			delete(held, name)
			if spec, leads := newDraft(snapshot, &c.client, key, keptParts{}).spec.(resolve.Leading); leads {
				for _, cluster := range spec.Clusters() {
					if c.held[xds.Cluster][cluster.String()].bytes == nil {
						t.Fatalf("in %s, %s %s leads to %s, which is missing", c.client.Namespace, typ, name, cluster)
					}
				}
			}
		}
		if len(held) > 0 || len(c.duplicates) > 0 {
			t.Fatalf("in %s, of %s, it still holds %q, and was sent %q twice", c.client.Namespace, typ, slices.Collect(maps.Keys(held)), c.duplicates)
		}
	}
}

// trySidecarHistories takes some clients through a random history for each seed, checks them, and wants nothing left once they have gone.
func trySidecarHistories(t *testing.T, steps int, newClients func() []*envoy, check func(*testing.T, *Engine, *envoy)) {
	for seed := range uint64(*setSeeds) {
		synctest.Test(t, func(t *testing.T) {
			t.Logf("seed %d", seed)
			random, e := rand.New(rand.NewPCG(seed, 0)), newEngine()
			_, conn := serve(t, e)
			clients := newClients()
			for _, c := range clients {
				c.connect(conn)
			}
			applied := map[string]*config.Object{}
			for range steps {
				switch c, n := clients[random.IntN(len(clients))], random.IntN(30); {
				case n == 0:
					c.listenersFirst = c.client.OnDemand && random.IntN(2) == 0
					c.connect(conn)
				case n < 3 && c.client.OnDemand:
					c.demand(random.IntN(6))
				case n < 12:
					disturbSidecars(random, e, applied)
				default:
					c.answer(nil)
				}
			}
			converge(clients...)
			for _, c := range clients {
				check(t, e, c)
				c.hangUp()
			}
			time.Sleep(time.Minute)
			e.locked(func() {
				if left := len(e.sets) + e.entries.Len() + e.resolutions.Len() + len(e.backlogs) + e.dependencies.Len() +
					len(e.leading.pieces) + len(e.leading.entries) + e.unknownNames; left > 0 {
					t.Errorf("%d things are left behind", left)
				}
			})
		})
	}
}

func TestSidecarsEndWithWhatTheyWouldGetFromScratch(t *testing.T) {
	trySidecarHistories(t, 80, func() []*envoy {
		return []*envoy{newSidecar("shop", "s0", true), newSidecar("shop", "s0", false), newSidecar("shop", "s1", true), newSidecar("bank", "s0", true)}
	}, checkSidecar)
}

// Envoy closes a connection, or answers 503, if a listener or a route leads to a cluster that it lacks.
func TestASidecarIsNeverLedToAClusterThatItLacks(t *testing.T) {
	for protocol, route := range map[string]string{"HTTP": "http", "TCP": "tcp"} {
		synctest.Test(t, func(t *testing.T) {
			e := newEngine()
			e.UpdateShards(sidecarService(0, protocol, 1))
			_, conn := serve(t, e)
			c := newSidecar("shop", "client", true)
			c.connect(conn)
			converge(c)
			subset := "outbound|7070|x|" + serviceKey("s0").Host
			follow := func(changes ...config.Change) (led bool) {
				e.applyChanges(changes)
				for c.answer(nil) {
					led = c.mentions(xds.Listener, subset) || c.mentions(xds.Route, subset)
					if led && (c.held[xds.Cluster][subset].bytes == nil || c.held[xds.Endpoint][subset].bytes == nil) {
						t.Fatalf("over %s, it is led to a cluster that is not ready", protocol)
					}
				}
				return led
			}
			subsets := rule(`DestinationRule shop/s0 {host: s0, subsets: [{name: x}]}`)
			routes := rule(`VirtualService shop/s0 {hosts: [s0], ` + route + `: [{route: [{destination: {host: s0, subset: x}}]}]}`)
			if !follow(config.Change{New: subsets}, config.Change{New: routes}) || follow(config.Change{Old: subsets}, config.Change{Old: routes}) {
				t.Errorf("over %s, it has not followed the rules", protocol)
			}
			if c.held[xds.Cluster][subset].bytes != nil {
				t.Errorf("over %s, it has kept a cluster that is gone", protocol)
			}
		})
	}
}

func TestAnEditSparesASidecarsRoutesToAnUnreadSource(t *testing.T) {
	for _, delta := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			far, before, after := model.ShardKey{Provider: local.Provider, Cluster: "far"}, newEngine(), newEngine()
			before.UpdateShards(sidecarService(0, "HTTP", 1))
			before.UpdateShards(sidecarService(1, "HTTP", 1))
			after.ExpectSource(far)
			after.UpdateShards(sidecarService(0, "HTTP", 1))
			before.UpdateShards(sidecarService(2, "HTTP", 1))
			after.UpdateShards(sidecarService(2, "HTTP", 1))
			c := newSidecar("shop", "client", delta)
			for _, e := range []*Engine{before, after} {
				_, conn := serve(t, e)
				c.connect(conn)
				converge(c)
			}
			leadsToUnread := func() bool { return c.mentions(xds.Route, "outbound|7070||"+serviceKey("s1").Host) }
			after.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey("s2"): nil}})

			for _, name := range []string{"first-edit", "second-edit"} {
				after.applyChanges([]config.Change{{New: rule(`VirtualService shop/s0 {hosts: [s0], http: [{name: ` + name + `, route: [{destination: {host: s0}}]}]}`)}})
				converge(c)
				if !c.mentions(xds.Route, name) || !leadsToUnread() {
					t.Fatalf("delta %t: has the %s: %t; has the unread host: %t", delta, name, c.mentions(xds.Route, name), leadsToUnread())
				}
			}
			if c.mentions(xds.Route, serviceKey("s2").Host) {
				t.Errorf("delta %t: it has routes to a service that was seen to go", delta)
			}
			after.UpdateShards(model.ShardUpdate{Key: far, Complete: true})
			converge(c)
			checkSidecar(t, after, c)
		})
	}
}
