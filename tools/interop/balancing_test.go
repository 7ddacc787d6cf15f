//go:build interop

package interop

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// awaitCalls waits until the backends have had n calls between them.
func (s *scene) awaitCalls(n int, backends ...*lab.Backend) {
	s.Helper()
	lab.Eventually(s, func() error {
		got := 0
		for _, b := range backends {
			got += b.Calls()
		}
		if got < n {
			return fmt.Errorf("%d calls arrived, want %d", got, n)
		}
		return nil
	})
}

func leastRequest(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)), policy("echo", "loadBalancer: {simple: LEAST_REQUEST}"))
	c := s.dial("echo")
	c.expect("a", "b")
	defer a.Block()()
	const calls = 300
	before := a.Calls()
	for range calls {
		arrived := a.Calls() + b.Calls()
		c.start(1)
		s.awaitCalls(arrived+1, a, b)
	}
	// The better of two random choices is the stuck backend one time in four, and round robin's one time in two.
	stuck := a.Calls() - before
	if balances := stuck < calls*2/5; balances != (s.language != cCore && s.language != node) {
		s.Errorf("the stuck backend got %d of %d calls; only C-core and Node are known not to balance by requests", stuck, calls)
	}
}

// expectAffinity checks that each key keeps to one backend, and that the keys use both.
func (s *scene) expectAffinity(forKey func(key int) channel) {
	s.Helper()
	used := map[string]bool{}
	for key := 0; key < 40 && (key < 4 || len(used) < 2); key++ {
		c := forKey(key)
		backend := c.call().outcome()
		if counts, failure := c.tally(12); counts[backend] != 12 {
			s.Fatalf("%+v: went to %s, and then to %v; %s", c.next, backend, counts, failure)
		}
		used[backend] = true
	}
	if len(used) != 2 || !used["a"] || !used["b"] {
		s.Errorf("the keys went to %v, want a and b", used)
	}
}

func hashByHeader(s *scene) {
	a, b := s.pair()
	s.save(
		static("ring", at(a), at(b)), policy("ring", "loadBalancer: {consistentHash: {httpHeaderName: X-User, ringHash: {minimumRingSize: 2048}}}"),
		static("maglev", at(a), at(b)), policy("maglev", "loadBalancer: {consistentHash: {httpHeaderName: x-user, maglev: {}}}"),
	)
	for _, service := range []string{"ring", "maglev"} {
		c := s.dial(service)
		s.expectAffinity(func(key int) channel { return c.with("x-user", strconv.Itoa(key)) })
	}
}

func hashByChannel(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)), policy("echo", "loadBalancer: {consistentHash: {useSourceIp: true}}"))
	s.expectAffinity(func(int) channel { return s.dial("echo") })
}

// roundRobinStandIns has the balancers that gRPC lacks, and one that is even until backends report their load.
func roundRobinStandIns(s *scene) {
	a, b := s.pair()
	balancers := map[string]string{
		"random":      "simple: RANDOM",
		"cookie":      "consistentHash: {httpCookie: {name: user, ttl: 1s}}",
		"utilization": "backendUtilization: {}",
	}
	var mesh []string
	for service, balancer := range balancers {
		mesh = append(mesh, static(service, at(a), at(b)), policy(service, "loadBalancer: {"+balancer+"}"))
	}
	s.save(mesh...)
	for service := range balancers {
		s.dial(service).expect("a", "b")
	}
}

func endpointWeights(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a, "weight: 4"), at(b, "weight: 1")))
	s.dial("echo").expectShares(map[string]float64{"a": 80, "b": 20})
}

func outlierDetection(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a), at(b)), policy("echo", "outlierDetection: {consecutive5xxErrors: 3, interval: 1s, baseEjectionTime: 60s}"))
	c := s.dial("echo")
	c.expect("a", "b")
	b.Fail(codes.Internal)
	c.expect("a")
}

