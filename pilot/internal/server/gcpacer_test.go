package server

import "testing"

func TestHeadroomFollowsTheHeapAndNewStreams(t *testing.T) {
	var open, percent int
	p := &gcPacer{streams: func() int { return open }, setPercent: func(to int) int { percent = to; return 0 }}
	expect := func(when string, want int) {
		t.Helper()
		if percent != want {
			t.Errorf("%s: %d%%, want %d%%", when, percent, want)
		}
	}
	p.collected(1 << 20)
	expect("a tiny heap", 150)
	p.collected(100 << 20)
	expect("a large heap without clients", 18)
	open = manyStreams / 2
	p.collected(100 << 20)
	expect("a large heap with some clients", 31)
	open = 0
	p.collected(10 << 20)
	expect("a small heap", 60)
	for range 640 {
		open++
		p.streamOpened()
	}
	expect("in a rush of clients", 475)
	p.collected(100 << 20)
	expect("a large heap", 45)
	for range 640 {
		p.streamOpened()
	}
	expect("as clients reconnect", 45)
}
