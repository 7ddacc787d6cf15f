//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

var envoyProtocols = map[string]lab.EnvoyProtocol{
	"ADS": {}, "delta ADS": {Delta: true}, "without ADS": {Standalone: true}, "delta without ADS": {Delta: true, Standalone: true},
}

// envoyScenarios is the source of the tables in docs/envoy.md. It has gRPC's own
// scenario where Envoy does the same. Those with routes need ADS.
var envoyScenarios = []struct {
	name   string
	run    func(*scene)
	routes bool
}{
	{"dual stack", envoyDualStack, false},
	{"endpoints", endpoints, false},
	{"DNS", envoyDNSEntries, false},
	{"least request", envoyLeastRequest, false},
	{"other balancers", envoyOtherBalancers, false},
	{"endpoint weights", endpointWeights, false},
	{"outlier detection", outlierDetection, false},
	{"request limit", requestLimit, false},
	{"no hidden limit", envoyNoHiddenLimit, false},
	{"locality", envoyLocality, false},
	{"distribute with each balancer", distributeWithEachBalancer, false},
	{"static cluster", staticCluster, false},
	{"restart", pilotRestarts, false},
	{"route moves", routeMoves, true},
	{"matches", matches, true},
	{"HTTP matches", httpMatches, true},
	{"large regexes", largeRegexes, true},
	{"no usable route", envoyNoUsableRoute, true},
	{"timeouts and retries", httpTimeoutsAndRetries, true},
	{"gRPC retries", envoyGRPCRetries, true},
	{"retry elsewhere", retryElsewhere, true},
	{"faults", faults, true},
	{"answers", httpAnswers, true},
	{"edits", httpEdits, true},
	{"CORS", httpCORS, true},
	{"mirrors", httpMirrors, true},
	{"unusable fields", unusableFields, true},
	{"hash by header", hashByHeader, true},
	{"hash by address", hashByChannel, true},
	{"hash by cookie and query", hashByCookieAndQuery, true},
}

func TestEnvoy(t *testing.T) {
	t.Parallel()
	for _, scenario := range envoyScenarios {
		for name, protocol := range envoyProtocols {
			if scenario.routes && protocol.Standalone {
				continue
			}
			t.Run(scenario.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := newEnvoyScene(t, protocol)
				scenario.run(s)
				s.envoyPeer().expectAllApplied()
			})
		}
	}
}

// keepToNamespace hides the other tests' services from the Envoys of a namespace.
func keepToNamespace(ns *lab.Namespace) {
	ns.Apply(`{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default}, spec: {egress: [{hosts: ["./*"]}]}}`)
}

// envoyDualStack has backends that listen on only one of their pod's addresses.
func envoyDualStack(s *scene) {
	ns := lab.NewNamespace(s)
	only4, only6 := lab.StartBackend(s, "only4"), lab.StartBackend(s, "only6", lab.IPv6)
	only4.IPs = append(only4.IPs, lab.NewIP(lab.IPv6))
	only6.IPs = append(only6.IPs, lab.NewIP(lab.IPv4))
	ns.Deploy("echo", only4, only6)
	keepToNamespace(ns)
	s.pilot = ns.StartPilot()
	s.editBootstrap(func(b *bootstrapv3.Bootstrap) { b.Node.Id = strings.ReplaceAll(b.Node.Id, "shop", ns.Name) })
	s.dialTarget(ns.Target("echo")).expectShares(map[string]float64{"only4": 50, "only6": 50})
}

// ejecting is what Envoy needs to leave an endpoint that is listed but does not answer.
const ejecting = "outlierDetection: {consecutive5xxErrors: 1, baseEjectionTime: 300s, maxEjectionPercent: 100}"

func envoyDNSEntries(s *scene) {
	_, far := s.named("a", "locality: us/a, weight: 3")
	b, near := s.named("b", "locality: eu/a")
	s.save(entry("one", "DNS_ROUND_ROBIN", far), entry("weighted", "DNS", far, near), entry("near", "DNS", far, near), policy("near", ejecting))
	s.dial("one").expect("a")
	s.dial("weighted").expectShares(map[string]float64{"a": 75, "b": 25})
	nearFirst := s.dial("near")
	nearFirst.expect("b")
	b.Stop()
	nearFirst.expect("a")
}

