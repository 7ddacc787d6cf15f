//go:build interop

package interop

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// fallbackServer starts a client while its first pilotd is away. The two name different backends, so the answer tells which is in use.
func fallbackServer(s *scene) {
	a, b := s.pair()
	spare := newScene(s.T, s.language)
	s.save(static("echo", at(a)))
	spare.save(static("echo", at(b)))
	s.pilot, spare.pilot = lab.NewPilot(s, "--configDir", s.dir), lab.StartPilot(s, "--configDir", spare.dir)
	s.options.FallbackServerURIs = []string{spare.pilot.GRPCAddr}
	c := s.dial("echo")
	if s.language == node || s.language == oldJava { // They read only the first server.
		first, want := c, codes.Unavailable
		if s.language == node {
			first.next.TimeoutSeconds, want = 1, codes.DeadlineExceeded
		}
		first.expectNext(want.String())
		s.pilot.Start()
		c.expect("a")
		if n := spare.pilot.Metric("pilot_xds_pushes"); n > 0 {
			s.Errorf("the fallback server sent %v responses", n)
		}
		return
	}
	c.expectNext("b")
	c.loseNoCall(1, func(int) string {
		s.pilot.Start()
		lab.Eventually(s, func() error {
			if _, body := spare.pilot.Get("/debug/syncz"); strings.Contains(body, "client.shop") {
				return fmt.Errorf("the client is still at the fallback server: %s", body)
			}
			return nil
		})
		if s.language != grpcGo {
			return "a"
		}
		// It asks the first server only for what it had asked it before.
		s.expectAllAccepted()
		if _, body := s.pilot.Get("/debug/syncz"); strings.Contains(body, `"eds"`) {
			s.Errorf("grpc-go now asks for its endpoints again, so docs/grpc.md need not warn of it: %s", body)
		}
		return "b"
	})
}

// ignoredDeletion has a service deleted, then pilotd restart without it, and then the service return.
func ignoredDeletion(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a)))
	s.options.IgnoreResourceDeletion = true
	c := s.dial("echo")
	c.expect("a")
	heedful := s.pilot.Dial(s, fmt.Sprintf("%s:%d", host("echo"), lab.Port))
	heedful.Expect(a)
	c.loseNoCall(1, func(int) string {
		s.save(static("other"))
		heedful.ExpectCode(codes.Unavailable)
		heedful.Close()
		s.expectAllAccepted()
		c.expect("a")

		s.pilot.Kill()
		s.pilot.Start()
		s.pilot.ExpectBody("/debug/syncz", "client.shop", `"lds"`, `"rds"`, `"cds"`, `"eds"`)
		s.expectAllAccepted()
		c.expect("a")

		s.save(static("echo", at(b)))
		return "b"
	})
}
