//go:build interop

package interop

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func matches(s *scene) {
	s.save(versions(s.pair()), routes(
		`match: [
          {headers: {x-case: {exact: exact}}, uri: {exact: `+echo.Cacheable+`}},
          {headers: {x-case: {exact: prefix}}, uri: {prefix: /grpc.testing.TestService/Cache}},
          {headers: {x-case: {exact: regex}}, uri: {regex: ".*/Cache[a-z]+UnaryCall"}},
          {headers: {x-case: {exact: anycase}}, uri: {prefix: /GRPC.testing.testservice/cache}, ignoreUriCase: true},
          {headers: {x-case: {exact: othercase}}, uri: {prefix: /GRPC.testing.testservice/}},
          {headers: {x-exact: {exact: gold}}}, {headers: {x-prefix: {prefix: go}}}, {headers: {x-regex: {regex: "g.ld"}}},
          {headers: {x-present: {}}},
          {headers: {x-case: {exact: without-value}}, withoutHeaders: {x-tier: {exact: gold}}},
          {headers: {x-case: {exact: without-header}}, withoutHeaders: {x-tier: {}}},
          {headers: {x-case: {exact: query}}, queryParams: {q: {exact: v}}}], `+to("b"),
		to("a")))
	c := s.dial("echo")
	c.expect("a")
	cacheable := c
	cacheable.next.Method = echo.Cacheable
	for _, name := range []string{"exact", "prefix", "regex", "anycase"} {
		cacheable.in(name).expectNext("b")
		c.in(name).expectNext("a")
	}
	for _, header := range []string{"x-exact", "x-prefix", "x-regex"} {
		c.with(header, "gold").expectNext("b")
		c.with(header, "marigolds").expectNext("a")
	}
	c.with("x-present", "any").expectNext("b")
	c.in("without-value").expectNext("b")
	c.in("without-value").with("x-tier", "tin").expectNext("b")
	c.in("without-value").with("x-tier", "gold").expectNext("a")
	c.in("without-header").expectNext("b")
	c.in("without-header").with("x-tier", "tin").expectNext("a")
	c.in("query").expectNext("a")
	c.in("othercase").expectNext("a")
}

// decidedMatches has conditions on what the transport adds after a route is chosen.
func decidedMatches(s *scene) {
	s.save(versions(s.pair()), routes(
		`match: [
          {headers: {x-case: {exact: type}, content-type: {exact: application/grpc}}},
          {headers: {x-case: {exact: te}, te: {exact: trailers}}},
          {headers: {x-case: {exact: line}}, method: {exact: POST}, scheme: {exact: http}},
          {headers: {x-case: {exact: without}}, withoutHeaders: {content-type: {prefix: application/grpc}}},
          {authority: {exact: "echo:7070"}}], `+to("b"),
		to("a")))
	c := s.dial("echo")
	c.expect("a")
	for _, name := range []string{"type", "te", "line"} {
		c.in(name).expectNext("b")
	}
	c.in("without").expectNext("a")
	s.dialTarget("echo:7070").expectNext("b")
}

// noUsableRoute has VirtualServices that leave a gRPC client nothing to match.
func noUsableRoute(s *scene) {
	a := lab.StartBackend(s, "a")
	only := func(service, match string) string {
		return static(service, at(a)) + object("VirtualService", service,
			fmt.Sprintf("hosts: [%s], http: [{match: [{%s}], route: [{destination: {host: %[1]s}}]}]", service, match))
	}
	s.save(only("path", "uri: {exact: /healthz}"), only("query", "queryParams: {q: {exact: v}}"))
	s.dial("path").expectNext("Unavailable")
	s.dial("query").expectNext("Unavailable")
}

func weightsAndSubsets(s *scene) {
	s.save(versions(s.pair()), routes(when("undefined")+to("undefined"),
		"route: [{destination: {host: echo, subset: a}, weight: 80}, {destination: {host: echo, subset: b}, weight: 20}]"))
	c := s.dial("echo")
	c.expectShares(map[string]float64{"a": 80, "b": 20})
	// A client that waited out its 15 s for a missing cluster would reach this deadline.
	fresh := s.dialTarget("echo:7070").in("undefined")
	fresh.next.TimeoutSeconds = 14
	fresh.expectNext("Unavailable")
}

