package cache

import (
	"flag"
	"maps"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // The command line can still override it.
		panic(err)
	}
	os.Exit(m.Run())
}

var (
	someKeys  = []model.ShardKey{local, {Provider: model.Kubernetes, Cluster: "west"}, {Provider: model.External, Cluster: "east"}}
	someHosts = []string{serviceKey("a").Host, serviceKey("b").Host, "a.shop", "api.example.com"}
	someNames = [xds.NumTypes][]string{
		xds.Listener: {"*", "a", "a:80", "a.shop:80", "b.shop.svc:81", "api.example.com:80", serviceKey("a").Host + ":80"},
		xds.Cluster:  append([]string{"*"}, someClusters()...),
		xds.Endpoint: someClusters(),
		xds.Route:    someClusters(),
	}
	someClients = []model.Proxy{
		{Proxyless: true, Namespace: "shop"}, {Proxyless: true, Namespace: "other"}, {Namespace: "shop"},
	}
)

func someClusters() (names []string) {
	for _, host := range someHosts {
		names = append(names, "outbound|80||"+host, "outbound|81||"+host)
	}
	return names
}

func pick[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

func drawShard(t *rapid.T, key model.ServiceKey) *model.Shard {
	if pick(t, true, false, false, false) {
		return nil
	}
	shard := &model.Shard{}
	if pick(t, true, true, true, false) {
		shard.Service = &model.Service{
			ServiceKey: key,
			Origin:     model.ObjectRef{Kind: pick(t, "Service", "ServiceEntry")},
			Created:    time.Unix(pick[int64](t, 1, 2), 0),
			Ports:      pick(t, []model.Port{{Number: 80, Name: "grpc"}}, []model.Port{{Number: 81, Name: "grpc"}}, []model.Port{{Number: 80}, {Number: 81}}),
			Resolution: pick(t, model.Static, model.Static, model.DNS, model.Alias),
			AliasFor:   pick(t, someHosts...),
			ExportTo:   pick(t, nil, nil, model.ExportTo{"."}),
		}
	}
	for range pick(t, 0, 1, 3) {
		shard.Endpoints = append(shard.Endpoints, model.Endpoint{
			Address: pick(t, model.Address{Hostname: "vm.example.com"},
				model.Address{IP: netip.MustParseAddr("10.0.0.1")}, model.Address{IP: netip.MustParseAddr("10.0.0.2")}),
			ServicePort: pick[uint16](t, 80, 81), Port: 8080,
			Health:   pick(t, model.Ready, model.Terminating, model.Unready),
			Workload: &model.Workload{Locality: model.Locality{Zone: pick(t, "", "z")}, Weight: pick[uint32](t, 0, 7)},
		})
	}
	model.SortEndpoints(shard.Endpoints)
	return shard
}

// Whatever the history of updates and subscriptions, a client holds what it
// would get from a new engine, and the engine forgets all that is no longer used.
func TestHistoryLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := newEngine()
		state := map[model.ShardKey]map[model.ServiceKey]*model.Shard{}
		var sessions []*session
		var recorders []*recorder
		wanted := make([]map[resourceID]bool, len(someClients))
		for i, client := range someClients {
			s, r := e.connect(client)
			sessions, recorders, wanted[i] = append(sessions, s), append(recorders, r), map[resourceID]bool{}
		}

		t.Repeat(map[string]func(*rapid.T){
			"update": func(t *rapid.T) {
				update := model.ShardUpdate{Key: pick(t, someKeys...), Complete: pick(t, false, false, false, true)}
				update.Shards = map[model.ServiceKey]*model.Shard{}
				for range pick(t, 1, 3) {
					key := model.ServiceKey{Host: pick(t, someHosts...), Namespace: pick(t, "shop", "other")}
					update.Shards[key] = drawShard(t, key)
				}
				if update.Complete || state[update.Key] == nil {
					state[update.Key] = map[model.ServiceKey]*model.Shard{}
				}
				maps.Copy(state[update.Key], update.Shards)
				e.UpdateShards(update)
			},
			"subscribe": func(t *rapid.T) {
				i, typ := pick(t, 0, 1, 2), pick(t, xds.Cluster, xds.Endpoint, xds.Listener, xds.Route)
				for range pick(t, 1, 4) {
					id := resourceID{typ, pick(t, someNames[typ]...)}
					wanted[i][id] = !wanted[i][id]
					sessions[i].mustSet(typ, []string{id.name}, wanted[i][id])
				}
			},
			"": func(t *rapid.T) {
				e.flush()
				fresh := newEngine()
				for _, key := range slices.Backward(someKeys) {
					fresh.UpdateShards(model.ShardUpdate{Key: key, Shards: state[key]})
				}
				for i, client := range someClients {
					s, want := fresh.connect(client)
					for id, on := range wanted[i] {
						if on {
							s.subscribe(id.typ, id.name)
						}
					}
					if !maps.EqualFunc(recorders[i].held, want.held, (*ads.Resource).Equal) {
						t.Fatalf("client %d holds %v, want %v", i, recorders[i].held, want.held)
					}
				}
			},
		})

		for _, s := range sessions {
			s.Close()
		}
		for _, key := range someKeys {
			e.UpdateShards(model.ShardUpdate{Key: key, Complete: true})
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if len(e.hosts)+e.dependencies.Len()+len(e.undefined)+e.entries.Len()+e.resolutions.Len()+len(e.wildcards)+len(e.sets) > 0 || e.resolutionsByMask != newEngine().resolutionsByMask {
			t.Fatalf("left behind: %d hosts, %d entries, %d resolutions, %d wildcards", len(e.hosts), e.entries.Len(), e.resolutions.Len(), len(e.wildcards))
		}
	})
}
