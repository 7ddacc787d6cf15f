//go:build interop

package interop

import (
	"fmt"
	"net/netip"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func names(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)))
	s.dial("echo").expectShares(map[string]float64{"a": 50, "b": 50})
	for _, target := range []string{"echo:7070", "echo.shop:7070", "echo.shop.svc:7070", "echo.shop"} {
		s.dialTarget(target).expect("a", "b")
	}
}

func endpoints(s *scene) {
	a, b := lab.StartBackend(s, "a"), lab.StartBackend(s, "b", lab.IPv6)
	s.save(static("echo", at(a)))
	c := s.dial("echo")
	c.expect("a")
	s.save(static("echo", at(a), at(b)))
	c.expect("a", "b")
	s.save(static("echo", at(b)))
	c.expect("b")
	s.save(static("echo"))
	c.expect("Unavailable")
	s.save(static("echo", at(a)))
	c.expect("a")
}

// dualStack needs Kubernetes, since a WorkloadEntry has one address.
func dualStack(s *scene) {
	ns := lab.NewNamespace(s)
	both := lab.StartBackend(s, "both", lab.IPv4, lab.IPv6)
	// Each of these listens on only one of its pod's addresses.
	only4, only6 := lab.StartBackend(s, "only4"), lab.StartBackend(s, "only6", lab.IPv6)
	only4.IPs = append(only4.IPs, lab.NewIP(lab.IPv6))
	only6.IPs = []netip.Addr{lab.NewIP(lab.IPv4), only6.IP()}
	ns.Deploy("echo", both, only4, only6)
	s.pilot = ns.StartPilot()
	want := map[string]float64{"both": 33, "only4": 33, "only6": 33}
	if s.language.isJava() { // It tries only an endpoint's first address.
		want = map[string]float64{"both": 50, "only4": 50}
	}
	s.dialTarget(ns.Target("echo")).expectShares(want)
}

// ipv6OnlyClient cannot reach a pod's IPv4 address, which comes first. Here nothing listens on that.
func ipv6OnlyClient(s *scene) {
	ns, a := lab.NewNamespace(s), lab.StartBackend(s, "a", lab.IPv6)
	a.IPs = []netip.Addr{lab.NewIP(lab.IPv4), a.IP()}
	ns.Deploy("echo", a)
	s.pilot, s.options.IPs = ns.StartPilot(), []netip.Addr{lab.NewIP(lab.IPv6)}
	s.dialTarget(ns.Target("echo")).expect("a")
}

// nearestTier has tiers that the endpoints' localities, as gRPC is told them, do not tell apart.
func nearestTier(s *scene) {
	a, b := s.pair()
	zones, oneZone := []string{at(a, "locality: eu/a"), at(b, "locality: us/a")}, []string{at(a, "locality: eu/a"), at(b, "locality: eu/a")}
	s.save(
		static("least", zones...), policy("least", "loadBalancer: {simple: LEAST_REQUEST}, outlierDetection: {}"),
		static("hashed", zones...), policy("hashed", "loadBalancer: {consistentHash: {httpHeaderName: x-user}}, outlierDetection: {}"),
		static("labelled", oneZone...), policy("labelled", "loadBalancer: {localityLbSetting: {failoverPriority: [version=a]}}"),
	)
	channels := []channel{s.dial("least"), s.dial("hashed"), s.dial("labelled")}
	for _, c := range channels {
		c.expect("a")
	}
	a.Stop()
	for _, c := range channels {
		c.expect("b")
	}
}

// named starts a backend, and returns it as a DNS endpoint with any further fields.
// The lab has no DNS server, so the names differ only in their ports.
func (s *scene) named(name, fields string) (*lab.Backend, string) {
	addr := netip.MustParseAddrPort(lab.NewAddr())
	return lab.StartBackendAt(s, name, addr.Port(), addr.Addr()), fmt.Sprintf("{address: localhost, ports: {grpc: %d}, %s}", addr.Port(), fields)
}

func dnsEntries(s *scene) {
	_, far := s.named("a", "locality: us/a, weight: 3")
	b, near := s.named("b", "locality: eu/a")
	s.save(entry("one", "DNS", far), entry("weighted", "DNS", far, near),
		entry("near", "DNS", far, near), policy("near", "loadBalancer: {localityLbSetting: {enabled: true}}"))
	s.dial("one").expect("a")
	weighted, nearFirst := s.dial("weighted"), s.dial("near")
	weighted.expectShares(map[string]float64{"a": 75, "b": 25})
	nearFirst.expect("b")
	b.Stop()
	weighted.expect("a")
	nearFirst.expect("a")
}

func locality(s *scene) {
	a, b := s.pair()
	c := lab.StartBackend(s, "c")
	zones := []string{at(a, "locality: eu/a"), at(b, "locality: us/a"), at(c, "locality: asia/a")}
	s.save(
		static("near", zones...), policy("near", "loadBalancer: {localityLbSetting: {failover: [{from: eu, to: us}]}}"),
		static("shared", zones...), policy("shared", `loadBalancer: {localityLbSetting: {distribute: [{from: "eu/*", to: {"eu/*": 20, "us/*": 80}}]}}`),
	)
	s.dial("shared").expectShares(map[string]float64{"a": 20, "b": 80})
	near := s.dial("near")
	near.expect("a")
	a.Stop()
	near.expect("b")
	b.Stop()
	near.expect("c")
}
