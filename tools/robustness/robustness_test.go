package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestAShortRound(t *testing.T) { run(t, options{seed: 1, length: 25 * time.Second}) }

func TestTheModelNamesEachBrokenPromise(t *testing.T) {
	var h history
	for in, states := range [sources][]string{east: {"a", "a b", "c"}, west: {"x", "", "y"}, etcd: {""}} {
		for _, state := range states {
			h.record(source(in), strings.Fields(state))
		}
	}
	for views, want := range map[string]error{
		"a x; c x; c; c y": nil,
		"a y; b a y":       nil,
		"a x;":             errEmptied,
		"a x; x":           errEmptied,
		"c x; a x":         errBackwards,
		"a y; a":           errBackwards,
		"a c x":            errInvented,
		"a a x":            errInvented,
		"a stranger":       errInvented,
	} {
		expectVerdict(t, &h, position{}, views, want)
	}
}

func TestTheModelExcusesOnlyASourceThatWasNeverShown(t *testing.T) {
	h := history{home: west}
	for in, states := range [sources][]string{east: {"a", ""}, west: {"x", "y"}, etcd: {""}} {
		for _, state := range states {
			h.record(source(in), strings.Fields(state))
		}
	}
	for views, want := range map[string]error{"a; a y": nil, "a;; y": nil, "": errEmptied, "a x; a": errEmptied, "a x;": errEmptied} {
		expectVerdict(t, &h, position{unread: [sources]bool{west: true}}, views, want)
	}
}

func expectVerdict(t *testing.T, h *history, at position, views string, want error) {
	t.Helper()
	var got error
	for view := range strings.SplitSeq(views, ";") {
		got = errors.Join(got, h.advance(&at, strings.Fields(view)))
	}
	if !errors.Is(got, want) {
		t.Errorf("%q: got %v, want %v", views, got, want)
	}
}

func TestTheBugsCanStillBePlanted(t *testing.T) {
	for _, b := range []bug{emptyingBug, openingBug} {
		source, err := os.ReadFile(filepath.Join("..", "..", b.file))
		lab.Must(t, err)
		_, err = b.addTo(source)
		lab.Must(t, err)
	}
}
