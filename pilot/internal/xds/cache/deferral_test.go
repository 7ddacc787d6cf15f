package cache

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// shift is a client of echo, whose route starts at subset x, and which answers only when told to.
type shift struct {
	t       *testing.T
	engine  *Engine
	session *session
	client  *recorder
}

func subsetName(subset string) string {
	return "outbound|7070|" + subset + "|" + serviceKey("echo").Host
}

func startShift(t *testing.T, clusters string) shift {
	s := shift{t: t, engine: newEngine()}
	s.engine.UpdateShards(podsUpdate("echo", 0, 2))
	s.configure("x", "x")
	s.session, s.client = s.engine.connect(model.Proxy{Namespace: "shop"})
	s.session.subscribe(xds.Route, clusterName("echo"))
	s.session.subscribe(xds.Cluster, clusters)
	s.session.subscribe(xds.Endpoint, subsetName("x"))
	s.answer()
	return s
}

// configure routes to one subset and defines another, which may be the same.
func (s shift) configure(routed, defined string) {
	s.engine.applyChanges([]config.Change{
		{New: rule(fmt.Sprintf("VirtualService shop/echo {hosts: [echo], http: [{route: [{destination: {host: echo, subset: %q}}]}]}", routed))},
		{New: rule(fmt.Sprintf("DestinationRule shop/echo {host: echo, subsets: [{name: %q}]}", defined))},
	})
	synctest.Wait()
}

func (s shift) answer() {
	s.client.mu.Lock()
	s.client.acked = maps.Clone(s.client.held)
	s.client.mu.Unlock()
	s.session.Answered()
}

func (s shift) fetch(cluster string) {
	s.session.subscribe(xds.Cluster, cluster)
	s.session.subscribe(xds.Endpoint, cluster)
}

func (s shift) expect(routed, warming string, holdsOld bool) {
	s.t.Helper()
	synctest.Wait()
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	route := s.session.subscriptions[xds.Route][clusterName("echo")].entry.spec.(resolve.RouteConfig)
	got := fmt.Sprint(route.Clusters(), slices.Collect(route.Prefetch.All()),
		s.client.get(xds.Cluster, subsetName("x")) != nil, s.client.get(xds.Endpoint, subsetName("x")) != nil)
	if want := fmt.Sprintf("[%s] [%s] %v %[3]v", routed, warming, holdsOld); got != want {
		s.t.Fatalf("routed, warming, holds the old cluster and endpoints:\n got %s\nwant %s", got, want)
	}
}

func TestARouteMovesOnceTheClientHasItsNewCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, y := subsetName("x"), subsetName("y")
		s := startShift(t, x)
		s.configure("y", "y")
		s.expect(x, y, true)
		s.answer()
		s.fetch(y)
		s.expect(x, y, true)
		s.answer()
		s.expect(y, "", true)
		s.answer()
		s.expect(y, "", false)
	})
}

func TestAWildcardClientGetsTheClusterFirstAndLosesTheOldOneLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, y := subsetName("x"), subsetName("y")
		s := startShift(t, xds.Wildcard)
		s.configure("y", "y")
		if s.client.get(xds.Cluster, y) == nil {
			t.Fatal("the new cluster was not sent")
		}
		s.session.subscribe(xds.Endpoint, y)
		s.expect(x, "", true)
		s.answer()
		s.expect(y, "", true)
		s.answer()
		s.expect(y, "", false)
	})
}

func TestASilentClientIsNotWaitedForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startShift(t, subsetName("x"))
		s.configure("y", "y")
		time.Sleep(maxDeferral)
		s.expect(subsetName("y"), "", false)
	})
}

func TestARouteThatArrivesBeforeItsSubsetBreaksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, y, hole := subsetName("x"), subsetName("y"), xds.BlackHole.String()
		s := startShift(t, x)
		s.configure("y", "x")
		s.fetch(hole)
		s.answer()
		s.expect(x, hole, true)
		s.configure("y", "y")
		s.expect(x, y, true)

		s.configure("typo", "x")
		s.answer()
		time.Sleep(danglingDelay)
		s.expect(hole, "", true)
	})
}

