package cache

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// once has the engine do something the next time that it frees its mutex for large work.
func (e *Engine) once(meanwhile func()) (done *atomic.Bool) {
	done = new(atomic.Bool)
	e.whileUnlocked = func() {
		if !done.Swap(true) {
			meanwhile()
		}
	}
	return done
}

func expectCurrent(t *testing.T, e *Engine, r *recorder, typ xds.Type, name string) {
	t.Helper()
	want := ads.NewResource(typ, name, e.alone(model.Proxy{Proxyless: true, Namespace: "shop"}, resourceKey{name, typ, true}))
	if !r.get(typ, name).Equal(want) {
		t.Errorf("%s %s is not current", typ, name)
	}
}

func TestEndpointsPassARouteThatIsBeingBuilt(t *testing.T) {
	e := newEngine()
	e.define(2)
	s, routed := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
	s.subscribe(xds.Route, clusterName("s0"))
	bystander := watchEndpoints(e, "shop", "s1")
	passed := e.once(func() {
		e.UpdateShards(podsUpdate("s1", 7, 1))
		expectCurrent(t, e, bystander, xds.Endpoint, clusterName("s1"))
	})
	e.applyNow([]config.Change{{New: rule("VirtualService shop/v {hosts: [s0], http: [{timeout: 1s, route: [{destination: {host: s0}}]}]}")}})
	expectCurrent(t, e, routed, xds.Route, clusterName("s0"))
	if !passed.Load() {
		t.Error("the route was built under the mutex")
	}
}

func TestARouteThatWasOutdatedWhileItWasBuiltIsNotServed(t *testing.T) {
	e := newEngine()
	e.define(2)
	e.applyMany(1, "VirtualService shop/v {hosts: [s0], http: [{route: [{destination: {host: s1}}]}]}")
	e.once(func() {
		e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey("s1"): nil}})
	})
	s, r := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
	s.subscribe(xds.Route, clusterName("s0"))
	expectCurrent(t, e, r, xds.Route, clusterName("s0"))
}

func TestALargeServiceEndsCurrentWhateverHappensDuringItsBuild(t *testing.T) {
	for name, meanwhile := range map[string]func(*Engine){
		"nothing":        func(*Engine) {},
		"another change": func(e *Engine) { e.UpdateShards(podsUpdate("big", 2, largeEndpoints)) },
		"a newer push": func(e *Engine) {
			e.UpdateShards(podsUpdate("big", 2, largeEndpoints))
			e.flush()
		},
		"it shrinks": func(e *Engine) { e.UpdateShards(podsUpdate("big", 2, 1)) },
	} {
		for _, subscribing := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				e := newEngine()
				e.UpdateShards(podsUpdate("big", 0, largeEndpoints))
				var r *recorder
				if !subscribing {
					r = watchEndpoints(e, "shop", "big")
				}
				aside := e.once(func() { meanwhile(e) })
				e.UpdateShards(podsUpdate("big", 1, largeEndpoints))
				if subscribing {
					r = watchEndpoints(e, "shop", "big")
				}
				time.Sleep(3 * maxPause)
				expectCurrent(t, e, r, xds.Endpoint, clusterName("big"))
				if !aside.Load() {
					t.Errorf("%s: it was built under the mutex", name)
				}
			})
		}
	}
}

// BenchmarkWaitBehindLargeWork reports the longest that another goroutine waits for the mutex in a round, beside the time of that round.
func BenchmarkWaitBehindLargeWork(b *testing.B) {
	for name, start := range map[string]func(e *Engine) (round func()){
		"edit one of 4000 routes": func(e *Engine) func() {
			e.define(1)
			s, _ := e.connect(model.Proxy{Namespace: "shop"})
			s.subscribe(xds.Route, clusterName("s0"))
			table := func(timeout string) []config.Change {
				return []config.Change{{New: rule("VirtualService shop/v {hosts: [s0], http: [" + times(4000, "{match: [{uri: {exact: /#}}], route: [{destination: {host: s0}}]}") +
					", {timeout: " + timeout + ", route: [{destination: {host: s0}}]}]}")}}
			}
			return e.alternate(table("1s"), table("2s"))
		},
		"change one of 50000 endpoints": func(e *Engine) func() {
			e.UpdateShards(podsUpdate("big", 0, 50_000))
			watchEndpoints(e, "shop", "big")
			return func() {
				e.locked(func() {
					h := e.hosts[serviceKey("big").Host]
					h.staleSince = time.Now()
					e.pushAside(h)
				})
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			e := newEngine()
			round, waited := start(e), time.Duration(0)
			for b.Loop() {
				waited += e.longestWaitDuring(round)
			}
			b.ReportMetric(float64(waited)/float64(b.N), "ns-waited/op")
		})
	}
}

func (e *Engine) longestWaitDuring(work func()) (longest time.Duration) {
	var done atomic.Bool
	go func() {
		work()
		done.Store(true)
	}()
	for !done.Load() {
		asked := time.Now()
		e.locked(func() { longest = max(longest, time.Since(asked)) })
		time.Sleep(50 * time.Microsecond)
	}
	return longest
}