func envoyLeastRequest(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)), policy("echo", "loadBalancer: {simple: LEAST_REQUEST}"))
	c := s.dial("echo")
	c.expect("a", "b")
	defer a.Block()()
	before := a.Calls()
	for i, first := 1, before+b.Calls(); i <= 300; i++ {
		c.start(1)
		s.awaitCalls(first+i, a, b)
	}
	if stuck := a.Calls() - before; stuck >= 120 {
		s.Errorf("the stuck backend got %d of 300 calls, and should get about a quarter", stuck)
	}
}

func envoyOtherBalancers(s *scene) {
	a, b := s.pair()
	s.save(static("random", at(a), at(b)), policy("random", "loadBalancer: {simple: RANDOM}"),
		static("utilization", at(a), at(b)), policy("utilization", "loadBalancer: {backendUtilization: {}}"))
	s.dial("random").expect("a", "b")
	s.dial("utilization").expect("a", "b")
}

// envoyNoHiddenLimit takes two connections, since Envoy's listener allows each 1,024 streams.
func envoyNoHiddenLimit(s *scene) {
	a := lab.StartBackend(s, "a")
	s.save(static("echo", at(a)))
	channels := []channel{s.dial("echo"), s.dial("echo")}
	channels[0].expect("a")
	defer a.Block()()
	before := a.Calls()
	for _, c := range channels {
		c.start(550)
	}
	s.awaitCalls(before+1100, a)
}

func envoyLocality(s *scene) {
	a, b := s.pair()
	c := lab.StartBackend(s, "c")
	zones := []string{at(a, "locality: eu/a"), at(b, "locality: us/a"), at(c, "locality: asia/a")}
	const failover = "loadBalancer: {localityLbSetting: {failover: [{from: eu, to: us}]}}"
	s.save(static("echo", zones...), policy("echo", failover))
	near := s.dial("echo")
	near.expect("a")
	s.save(static("echo", zones[1:]...), policy("echo", failover))
	near.expect("b")
	// Without outlier detection, only the registry moves calls on.
	b.Stop()
	near.expect("Unavailable")
	s.save(static("echo", zones[1:]...), policy("echo", failover+", "+ejecting))
	near.expect("c")
	// Unlike gRPC, Envoy ejects the last endpoint too.
	c.Fail(codes.Internal)
	near.expect("Unavailable")
}

// distributeWithEachBalancer edits one cluster, so it also shows that an edited cluster gets its endpoints again.
func distributeWithEachBalancer(s *scene) {
	a, b := s.pair()
	service := static("echo", at(a, "locality: eu/a"), at(b, "locality: us/a"))
	for i, balancer := range []string{
		"simple: ROUND_ROBIN", "backendUtilization: {}", "simple: LEAST_REQUEST, warmup: {duration: 1s}", "simple: RANDOM",
		"consistentHash: {httpHeaderName: x-absent}", "consistentHash: {httpHeaderName: x-absent, maglev: {}}",
	} {
		near := 20 + 60*(i%2)
		s.save(service, policy("echo", fmt.Sprintf(`loadBalancer: {%s, localityLbSetting: {distribute: [{from: "eu/*", to: {"eu/*": %d, "us/*": %d}}]}}`,
			balancer, near, 100-near)))
		s.Log(balancer)
		s.dial("echo").expectShares(map[string]float64{"a": float64(near), "b": float64(100 - near)})
	}
}

