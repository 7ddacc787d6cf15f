package e2e

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const hashByUser = "loadBalancer: {consistentHash: {httpHeaderName: User}}"

// soleBackend returns the one backend that answers a run of calls.
func (m *ruleMesh) soleBackend(client *lab.Client) string {
	m.Helper()
	counts, err := client.Tally(8)
	if err != nil || len(counts) != 1 {
		m.Fatalf("got %v, %v; want one backend", counts, err)
	}
	return slices.Collect(maps.Keys(counts))[0]
}

// backendsByUser expects each of many users to stay on a backend, and not all on the same.
func (m *ruleMesh) backendsByUser(client *lab.Client) (backends []string) {
	m.Helper()
	for user := range 30 {
		backends = append(backends, m.soleBackend(client.WithHeaders("user", fmt.Sprint(user))))
	}
	if len(slices.Compact(slices.Clone(backends))) == 1 {
		m.Fatalf("all users are on %s", backends[0])
	}
	return backends
}

// holdCalls has n calls wait at v1, the only backend, until finish is called. They must all succeed.
func (m *ruleMesh) holdCalls(client *lab.Client, n int) (finish func()) {
	m.Helper()
	release, want := m.v1.Block(), m.v1.Calls()+n
	results := make(chan error, n)
	for range n {
		go func() {
			_, err := client.Call()
			results <- err
		}()
	}
	lab.Eventually(m.T, func() error {
		if got := m.v1.Calls(); got < want && len(results) == 0 {
			return fmt.Errorf("%d calls have arrived, want %d", got, want)
		}
		return nil
	})
	return func() {
		m.Helper()
		release()
		for range n {
			lab.Must(m.T, <-results)
		}
	}
}

// expectEjection has one backend fail and recover, with no retries to hide it.
func (m *ruleMesh) expectEjection(well ...*lab.Backend) {
	endpoints := []string{versioned(m.v1, "")}
	for _, b := range well {
		endpoints = append(endpoints, versioned(b, ""))
	}
	m.serve(endpoints...)
	client := m.start(echoRoutes("retries: {attempts: 0}, "+toSubset("")),
		echoPolicy("outlierDetection: {consecutive5xxErrors: 3, interval: 0.5s, baseEjectionTime: 2s}"))
	all := append(slices.Clone(well), m.v1)
	client.Expect(all...)
	m.v1.Fail(codes.Internal)
	load := client.StartLoad()
	client.Expect(well...)
	load.Stop()
	m.v1.Fail(codes.OK)
	client.Expect(all...)
}