// expectFailover has the near backend fail, and then the far one too, which must still be called.
func (s *scene) expectFailover(service string, near, far *lab.Backend) {
	s.save(service, policy("echo", "outlierDetection: {consecutive5xxErrors: 3, interval: 0.2s, baseEjectionTime: 300s, maxEjectionPercent: 100}"))
	c := s.dial("echo")
	c.expect(near.Name)
	near.Fail(codes.Internal)
	c.expect(far.Name)
	far.Fail(codes.Internal)
	far.Delay(10 * time.Millisecond) // So that the calls span several intervals.
	if s.language.isJava() {         // It judges each tier by itself, and so ejects the last one's endpoint too.
		c.expect("Unavailable")
	} else if counts, failure := c.tally(80); counts["Internal"] != 80 {
		s.Errorf("got %v, want every call to arrive; %s", counts, failure)
	}
}

func outlierFailover(s *scene) {
	a, b := s.pair()
	s.expectFailover(static("echo", at(a, "locality: eu/a"), at(b, "locality: eu/b")), a, b)
}

func outlierFailoverByDNS(s *scene) {
	a, near := s.named("a", "locality: eu/a")
	b, far := s.named("b", "locality: eu/b")
	if s.language != node && !s.language.isJava() {
		s.expectFailover(entry("echo", "DNS", near, far), a, b)
		return
	}
	// Node and Java eject no DNS name. They still move when the connection fails.
	s.save(entry("echo", "DNS", near, far), policy("echo", "outlierDetection: {}"))
	c := s.dial("echo")
	c.expect("a")
	a.Stop()
	c.expect("b")
}

// fill starts n calls that the backend holds, and returns a function that lets them finish and checks them.
func (c channel) fill(b *lab.Backend, n int) (finish func()) {
	c.expect(b.Name)
	release, before := b.Block(), b.Calls()
	results := c.start(n)
	c.s.awaitCalls(before+n, b)
	return func() {
		release()
		for range n {
			if r := <-results; r.code != codes.OK {
				c.s.Fatalf("a held call failed: %v, %s", r.code, r.message)
			}
		}
	}
}

func requestLimit(s *scene) {
	a := lab.StartBackend(s, "a")
	// grpc-go counts requests by cluster name across the process, so no other scenario may use this one.
	s.save(static("limited", at(a)), policy("limited", "connectionPool: {http: {http2MaxRequests: 3}}"))
	c := s.dial("limited")
	finish := c.fill(a, 3)
	if s.language.isJava() { // It counts calls only while it reports its load.
		arrived := a.Calls()
		c.start(1)
		s.awaitCalls(arrived+1, a)
		s.pilot.ExpectBody("/debug/findings", "does not apply http2MaxRequests")
	} else {
		c.expectNext("Unavailable")
	}
	finish()
	c.expect("a")
}

func noHiddenLimit(s *scene) {
	a := lab.StartBackend(s, "a")
	s.save(static("echo", at(a)))
	// gRPC's own limit is 1,024, which a burst can pass before its calls are counted.
	c := s.dial("echo")
	finish := c.fill(a, 1100)
	arrived := a.Calls()
	c.start(1)
	s.awaitCalls(arrived+1, a)
	finish()
}

// sessionCookie needs Kubernetes, since only a Service has the label.
func sessionCookie(s *scene) {
	a, b := s.pair()
	ns := lab.NewNamespace(s)
	ns.Deploy("echo", a, b)
	ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: echo, labels: {istio.io/persistent-session: session}},
  spec: {ports: [{name: grpc, port: %d}]}}`, lab.Port))
	s.pilot = ns.StartPilot()
	c := s.dialTarget(ns.Target("echo"))
	c.expect("a", "b")
	first := c.call()
	if s.language != cCore {
		if first.setCookie != "" {
			s.Errorf("got the cookie %q; only C-core is known to keep sessions", first.setCookie)
		}
		return
	}
	cookie, _, _ := strings.Cut(first.setCookie, ";")
	c.with("cookie", cookie).expect(first.backend)
}