// staticCluster takes only its endpoints from pilotd, so it outlives its service.
func staticCluster(s *scene) {
	s.editBootstrap(func(b *bootstrapv3.Bootstrap) {
		b.StaticResources.Clusters = append(b.StaticResources.Clusters, &clusterv3.Cluster{
			Name:                          fmt.Sprintf("outbound|%d||%s", lab.Port, host("echo")),
			ClusterDiscoveryType:          &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
			EdsClusterConfig:              &clusterv3.Cluster_EdsClusterConfig{EdsConfig: b.DynamicResources.CdsConfig},
			TypedExtensionProtocolOptions: b.StaticResources.Clusters[0].TypedExtensionProtocolOptions,
		})
		b.DynamicResources.CdsConfig = nil
	})
	a, b := s.pair()
	s.save(static("echo", at(a)))
	c := s.dial("echo")
	c.expect("a")
	s.save(static("other"))
	lab.Eventually(s, func() error {
		if n := c.envoy().Stat(`^cluster\.outbound.*\.membership_total$`); n > 0 || c.call().code == codes.OK {
			return fmt.Errorf("the deleted service still has %d endpoints", n)
		}
		return nil
	})
	s.save(static("echo", at(b)))
	c.expect("b")
}

func pilotRestarts(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a)))
	c := s.dial("echo")
	c.expect("a")
	for _, step := range []struct {
		meanwhile, before, after string
	}{
		{static("echo", at(a)), "a", "a"},
		{static("echo", at(b)), "a", "b"},
		// The cluster warms again, though its endpoints are the same.
		{static("echo", at(b)) + policy("echo", "loadBalancer: {simple: RANDOM}"), "b", "b"},
	} {
		s.pilot.Kill()
		s.save(step.meanwhile)
		c.expect(step.before)
		s.pilot.Start()
		for range 50 {
			if r := c.call(); r.code != codes.OK {
				s.Errorf("a call was lost: %v, %s", r.code, r.message)
			}
			time.Sleep(2 * time.Millisecond)
		}
		c.expect(step.after)
		s.envoyPeer().expectAllApplied()
	}
	lab.Eventually(s, func() error {
		if dump := c.envoy().Get("/config_dump?resource=dynamic_active_clusters"); !strings.Contains(dump, `"RANDOM"`) {
			return fmt.Errorf("the edited cluster is not in use: %s", dump)
		}
		return nil
	})
	s.save(static("echo", at(a), at(b)))
	c.expect("a", "b")
}

func envoyNoUsableRoute(s *scene) {
	s.save(versions(s.pair()), routes(when("undefined")+to("undefined"),
		when("split")+"route: [{destination: {host: echo, subset: a}, weight: 80}, {destination: {host: echo, subset: b}, weight: 20}]"))
	c := s.dial("echo")
	c.in("split").expectShares(map[string]float64{"a": 80, "b": 20})
	c.in("undefined").expectNext("Unavailable")
	c.expectNext("Unimplemented") // HTTP's 404
}

// retryElsewhere would lose one call in 32 if a retry could go to the endpoint that failed.
func retryElsewhere(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)), policy("echo", "loadBalancer: {simple: RANDOM}"),
		routes("retries: {attempts: 4, backoff: 0.001s}, route: [{destination: {host: echo}}]"))
	c := s.dial("echo")
	c.expect("a", "b")
	a.Stop()
	if counts, failure := c.tally(200); counts["b"] != 200 {
		s.Errorf("got %v, want every call to reach b; %s", counts, failure)
	}
}

// envoyGRPCRetries shows that Envoy, as Istio's sidecar, takes a gRPC status for no HTTP error.
func envoyGRPCRetries(s *scene) {
	a := lab.StartBackend(s, "a")
	s.save(versions(a), routes(
		when("http")+"retries: {attempts: 3, retryOn: 5xx}, "+to("a"),
		when("grpc")+"retries: {attempts: 6, retryOn: internal, backoff: 0.001s}, "+to("a"),
		when("short")+"timeout: 0.2s, "+to("a"),
		to("a")))
	c := s.dial("echo")
	c.expect("a")
	for route, want := range map[string]struct {
		code  codes.Code
		tries int
	}{"default": {codes.Unavailable, 3}, "http": {codes.Internal, 1}, "grpc": {codes.Internal, 7}} {
		before := a.Calls()
		a.Fail(want.code)
		if c.in(route).expectNext(want.code.String()); a.Calls()-before != want.tries {
			s.Errorf("route %s: %d tries, want %d", route, a.Calls()-before, want.tries)
		}
	}
	a.Delay(time.Minute)
	c.in("short").expectNext("Unavailable") // HTTP's 504
}
