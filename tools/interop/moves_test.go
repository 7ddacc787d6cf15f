//go:build interop

package interop

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// keepCalling fails the test if a call is lost before stop.
func (c channel) keepCalling() (stop func()) {
	ctx, cancel := context.WithTimeout(c.s.Context(), 5*time.Minute)
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for ctx.Err() == nil {
				if r := c.call(); r.code != codes.OK {
					c.s.Errorf("a call was lost: %v, %s", r.code, r.message)
					return
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
	}
}

// loseNoCall keeps calling while it makes some moves. Each returns the backend that must then answer.
func (c channel) loseNoCall(moves int, move func(n int) (backend string)) {
	s := c.s
	defer c.keepCalling()()
	for i := 1; i <= moves; i++ {
		want := move(i)
		lab.Eventually(s, func() error {
			r := c.call()
			if r.code != codes.OK {
				s.Errorf("a call was lost in move %d: %v, %s", i, r.code, r.message)
			}
			if r.backend != want {
				return fmt.Errorf("move %d: got %s, want %s", i, r.outcome(), want)
			}
			return nil
		})
	}
}

// routeInTurn returns a move that routes echo to each of three subsets in turn. With retries, a lost call would not show.
func (s *scene) routeInTurn() func(n int) string {
	a, b := s.pair()
	mesh, subsets := versions(a, b, lab.StartBackend(s, "c")), []string{"a", "b", "c"}
	return func(n int) string {
		subset := subsets[n%len(subsets)]
		s.save(mesh, routes(fmt.Sprintf("name: move-%d, retries: {attempts: 0}, %s", n, to(subset))))
		return subset
	}
}

func routeMoves(s *scene) {
	move := s.routeInTurn()
	first, c := move(0), s.dial("echo")
	c.expect(first)
	c.loseNoCall(30, move)
}

func movesOnACutStream(s *scene) {
	move := s.routeInTurn()
	first := move(0)
	s.pilot = lab.StartPilot(s, "--configDir", s.dir)
	link := lab.StartRelay(s, s.pilot.GRPCAddr)
	s.options.ServerURI = link.Addr
	c := s.dial("echo")
	c.expect(first)
	c.loseNoCall(3, func(n int) string {
		link.Cut()
		defer link.Restore()
		subset := move(n)
		s.pilot.ExpectBody("/debug/configz", fmt.Sprint("move-", n))
		return subset
	})
}

// nameMoves has a target that means a Service while there is one, and else a host of that very name.
func nameMoves(s *scene) {
	a, b := s.pair()
	literal := object("ServiceEntry", "literal", fmt.Sprintf("hosts: [echo.shop], ports: [{name: grpc, number: %d}], resolution: STATIC, endpoints: [%s]", lab.Port, at(a)))
	// The Service's calls go to another, so that its own coming and going empties no cluster in use.
	others := literal + static("other", at(b)) + routes("route: [{destination: {host: other}}]")
	s.save(others)
	c := s.dialTarget("echo.shop:7070")
	c.expect("a")
	c.loseNoCall(10, func(n int) string {
		if n%2 == 0 {
			s.save(others)
			return "a"
		}
		s.save(others, static("echo"))
		return "b"
	})
}

// restart has the endpoints change while pilotd is down, and then pilotd start without the file that has them.
func restart(s *scene) {
	a, b := s.pair()
	s.save(static("echo", at(a)))
	c := s.dial("echo")
	c.expect("a")
	c.loseNoCall(2, func(n int) string {
		s.pilot.Kill()
		if s.save(static("echo", at(b))); n == 2 {
			s.save(static("echo", at(a)), "]")
		}
		s.pilot.Start()
		s.pilot.ExpectBody("/debug/syncz", `"lds"`, `"rds"`, `"cds"`, `"eds"`)
		return "b"
	})
	c.expect("b")
}
