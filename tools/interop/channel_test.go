//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// channel is a gRPC channel and the call to make on it. Copies share the channel.
type channel struct {
	s    *scene
	next call
}

func (c channel) with(header, value string) channel {
	headers := map[string]string{header: value}
	maps.Copy(headers, c.next.Headers)
	c.next.Headers = headers
	return c
}

// in selects the route that starts with when(name).
func (c channel) in(name string) channel { return c.with("x-case", name) }

func (c channel) call() result { return c.s.peer.call(c.next) }

// start makes n calls at once, and returns without waiting for them.
func (c channel) start(n int) <-chan result {
	results := make(chan result, n)
	for range n {
		go func() { results <- c.call() }()
	}
	return results
}

// tally makes n calls and counts them by outcome. It also returns the last failure's message.
func (c channel) tally(n int) (counts map[string]int, failure string) {
	counts = map[string]int{}
	for range n {
		r := c.call()
		if counts[r.outcome()]++; r.backend == "" {
			failure = r.message
		}
	}
	return counts, failure
}

// expect waits until a run of calls has exactly these outcomes, which must be sorted.
func (c channel) expect(outcomes ...string) {
	c.s.Helper()
	c.expectOneOf(outcomes)
}

// expectOneOf is expect for several sets of outcomes, the largest first. It returns the index of the one that it saw.
func (c channel) expectOneOf(sets ...[]string) (seen int) {
	c.s.Helper()
	lab.Eventually(c.s, func() error {
		counts, failure := c.tally(20 * len(sets[0]))
		got := slices.Sorted(maps.Keys(counts))
		if seen = slices.IndexFunc(sets, func(set []string) bool { return slices.Equal(got, set) }); seen < 0 {
			return fmt.Errorf("%+v: got %v, want one of %q; %s", c.next, counts, sets, failure)
		}
		return nil
	})
	return seen
}

// expectNext makes one call, which must have the outcome.
func (c channel) expectNext(outcome string) {
	c.s.Helper()
	if r := c.call(); r.outcome() != outcome {
		c.s.Errorf("%+v: got %s, want %s; %s", c.next, r.outcome(), outcome, r.message)
	}
}

// expectShares waits until a run of calls is divided in these percentages, give or take 7.
func (c channel) expectShares(want map[string]float64) {
	c.s.Helper()
	const calls = 300
	lab.Eventually(c.s, func() error {
		counts, failure := c.tally(calls)
		for outcome, percent := range want {
			if len(counts) != len(want) || math.Abs(100*float64(counts[outcome])/calls-percent) > 7 {
				return fmt.Errorf("%+v: got %v, want the percentages %v; %s", c.next, counts, want, failure)
			}
		}
		return nil
	})
}
