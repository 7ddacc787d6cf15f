package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// routeIf sends the calls that match to v2, and others to v1.
func (m *ruleMesh) routeIf(match string) *lab.Client {
	return m.route("match: [{"+match+"}], "+toSubset("v2"), toSubset("v1"))
}

func TestRoutingByMatch(t *testing.T) {
	cacheable := func(match string) func(*ruleMesh) {
		return func(m *ruleMesh) {
			client := m.routeIf(match)
			client.WithMethod(echo.Cacheable).Expect(m.v2)
			client.Expect(m.v1)
		}
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"uri exact":     cacheable("uri: {exact: " + echo.Cacheable + "}"),
		"uri prefix":    cacheable("uri: {prefix: /grpc.testing.TestService/Cache}"),
		"uri regex":     cacheable(`uri: {regex: ".*/Cache[a-z]+UnaryCall|UnaryCall"}`),
		"ignoreUriCase": cacheable("uri: {exact: " + strings.ToUpper(echo.Cacheable) + "}, ignoreUriCase: true"),
		"uri case counts by default": func(m *ruleMesh) {
			m.routeIf("uri: {prefix: /GRPC}").Expect(m.v1)
		},
		"headers": func(m *ruleMesh) {
			client := m.route(
				`match: [{headers: {User: {exact: ann}}}, {headers: {user: {prefix: test-}}}, {headers: {user: {regex: "[0-9]+"}}}], `+toSubset("v2"),
				"match: [{headers: {debug: {}, team: {exact: a}}}], "+toSubset("v3"), toSubset("v1"))
			for user, want := range map[string]*lab.Backend{"ann": m.v2, "anna": m.v1, "test-1": m.v2, "a-test-": m.v1, "42": m.v2, "42a": m.v1} {
				client.WithHeaders("user", user).Expect(want)
			}
			client.WithHeaders("debug", "x", "team", "a").Expect(m.v3)
			client.WithHeaders("debug", "x").Expect(m.v1)
			client.WithHeaders("team", "a").Expect(m.v1)
		},
		"withoutHeaders": func(m *ruleMesh) {
			client := m.routeIf("withoutHeaders: {user: {exact: ann}, team: {prefix: a}, debug: {}}")
			client.Expect(m.v2)
			client.WithHeaders("user", "bob").Expect(m.v2)
			client.WithHeaders("user", "bob", "team", "b").Expect(m.v2)
			client.WithHeaders("user", "ann").Expect(m.v1)
			client.WithHeaders("user", "bob", "team", "ab").Expect(m.v1)
			client.WithHeaders("debug", "x").Expect(m.v1)
		},
		"sourceLabels from the bootstrap": func(m *ruleMesh) {
			m.routeIf("sourceLabels: {app: web}").Expect(m.v1)
			m.pilot.DialAs(m.T, fileTarget("echo"), bootstrap.Options{Labels: map[string]string{"app": "web"}}).Expect(m.v2)
		},
		"sourceNamespace": func(m *ruleMesh) {
			m.routeIf("sourceNamespace: bank").Expect(m.v1)
			m.dialIn("bank").Expect(m.v2)
		},
		"port": func(m *ruleMesh) {
			m.routeIf(fmt.Sprint("port: ", secondPort)).Expect(m.v1)
			m.dialSecondPort().Expect(m.v2)
		},
		"a condition that no call can meet": func(m *ruleMesh) {
			m.routeIf("queryParams: {a: {exact: b}}}, {method: {exact: GET}").Expect(m.v1)
		},
		"no route matches": func(m *ruleMesh) {
			client := m.route("match: [{headers: {user: {}}}], " + toSubset("v2"))
			client.WithHeaders("user", "ann").Expect(m.v2)
			m.expectCall(client, codes.Unavailable)
		},
	})
}

