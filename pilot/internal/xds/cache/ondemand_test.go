package cache

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func newOnDemandSidecar(namespace, app string) *envoy {
	c := newSidecar(namespace, app, true)
	c.client.OnDemand = true
	return c
}

func addressOf(service int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([...]byte{10, 96, 0, byte(service)}), 7070)
}

func (c *envoy) demand(service int) {
	c.ask(xds.Cluster, slices.Compact(slices.Sorted(slices.Values(append(c.names[xds.Cluster], xds.DemandName(addressOf(service)))))))
}

// checkOnDemand wants a listener for each demand, nothing stale, and every cluster that the client is led to.
func checkOnDemand(t *testing.T, e *Engine, c *envoy) {
	t.Helper()
	expect := func(typ xds.Type, name string) {
		t.Helper()
		if !slices.Equal(c.held[typ][name].bytes, e.alone(c.client, resourceKey{name, typ, true})) {
			t.Fatalf("in %s, %s %s is stale or missing", c.client.Namespace, typ, name)
		}
	}
	for _, name := range c.names[xds.Cluster] {
		address, _ := xds.ParseDemandName(name)
		expect(xds.Cluster, name)
		expect(xds.Listener, xds.ListenerName(address))
	}
	resolver := resolverFor(&c.client, e.snapshot())
	for typ := range xds.NumTypes {
		for name := range c.held[typ] {
			expect(typ, name)
			if spec, leads := resolver.Resolve(typ, name).(resolve.Leading); leads {
				for _, cluster := range spec.Clusters() {
					expect(xds.Cluster, cluster.String())
				}
			}
		}
	}
}

func TestOnDemandSidecarsEndWithAllThatTheyNeed(t *testing.T) {
	trySidecarHistories(t, 100, func() []*envoy {
		return []*envoy{newOnDemandSidecar("shop", "s0"), newOnDemandSidecar("shop", "s1"), newOnDemandSidecar("bank", "s0")}
	}, checkOnDemand)
}

func TestADemandIsAnsweredLastAndBringsNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var replicas [2]*Engine
		for i := range replicas {
			replicas[i] = newEngine()
			for number := range 4 {
				replicas[i].UpdateShards(sidecarService(number, "HTTP", 1))
			}
			replicas[i].applyChanges([]config.Change{{New: rule(`VirtualService shop/s1 {hosts: [s1], http: [{route: [{destination: {host: s2}}]}]}`)}})
		}
		_, conn := serve(t, replicas[0])
		c := newOnDemandSidecar("shop", "client")
		c.connect(conn)
		converge(c)

		c.demand(1)
		listener, cluster := xds.ListenerName(addressOf(1)), "outbound|7070||"+serviceKey("s2").Host
		holds := func(typ xds.Type, name string) bool { return c.held[typ][name].bytes != nil }
		for !holds(xds.Cluster, xds.DemandName(addressOf(1))) {
			if !c.answer(nil) {
				t.Fatal("the demand is not answered at once")
			}
			if holds(xds.Listener, listener) && !holds(xds.Endpoint, cluster) {
				t.Fatal("the listener has come before its endpoints")
			}
		}
		if !holds(xds.Listener, listener) || !c.mentions(xds.Route, cluster) {
			t.Fatal("the demand is answered before its listener and routes")
		}

		converge(c)
		received, clusters := c.received, len(c.held[xds.Cluster])
		_, conn = serve(t, replicas[1])
		for _, c.listenersFirst = range []bool{false, true} {
			c.connect(conn)
			for c.answer(nil) {
				if len(c.held[xds.Cluster]) != clusters || !holds(xds.Listener, listener) {
					t.Fatal("another replica has taken something away")
				}
			}
		}
		for _, number := range []int{0, 3, 4} {
			replicas[1].UpdateShards(sidecarService(number, "TCP", 2))
			replicas[1].applyChanges([]config.Change{{New: rule(fmt.Sprintf(`DestinationRule shop/s%d {host: s%[1]d, subsets: [{name: x}]}`, number))}})
		}
		converge(c)
		if c.received != received {
			t.Errorf("it was sent %d resources as it reconnected and other services changed", c.received-received)
		}
	})
}

func TestADemandIsMetWhileASourceIsUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, after, c := newEngine(), newEngine(), newOnDemandSidecar("shop", "client")
		after.ExpectSource(model.ShardKey{Provider: local.Provider, Cluster: "far"})
		for _, e := range []*Engine{before, after} {
			e.UpdateShards(sidecarService(1, "HTTP", 1))
			_, conn := serve(t, e)
			c.connect(conn)
			converge(c)
			c.names[xds.Cluster] = []string{xds.DemandName(addressOf(1))} // It is called while there is no stream.
		}
		checkOnDemand(t, after, c)
	})
}

func TestAScanGetsABoundedNumberOfListeners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, c := newEngine(), newOnDemandSidecar("shop", "client")
		e.UpdateShards(sidecarService(1, "HTTP", 1))
		_, conn := serve(t, e)
		c.connect(conn)
		converge(c)
		own := len(c.held[xds.Listener])
		var names []string
		for port := range uint16(2 * maxStrays) {
			names = append(names, xds.DemandName(netip.AddrPortFrom(addressOf(1).Addr(), 1+port)))
		}
		c.ask(xds.Cluster, append(names, xds.DemandName(addressOf(1)), xds.DemandName(addressOf(2))))
		converge(c)
		e.UpdateShards(sidecarService(2, "TCP", 1))
		converge(c)
		if got := len(c.held[xds.Listener]) - own; got != maxStrays+2 {
			t.Errorf("it has learned %d listeners, want those of %d strays and of two services", got, maxStrays)
		}
	})
}
