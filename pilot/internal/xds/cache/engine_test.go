package cache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

func watchEndpoints(e *Engine, namespace, service string) *recorder {
	s, r := e.connect(model.Proxy{Proxyless: true, Namespace: namespace})
	s.subscribe(xds.Endpoint, clusterName(service))
	return r
}

func TestAResourceIsBuiltOnceForAllItsSubscribers(t *testing.T) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 3))
	var clients []*recorder
	for i := range 50 {
		clients = append(clients, watchEndpoints(e, fmt.Sprint("ns", i), "echo"))
	}
	bystander := watchEndpoints(e, "shop", "other")
	e.UpdateShards(podsUpdate("echo", 1, 3))
	e.UpdateShards(podsUpdate("echo", 1, 3))
	e.flush()

	if builds := testutil.ToFloat64(e.metrics.builds[xds.Endpoint]); builds != 2 {
		t.Errorf("%v builds for two states", builds)
	}
	for _, c := range clients {
		if c.count() != 2 || c.get(xds.Endpoint, clusterName("echo")) != clients[0].get(xds.Endpoint, clusterName("echo")) {
			t.Fatalf("a client got %d puts, or bytes of its own", c.count())
		}
	}
	if bystander.count() != 1 {
		t.Errorf("a client of another service got %d puts", bystander.count())
	}
}

func TestTheFirstChangeGoesAtOnceAndABurstIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.UpdateShards(podsUpdate("hot", 0, 200))
		e.UpdateShards(podsUpdate("quiet", 0, 2))
		var hot *recorder
		for range 100 {
			hot = watchEndpoints(e, "shop", "hot")
		}
		quiet := watchEndpoints(e, "shop", "quiet")

		for first := 1; first <= 20; first++ {
			e.UpdateShards(podsUpdate("hot", first, 200))
		}
		e.UpdateShards(podsUpdate("quiet", 1, 2))
		if hot.count() != 2 || quiet.count() != 2 {
			t.Fatalf("before any time has passed: %d and %d puts, want 2 and 2", hot.count(), quiet.count())
		}
		time.Sleep(maxPause)
		synctest.Wait()

		fresh := newEngine()
		fresh.UpdateShards(podsUpdate("hot", 20, 200))
		want := watchEndpoints(fresh, "shop", "hot").get(xds.Endpoint, clusterName("hot"))
		if got := hot.get(xds.Endpoint, clusterName("hot")); hot.count() != 3 || !got.Equal(want) {
			t.Errorf("after the pause: %d puts, want 3 with the last state", hot.count())
		}
	})
}

func TestNothingIsServedBeforeTheFirstSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		if _, err := e.Open(context.Background(), &corev3.Node{}, &ads.Stream{}); status.Code(err) != codes.Unavailable {
			t.Errorf("before the sync: %v", err)
		}
		time.AfterFunc(syncWait/2, e.MarkSynced)
		if _, err := e.Open(context.Background(), &corev3.Node{}, &ads.Stream{}); err != nil {
			t.Errorf("a stream that waited for the sync: %v", err)
		}
	})
}

func TestAnEnvoyIsToldThatListenersAreNotSupported(t *testing.T) {
	for _, name := range []string{"*", "virtualInbound", "virtualOutbound", "0.0.0.0_8080"} {
		s, _ := newEngine().connect(model.Proxy{})
		if err := s.Update(xds.Listener, []string{name}, nil); status.Code(err) != codes.Unimplemented {
			t.Errorf("listener %s: %v", name, err)
		}
	}
}

// The time and the allocations of an endpoint change should not depend on the number of services.
func BenchmarkEndpointChange(b *testing.B) {
	for _, unrelated := range []int{100, 10_000} {
		b.Run(fmt.Sprint("services=", unrelated), func(b *testing.B) {
			e := newEngine()
			for i := range unrelated {
				name := fmt.Sprint("unrelated", i)
				e.UpdateShards(podsUpdate(name, i*10, 10))
				watchEndpoints(e, "shop", name)
			}
			states := []model.ShardUpdate{podsUpdate("echo", 0, 10), podsUpdate("echo", 1, 10)}
			e.UpdateShards(states[0])
			for range 10 {
				watchEndpoints(e, "shop", "echo")
			}
			h := e.hosts[serviceKey("echo").Host]
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				h.pauseUntil = time.Time{} // Every change is pushed.
				e.UpdateShards(states[i%2])
			}
		})
	}
}

func TestAFirstListingAtOnceGivesWhatOneByOneDoes(t *testing.T) {
	listing, atOnce, oneByOne := model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{}, Complete: true}, newEngine(), newEngine()
	for i := range 300 {
		update := sidecarService(i, "HTTP", 2)
		maps.Copy(listing.Shards, update.Shards)
		oneByOne.UpdateShards(update)
	}
	heard := 0
	atOnce.options.Redefined = func(string) { heard++ }
	atOnce.UpdateShards(listing)
	if atOnce.epoch != 1 || heard != 300 {
		t.Errorf("it took %d edits and told of %d hosts, want 1 and 300", atOnce.epoch, heard)
	}
	if got, want := slices.Collect(atOnce.current.Services.In("shop")), slices.Collect(oneByOne.current.Services.In("shop")); len(want) != 300 ||
		!slices.EqualFunc(got, want, (*model.DescribedService).Equal) {
		t.Errorf("the namespace has %d services, and one by one %d, or they differ", len(got), len(want))
	}
	if got, want := sidecarSpec(atOnce, xds.Route, "7070"), sidecarSpec(oneByOne, xds.Route, "7070"); got != want || len(virtualHostsOf(got)) < 300 {
		t.Errorf("a sidecar gets %d hosts, and one by one %d, or they differ", len(virtualHostsOf(got)), len(virtualHostsOf(want)))
	}
}