func TestRoutingActions(t *testing.T) {
	const marked = "match: [{headers: {mark: {}}}], "
	// endsMarkedCalls expects an action to end the calls of its own route, and no others.
	endsMarkedCalls := func(action string, want codes.Code) func(*ruleMesh) {
		return func(m *ruleMesh) {
			client := m.route(marked+action, toSubset("v1"))
			m.expectCall(client, codes.OK)
			m.expectCall(client.WithHeaders("mark", "x"), want)
			if n := m.v2.Calls() + m.v3.Calls(); n > 0 {
				m.Errorf("%d calls reached a backend", n)
			}
		}
	}
	// retries expects this many attempts at a call whose first ones fail.
	retries := func(policy string, failures int, code codes.Code, attempts int) func(*ruleMesh) {
		return func(m *ruleMesh) {
			client := m.route(policy + toSubset("v1"))
			m.v1.FailNext(failures, code)
			if attempts > failures {
				code = codes.OK
			}
			m.expectCall(client, code)
			if got := m.v1.Calls(); got != attempts {
				m.Errorf("%d attempts, want %d", got, attempts)
			}
		}
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"weights": func(m *ruleMesh) {
			client := m.route(`route: [{destination: {host: echo, subset: v1}, weight: 75}, {destination: {host: echo, subset: v2}, weight: 25},
  {destination: {host: echo, subset: v3}, weight: 0}]`)
			client.Expect(m.v1, m.v2)
			m.expectShare(client, m.v1, 75)
		},
		"timeout": func(m *ruleMesh) {
			client := m.route(marked+"timeout: 0.1s, "+toSubset("v1"), toSubset("v1"))
			m.v1.Delay(time.Second)
			m.expectCall(client, codes.OK)
			m.v1.Delay(20 * time.Second) // Within the client's own deadline.
			m.expectCall(client.WithHeaders("mark", "x"), codes.DeadlineExceeded)
		},
		"two retries by default":    retries("", 2, codes.Unavailable, 3),
		"no third retry by default": retries("", 3, codes.Unavailable, 3),
		"INTERNAL is not retried":   retries("", 1, codes.Internal, 1),
		"retryOn 5xx":               retries("retries: {attempts: 3, retryOn: 5xx}, ", 3, codes.Internal, 4),
		"5xx leaves other codes":    retries("retries: {attempts: 3, retryOn: 5xx}, ", 1, codes.NotFound, 1),
		"attempts 0":                retries("retries: {attempts: 0}, ", 1, codes.Unavailable, 1),
		"abort with a gRPC status":  endsMarkedCalls("fault: {abort: {grpcStatus: DATA_LOSS, percentage: {value: 100}}}, "+toSubset("v2"), codes.DataLoss),
		"abort with an HTTP status": endsMarkedCalls("fault: {abort: {httpStatus: 401, percentage: {value: 100}}}, "+toSubset("v2"), codes.Unauthenticated),
		"directResponse":            endsMarkedCalls("directResponse: {status: 403}", codes.PermissionDenied),
		"redirect":                  endsMarkedCalls("redirect: {uri: /elsewhere}", codes.Unavailable),
		"an undefined subset":       endsMarkedCalls(toSubset("v9"), codes.Unavailable),
		"an undefined host":         endsMarkedCalls("route: [{destination: {host: nowhere}}]", codes.Unavailable),
		"an undefined delegate":     endsMarkedCalls("delegate: {name: nowhere}", codes.Unavailable),
		"delay": func(m *ruleMesh) {
			client := m.route(marked+"fault: {delay: {fixedDelay: 0.5s, percentage: {value: 100}}}, "+toSubset("v2"), toSubset("v1"))
			client.Expect(m.v1)
			start := time.Now()
			m.expectCall(client.WithHeaders("mark", "x"), codes.OK)
			// A busy machine can only add to it.
			if took := time.Since(start); took < 500*time.Millisecond {
				m.Errorf("the call took %v", took)
			}
		},
		"abort of a share": func(m *ruleMesh) {
			client := m.route("fault: {abort: {grpcStatus: ABORTED, percentage: {value: 30}}}, " + toSubset("v1"))
			for range 1000 {
				_, _ = client.Call() // The backend counts those that pass.
			}
			if n := m.v1.Calls(); n < 600 || n > 800 {
				m.Errorf("%d of 1000 calls passed, want about 700", n)
			}
		},
		"an undefined subset leaves nothing to wait for": func(m *ruleMesh) {
			m.route(marked+toSubset("v9"), toSubset("v1")).Expect(m.v1)
			xds := m.pilot.XDS(m.T, proxyless)
			named := routedClusters(xds)
			xds.Subscribe(lab.CDS, named...)
			xds.ExpectNames(lab.CDS, "BlackHoleCluster", subsetCluster("v1"))
			xds.ExpectEndpoints("BlackHoleCluster")
		},
		"fields that gRPC lacks are left out": func(m *ruleMesh) {
			m.route(`corsPolicy: {allowOrigins: [{exact: "https://example.com"}]}, mirror: {host: echo, subset: v2},
  rewrite: {uri: /other}, headers: {request: {set: {a: b}}}, ` + toSubset("v1")).Expect(m.v1)
		},
		"an invalid rule keeps its last valid version": func(m *ruleMesh) {
			client := m.route(toSubset("v1"))
			client.Expect(m.v1)
			// The edit of the DestinationRule beside it does take effect.
			m.save(meshObject("DestinationRule", "shop/echo", "host: echo, subsets: [{name: v1, labels: {version: v3}}, {name: v2, labels: {version: v2}}]"),
				echoRoutes(`match: [{uri: {regex: "("}}], `+toSubset("v2"), toSubset("v2")))
			m.pilot.ExpectBody("/debug/findings", "spec.http[0].match[0].uri.regex")
			client.Expect(m.v3)
			m.dialIn("shop").Expect(m.v3)
			m.save(echoSubsets("v2"), echoRoutes(toSubset("v2")))
			client.Expect(m.v2)
			m.save()
			client.Expect(m.v1, m.v2, m.v3)
		},
	})
}