func TestARuleEditReachesEveryHostThatItConcerns(t *testing.T) {
	const toOther = "http: [{route: [{destination: {host: other}}]}]"
	for name, c := range map[string]struct{ standing, edited string }{
		"by name":     {"hosts: [unrelated], " + toOther, "hosts: [echo], " + toOther},
		"by wildcard": {"hosts: [unrelated], " + toOther, `hosts: ["*.local"], ` + toOther},
		"by delegate": {"hosts: [echo], http: [{delegate: {name: edited}}]", toOther},
	} {
		e := newEngine()
		e.UpdateShards(podsUpdate("echo", 0, 1))
		e.UpdateShards(podsUpdate("other", 1, 1))
		object := func(name, spec string) *config.Object {
			return rule(fmt.Sprintf("VirtualService shop/%s {%s}", name, spec))
		}
		s, client := e.connect(model.Proxy{Namespace: "shop"})
		s.subscribe(xds.Route, clusterName("echo"))
		after := func(change config.Change) *ads.Resource {
			e.applyChanges([]config.Change{change})
			e.Flush()
			return client.get(xds.Route, clusterName("echo"))
		}
		edited := object("edited", c.edited)
		before := after(config.Change{New: object("standing", c.standing)})
		if after(config.Change{New: edited}).Equal(before) || !after(config.Change{Old: edited}).Equal(before) {
			t.Errorf("%s: the route did not follow the rule's coming and going", name)
		}
	}
}

func TestANodeServersListenersAreSpaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "xds.istio.io/grpc/lds/inbound/10.0.0.1:7070"
		engine, node := newEngine(), model.Proxy{Namespace: "shop", Proxyless: true, MayLackRBAC: true}
		listen := func() *recorder {
			session, server := engine.connect(node)
			session.subscribe(xds.Listener, name)
			return server
		}
		deny := func(path string) *ads.Resource {
			engine.apply(rule(fmt.Sprintf("AuthorizationPolicy shop/deny {action: DENY, rules: [{to: [{operation: {paths: [%s]}}]}]}", path)))
			synctest.Wait()
			return listen().get(xds.Listener, name)
		}
		server := listen()
		expect := func(when string, want *ads.Resource) {
			synctest.Wait()
			if !server.get(xds.Listener, name).Equal(want) {
				t.Errorf("%s, the server has another listener", when)
			}
		}
		first := deny("/a")
		expect("after one edit", first)
		deny("/b")
		last := deny("/c")
		expect("right after more edits", first)
		time.Sleep(drainDelay)
		expect("after the pause", last)
	})
}

func TestANewPortWaitsForTheScopesOfItsLatestVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shift{t: t, engine: newEngine()}
		serve := func(name string) {
			s.engine.apply(rule(fmt.Sprintf(
				"Gateway shop/edge {servers: [{port: {number: 443, name: %s, protocol: HTTPS}, hosts: ['*'], tls: {mode: SIMPLE, credentialName: any}}]}", name)))
			synctest.Wait()
		}
		s.session, s.client = s.engine.connect(model.Proxy{IsGateway: true, ScopedRoutes: true, SDS: true, Cluster: local.Cluster, Namespace: "shop"})
		defer s.session.Close()
		s.session.subscribe(xds.Listener, xds.Wildcard)
		s.session.subscribe(xds.ScopedRoute, xds.Wildcard)
		// fetchScopes asks for their routes, as Envoy does.
		fetchScopes := func() {
			s.session.mustSet(xds.Route, slices.Collect(maps.Keys(s.session.subscriptions[xds.ScopedRoute])), true)
		}
		s.answer()
		serve("first")
		fetchScopes()
		serve("second")
		early := maps.Clone(s.client.held)
		fetchScopes()
		s.client.acked = early
		s.session.Answered()
		if s.client.Holds(xds.Listener, "0.0.0.0_443") {
			t.Fatal("the port opened on the routes of a server that it no longer has")
		}
		s.answer()
		if !s.client.Holds(xds.Listener, "0.0.0.0_443") {
			t.Fatal("the port did not open with its routes")
		}
	})
}