func grpcRoute(s *scene) {
	a, b := s.pair()
	s.save(static("echo"), static("a", at(a)), static("b", at(b)), `---
{apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, metadata: {name: echo, namespace: shop}, spec: {
  parentRefs: [{group: "", kind: Service, name: echo}], rules: [
    {backendRefs: [{name: a, port: 7070, weight: 80}, {name: b, port: 7070, weight: 20}]},
    {matches: [{headers: [{name: X-Case, value: canary}]}], backendRefs: [{name: b, port: 7070}]},
    {matches: [{headers: [{name: x-case, type: RegularExpression, value: "st.*"}]}], backendRefs: [{name: a, port: 7070}]},
    {matches: [{method: {service: other.Service}}], backendRefs: [{name: missing, port: 7070}]}]}}
`)
	c := s.dial("echo")
	c.expectShares(map[string]float64{"a": 80, "b": 20})
	c.in("canary").expect("b")
	c.in("stable").expect("a")
}

func timeout(s *scene) {
	a, b := s.pair()
	s.save(versions(a, b), routes(when("short")+"timeout: 0.2s, "+to("b"), when("connect")+to("b"), "timeout: 50s, "+to("a")))
	c := s.dial("echo")
	c.in("connect").expectNext("b") // The older Java has left a call open for good that timed out while it connected.
	a.Delay(400 * time.Millisecond)
	b.Delay(30 * time.Second)
	c.expectNext("a")
	c.in("short").expectNext("DeadlineExceeded")
}

func retries(s *scene) {
	a := lab.StartBackend(s, "a")
	s.save(versions(a), routes(
		when("off")+"retries: {attempts: 0}, "+to("a"),
		when("http")+"retries: {attempts: 3, retryOn: 5xx, backoff: 0.01s}, "+to("a"),
		when("grpc")+"retries: {attempts: 9, retryOn: resource-exhausted}, "+to("a"),
		to("a")))
	c := s.dial("echo")
	c.expect("a")
	for _, test := range []struct {
		route string
		code  codes.Code
		tries int
	}{
		{"default", codes.Unavailable, 3},
		{"default", codes.Internal, 1},
		{"off", codes.Unavailable, 1},
		{"http", codes.Internal, 4},
		{"grpc", codes.ResourceExhausted, 5},
		{"grpc", codes.Unavailable, 1},
	} {
		before := a.Calls()
		a.Fail(test.code)
		c.in(test.route).expectNext(test.code.String())
		if tries := a.Calls() - before; tries != test.tries {
			s.Errorf("route %s, %v: %d tries, want %d", test.route, test.code, tries, test.tries)
		}
	}
}

func faults(s *scene) {
	s.save(versions(s.pair()), routes(
		when("grpc")+"fault: {abort: {grpcStatus: DATA_LOSS, percentage: {value: 100}}}, "+to("a"),
		when("http")+"fault: {abort: {httpStatus: 403, percentage: {value: 100}}}, "+to("a"),
		when("ok")+"fault: {abort: {httpStatus: 200, percentage: {value: 100}}}, "+to("a"),
		when("some")+"fault: {abort: {grpcStatus: ABORTED, percentage: {value: 25}}}, "+to("a"),
		when("brief")+"fault: {delay: {fixedDelay: 0.05s, percentage: {value: 100}}}, "+to("a"),
		when("long")+"fault: {delay: {fixedDelay: 30s, percentage: {value: 100}}}, "+to("a"),
		to("a")))
	c := s.dial("echo")
	c.expect("a")
	c.in("grpc").expectNext("DataLoss")
	c.in("http").expectNext("PermissionDenied")
	c.in("ok").expectNext("Unknown")
	c.in("some").expectShares(map[string]float64{"Aborted": 25, "a": 75})
	c.in("brief").expectNext("a")
	c.next.TimeoutSeconds = 1
	c.in("long").expectNext("DeadlineExceeded")
}

func httpOnlyActions(s *scene) {
	s.save(versions(s.pair()), routes(
		when("direct")+"directResponse: {status: 403}",
		when("ok")+"directResponse: {status: 200}",
		when("redirect")+"redirect: {uri: /elsewhere}",
		`corsPolicy: {allowOrigins: [{exact: "https://example.com"}]}, rewrite: {uri: /elsewhere}, `+to("a")))
	c := s.dial("echo")
	c.expect("a")
	c.in("direct").expectNext("PermissionDenied")
	c.in("ok").expectNext("Unknown")
	c.in("redirect").expectNext("Unavailable")
}
