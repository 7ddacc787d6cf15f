//go:build interop

package interop

import (
	"fmt"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func loadReports(s *scene) {
	a, b := s.pair()
	b.Fail(codes.NotFound)
	s.save(static("echo", at(a, "locality: eu/a"), at(b, "locality: us/b")), object("DestinationRule", "echo", "host: echo, subsets: [{name: b, labels: {version: b}}]"),
		routes(when("b")+to("b"), "route: [{destination: {host: echo}}]"))
	s.pilot = lab.StartPilot(s, "--configDir", s.dir, "--loadReports", "--loadReportInterval=1s")
	s.options.Labels = map[string]string{"app": "web"}
	echo := s.dial("echo")
	whole, _ := echo.tally(150)
	subset, _ := echo.in("b").tally(30)

	lab.Eventually(s, func() error {
		for _, want := range []struct {
			calls  int
			labels []string
		}{
			{180, nil},
			{whole["a"], []string{"destination_subset=", "destination_locality=eu/a", "outcome=success"}},
			{whole["NotFound"], []string{"destination_subset=", "destination_locality=us/b", "outcome=error"}},
			{subset["NotFound"], []string{"destination_subset=b", "destination_locality=us/b", "outcome=error"}},
		} {
			labels := append([]string{"source_workload=web", "source_workload_namespace=shop", "destination_service=" + host("echo")}, want.labels...)
			if got := s.pilot.Metric("pilotd_grpc_requests_total", labels...); int(got) != want.calls {
				return fmt.Errorf("%v calls are reported with %q, want %d", got, labels, want.calls)
			}
		}
		return nil
	})
}

func reportedDrops(s *scene) {
	a := lab.StartBackend(s, "a")
	// grpc-go counts requests by the cluster's name, across all of a process's channels.
	s.save(static("counted", at(a)), policy("counted", "connectionPool: {http: {http2MaxRequests: 1}}"),
		object("VirtualService", "counted", "hosts: [counted], http: [{retries: {attempts: 0}, route: [{destination: {host: counted}}]}]"))
	s.pilot = lab.StartPilot(s, "--configDir", s.dir, "--loadReports", "--loadReportInterval=1s")
	echo := s.dial("counted")
	echo.expectNext("a")
	release := a.Block()
	held := echo.start(1)
	lab.Eventually(s, func() error { return atLeast(a.Calls(), 2) })
	made := 2.0
	if !s.language.isJava() { // It does not apply the limit.
		refused, _ := echo.tally(10)
		made += float64(refused["Unavailable"])
	}
	release()
	<-held
	lab.Eventually(s, func() error {
		all, dropped := s.pilot.Metric("pilotd_grpc_requests_total"), s.pilot.Metric("pilotd_grpc_requests_total", "outcome=dropped")
		if all != made || dropped != made-2 {
			return fmt.Errorf("%v calls are reported, and %v as dropped, of %v", all, dropped, made)
		}
		return nil
	})
}

func atLeast(got, want int) error {
	if got < want {
		return fmt.Errorf("%d calls have arrived, want %d", got, want)
	}
	return nil
}
