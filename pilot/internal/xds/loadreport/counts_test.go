package loadreport

import (
	"fmt"
	"testing"
	"time"
)

func TestMadeUpNamesAreBoundedAndStillCounted(t *testing.T) {
	now := time.Now()
	c, calls := newCounts(now), 0
	add := func(key series) { c.add(now, key, tally{succeeded: 1}); calls++ }
	for i := range 3 * maxPerCaller {
		add(series{caller: Caller{fmt.Sprint(i), "rude"}, service: "a"})
		add(series{caller: Caller{"one", "wide"}, service: fmt.Sprint(i)})
	}
	if own := (series{caller: Caller{"web", "shop"}, service: "cart"}); c.bounded(own) != own || len(c.bySeries) != maxCallersPerNamespace+maxPerCaller+2 {
		t.Errorf("two callers have made %d series, and a third counts as %v", len(c.bySeries), c.bounded(own))
	}
	for i := range 2 * maxSeries {
		add(series{caller: Caller{"web", fmt.Sprint(i)}, service: "a"})
	}
	for _, count := range c.bySeries {
		calls -= int(count.total.succeeded)
	}
	if len(c.bySeries) != maxSeries+1 || calls != 0 {
		t.Errorf("there are %d series, and %d calls are missing", len(c.bySeries), calls)
	}
	if c.edges(now.Add(2 * forgetAfter)); len(c.bySeries)+len(c.perCaller)+len(c.perNamespace) > 0 {
		t.Errorf("%d series of %d callers are kept when idle", len(c.bySeries), len(c.perCaller))
	}
}

func TestOneNamespaceCannotFillTheTable(t *testing.T) {
	now := time.Now()
	c := newCounts(now)
	for i := range 2 * maxSeries {
		c.add(now, series{caller: Caller{fmt.Sprint(i % 100), "rude"}, service: fmt.Sprint(i)}, tally{succeeded: 1})
	}
	if own := (series{caller: Caller{"web", "shop"}, service: "cart"}); c.bounded(own) != own || len(c.bySeries) != maxPerNamespace+1 {
		t.Fatalf("one namespace has made %d series, and another counts as %v", len(c.bySeries), c.bounded(own))
	}
	if rest := c.bySeries[series{caller: Caller{other, "rude"}, service: other}]; rest.total.succeeded != 2*maxSeries-maxPerNamespace {
		t.Errorf("%d calls count as other", rest.total.succeeded)
	}
}

func TestRatesFollowTheRecentCalls(t *testing.T) {
	start := time.Now()
	c := newCounts(start)
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	for second := 10; second <= 200; second += 10 {
		c.add(at(second), series{service: "a", locality: fmt.Sprint(second % 20)}, tally{succeeded: 90, failed: 10})
	}
	if got := Sum(c.edges(at(205))); len(got) != 1 || got[0].Calls < 9 || got[0].Calls > 12 || got[0].Errors < 0.9 || got[0].Errors > 1.2 {
		t.Errorf("10 calls a second, of which one fails, give %+v", got)
	}
	if got := c.edges(at(300)); len(got) > 0 {
		t.Errorf("long after the last call there is %+v", got)
	}
}
