package cache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

const (
	edgeGateway = "Gateway shop/edge {servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]}"
	edgeRoute   = "VirtualService shop/v# {hosts: [h#.test], gateways: [edge], http: [{route: [{destination: {host: s#}}]}]}"
)

func (e *Engine) connectGateway(namespace string) (*session, *recorder) {
	s, r := e.connect(model.Proxy{IsGateway: true, SDS: true, Cluster: local.Cluster, Namespace: namespace})
	s.subscribe(xds.Cluster, xds.Wildcard)
	s.subscribe(xds.Route, "http.80")
	return s, r
}

// connectScoped subscribes as Envoy would, to the routes of every scope.
func (e *Engine) connectScoped(namespace string) *session {
	s, _ := e.connect(model.Proxy{IsGateway: true, ScopedRoutes: true, SDS: true, Cluster: local.Cluster, Namespace: namespace})
	s.subscribe(xds.Cluster, xds.Wildcard)
	s.subscribe(xds.ScopedRoute, xds.Wildcard)
	s.mustSet(xds.Route, xds.ScopesOf("http.80"), true)
	return s
}

// virtualHostsOf takes a table's groups in either form.
func virtualHostsOf(spec resolve.ResourceSpec) map[string]*routev3.VirtualHost {
	table, _ := spec.(resolve.OutboundRoutes)
	hosts := map[string]*routev3.VirtualHost{}
	for _, host := range gen.Resource(table, nil).(*routev3.RouteConfiguration).GetVirtualHosts() {
		name, _, _ := net.SplitHostPort(host.GetName())
		hosts[name] = host
	}
	return hosts
}

// checkScopes wants each host of the whole table in its own scope or, without one, in all.
func checkScopes(s *session, whole resolve.ResourceSpec) error {
	for i, name := range xds.ScopesOf("http.80") {
		want := virtualHostsOf(whole)
		maps.DeleteFunc(want, func(host string, _ *routev3.VirtualHost) bool {
			scope, hashed := xds.ScopeOf(host)
			return hashed && int(scope) != i
		})
		if got := virtualHostsOf(s.subscriptions[xds.Route][name].spec()); !maps.EqualFunc(got, want, func(a, b *routev3.VirtualHost) bool { return proto.Equal(a, b) }) {
			return fmt.Errorf("%s has %v, want %v", name, got, want)
		}
		if listed := s.subscriptions[xds.ScopedRoute][name].spec() != nil; listed != (whole != nil) {
			return fmt.Errorf("%s is listed: %t", name, listed)
		}
	}
	return nil
}

func TestKeptPartsGiveWhatAGatewayWouldGetFromScratch(t *testing.T) {
	rules := []string{
		edgeGateway, edgeRoute, edgeRoute, edgeRoute,
		"Gateway shop/own# {servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [h#.test], tls: {httpsRedirect: true}}]}",
		"VirtualService shop/own# {hosts: [h#.test, '*.test'], gateways: [own#], exportTo: [.], http: [{route: [{destination: {host: s0, subset: x}}]}]}",
		"VirtualService shop/root# {hosts: [H#.test], gateways: [edge], http: [{match: [{uri: {prefix: /d}}], delegate: {name: d}}]}",
		"VirtualService shop/d {http: [{match: [{sourceNamespace: bank}], route: [{destination: {host: s1}}]}]}",
		"VirtualService shop/address# {hosts: ['2001:db8::#'], gateways: [edge], http: [{route: [{destination: {host: s#}}]}]}",
		"DestinationRule shop/all {host: '*.local', subsets: [{name: x}]}",
		"DestinationRule shop/s# {host: s#, trafficPolicy: {loadBalancer: {consistentHash: {useSourceIp: true}}}}",
	}
	for seed := range uint64(*setSeeds) {
		random, e, applied := rand.New(rand.NewPCG(seed, 0)), newEngine(), map[string]*config.Object{}
		e.applyMany(1, edgeGateway)
		gateways := map[*session]*recorder{}
		for _, namespace := range []string{"shop", "bank", "bank", "other"} {
			s, r := e.connectGateway(namespace)
			gateways[s] = r
		}
		scoped := e.connectScoped("shop")
		for step := range 60 {
			number := random.IntN(5)
			switch text := strings.ReplaceAll(rules[random.IntN(len(rules))], "#", fmt.Sprint(number)); {
			case random.IntN(4) == 0:
				e.UpdateShards(sidecarService(number, "HTTP", 1))
			case random.IntN(10) == 0:
				e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey(fmt.Sprint("s", number)): nil}})
			case applied[text] == nil:
				applied[text] = rule(text)
				e.applyChanges([]config.Change{{New: applied[text]}})
			default:
				e.applyChanges([]config.Change{{Old: applied[text]}})
				delete(applied, text)
			}
			if random.IntN(3) > 0 { // Otherwise the next change overtakes this one.
				continue
			}
			e.Flush()
			e.locked(func() {
				scoped.endDeferrals()
				if err := checkScopes(scoped, scoped.resolver().Resolve(xds.Route, "http.80")); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			})
			for s := range gateways {
				e.locked(func() {
					s.endDeferrals()
					key := resourceKey{"http.80", xds.Route, true}
					if got, want := s.subscriptions[key.typ][key.name].spec(), newDraft(e.current, &s.client, key, keptParts{}).spec; got != want {
						t.Fatalf("seed %d, step %d: the table of a gateway in %s is stale", seed, step, s.client.Namespace)
					}
				})
			}
		}
		scoped.Close()
		for s := range gateways {
			s.Close()
		}
		e.locked(func() {
			if left := e.entries.Len() + e.resolutions.Len() + e.dependencies.Len() + len(e.leading.pieces) + len(e.leading.entries); left > 0 {
				t.Errorf("seed %d: %d things are left behind", seed, left)
			}
		})
	}
}

func TestEncodedGroupsGiveTheSameBytesAndClusters(t *testing.T) {
	e := newEngine()
	for i := range 40 {
		e.UpdateShards(sidecarService(i, "HTTP", 1))
	}
	e.applyMany(1, edgeGateway)
	e.applyMany(50, edgeRoute) // Ten lead nowhere.
	s, _ := e.connectGateway("shop")
	defer s.Close()
	e.locked(func() {
		encoded, plain := s.subscriptions[xds.Route]["http.80"].spec().(resolve.OutboundRoutes), s.resolver().Resolve(xds.Route, "http.80").(resolve.OutboundRoutes)
		if slices.ContainsFunc(encoded.Groups.Slice(), func(group resolve.HostGroup) bool { return !group.Hosts.Empty() }) {
			t.Error("the engine keeps a gateway's hosts beside their bytes")
		}
		if got, want := encoded.Clusters(), plain.Clusters(); !slices.Equal(got, want) || len(want) != 50 {
			t.Errorf("it leads to %v, want the 50 of %v", got, want)
		}
		got, _ := build(nil, xds.Route, "http.80", encoded, nil)
		want, _ := build(nil, xds.Route, "http.80", plain, nil)
		if got.err != nil || !got.resource.Equal(want.resource) {
			t.Errorf("it has the version %s, want %s; error: %v", got.resource.Version(), want.resource.Version(), got.err)
		}
	})
}