func TestBalancing(t *testing.T) {
	spreads := func(policy string) func(*ruleMesh) {
		return func(m *ruleMesh) { m.start(echoPolicy(policy)).Expect(m.v1, m.v2, m.v3) }
	}
	weighs := func(policy string) func(*ruleMesh) {
		return func(m *ruleMesh) {
			m.serve(versioned(m.v1, "weight: 4"), versioned(m.v2, "weight: 1"))
			client := m.start(echoPolicy(policy))
			client.Expect(m.v1, m.v2)
			m.expectShare(client, m.v1, 80)
		}
	}
	runRuleCases(t, map[string]func(*ruleMesh){
		"round robin": func(m *ruleMesh) {
			client := m.start(echoPolicy("loadBalancer: {simple: ROUND_ROBIN}"))
			client.Expect(m.v1, m.v2, m.v3)
			if counts, err := client.Tally(90); err != nil || !maps.Equal(counts, map[string]int{"v1": 30, "v2": 30, "v3": 30}) {
				m.Errorf("got %v, %v; want 30 calls each", counts, err)
			}
		},
		"random":                         spreads("loadBalancer: {simple: RANDOM}"),
		"backendUtilization":             spreads("loadBalancer: {backendUtilization: {weightUpdatePeriod: 1s}}"),
		"a hash key that gRPC lacks":     spreads("loadBalancer: {consistentHash: {httpCookie: {name: id}}}"),
		"weights 4 and 1":                weighs("loadBalancer: {simple: ROUND_ROBIN}"),
		"weights 4 and 1, least request": weighs("loadBalancer: {simple: LEAST_REQUEST}"),
		"least request across zones": func(m *ruleMesh) {
			m.serve(versioned(m.v1, "locality: eu/a"), versioned(m.v2, "locality: eu/b"))
			client := m.start(echoPolicy("loadBalancer: {simple: LEAST_REQUEST}"))
			client.Expect(m.v1, m.v2)
			m.v1.Delay(200 * time.Millisecond)
			before := m.v1.Calls()
			var callers sync.WaitGroup
			for range 50 {
				callers.Go(func() {
					if _, err := client.Tally(20); err != nil {
						m.Error(err)
					}
				})
			}
			callers.Wait()
			// It is chosen when both of two random picks fall on it.
			if slow := m.v1.Calls() - before; slow > 400 {
				m.Errorf("the slow backend got %d of 1000 calls, want about 250", slow)
			}
		},
		"hash by header, across restarts": func(m *ruleMesh) {
			before := m.backendsByUser(m.start(echoPolicy(hashByUser)))
			expectNoRejection(m.T, m.pilot)
			m.pilot.Kill()
			m.serve(versioned(m.v3, ""), versioned(m.v1, ""), versioned(m.v2, ""))
			m.save(echoPolicy(hashByUser))
			m.pilot.Start()
			if after := m.backendsByUser(m.dialIn("bank")); !slices.Equal(before, after) {
				m.Errorf("users were on %v, and are now on %v", before, after)
			}
		},
		"maglev": func(m *ruleMesh) {
			m.backendsByUser(m.start(echoPolicy("loadBalancer: {consistentHash: {httpHeaderName: user, maglev: {tableSize: 65537}}}")))
		},
		"hash by channel": func(m *ruleMesh) {
			first := m.soleBackend(m.start(echoPolicy("loadBalancer: {consistentHash: {useSourceIp: true}}")))
			for range 40 {
				if m.soleBackend(m.dialIn("shop")) != first {
					return
				}
			}
			m.Errorf("all channels are on %s", first)
		},
		"port-level policy": func(m *ruleMesh) {
			m.start(echoPolicy(fmt.Sprintf("portLevelSettings: [{port: {number: %d}, %s}]", secondPort, hashByUser))).
				WithHeaders("user", "ann").Expect(m.v1, m.v2, m.v3)
			m.backendsByUser(m.dialSecondPort())
		},
		"subset-level policy": func(m *ruleMesh) {
			client := m.start(
				meshObject("DestinationRule", "shop/echo", "host: echo, trafficPolicy: {"+hashByUser+`},
  subsets: [{name: inherits}, {name: own, trafficPolicy: {loadBalancer: {simple: ROUND_ROBIN}}}]`),
				echoRoutes("match: [{headers: {own: {}}}], "+toSubset("own"), toSubset("inherits")))
			m.backendsByUser(client)
			client.WithHeaders("own", "x", "user", "ann").Expect(m.v1, m.v2, m.v3)
		},
		"ejection from two": func(m *ruleMesh) { m.expectEjection(m.v2) },
		"ejection from five": func(m *ruleMesh) {
			m.expectEjection(m.v2, m.v3, lab.StartBackend(m.T, "v4"), lab.StartBackend(m.T, "v5"))
		},
		"http2MaxRequests": func(m *ruleMesh) {
			m.serve(versioned(m.v1, ""))
			// gRPC counts by cluster name in the whole process, so no other test may use this one.
			client := m.start(echoRoutes(toSubset("limited")), meshObject("DestinationRule", "shop/echo",
				"host: echo, subsets: [{name: limited}], trafficPolicy: {connectionPool: {http: {http2MaxRequests: 2}}}"))
			finish := m.holdCalls(client, 2)
			m.expectCall(client, codes.Unavailable)
			finish()
			client.Expect(m.v1)
		},
		"no limit unless one is set": func(m *ruleMesh) {
			m.serve(versioned(m.v1, ""))
			client := m.start()
			client.Expect(m.v1)
			m.holdCalls(client, 1500)()
		},
	})
}
