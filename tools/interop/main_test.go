//go:build interop

// Package interop runs each traffic scenario from every stock gRPC client
// against the built pilotd. "make test-interop" installs the clients and runs it.
package interop

import (
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// scenarios is the source of the table in docs/grpc.md.
var scenarios = []struct {
	name string
	run  func(*scene)
}{
	{"route moves", routeMoves},
	{"moves on a cut stream", movesOnACutStream},
	{"name moves", nameMoves},
	{"restart", restart},
	{"fallback server", fallbackServer},
	{"ignored deletion", ignoredDeletion},
	{"session cookie", sessionCookie},
	{"dual stack", dualStack},
	{"names", names},
	{"endpoints", endpoints},
	{"DNS", dnsEntries},
	{"matches", matches},
	{"decided matches", decidedMatches},
	{"no usable route", noUsableRoute},
	{"weights and subsets", weightsAndSubsets},
	{"GRPCRoute", grpcRoute},
	{"timeout", timeout},
	{"retries", retries},
	{"faults", faults},
	{"HTTP-only actions", httpOnlyActions},
	{"least request", leastRequest},
	{"hash by header", hashByHeader},
	{"hash by channel", hashByChannel},
	{"round robin stand-ins", roundRobinStandIns},
	{"endpoint weights", endpointWeights},
	{"outlier detection", outlierDetection},
	{"outlier failover", outlierFailover},
	{"outlier failover by DNS", outlierFailoverByDNS},
	{"request limit", requestLimit},
	{"no hidden limit", noHiddenLimit},
	{"load reports", loadReports},
	{"reported drops", reportedDrops},
	{"locality", locality},
	{"nearest tier", nearestTier},
	{"IPv6-only client", ipv6OnlyClient},
}

func TestInterop(t *testing.T) {
	for _, scenario := range scenarios {
		for _, language := range append([]language{grpcGo}, foreign...) {
			t.Run(scenario.name+"/"+string(language), func(t *testing.T) {
				t.Parallel()
				s := newScene(t, language)
				scenario.run(s)
				s.expectAllAccepted()
			})
		}
	}
}
