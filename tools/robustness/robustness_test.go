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

func TestAShortRound(t *testing.T) { run(t, 1, 25*time.Second) }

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
		var at position
		var got error
		for view := range strings.SplitSeq(views, ";") {
			got = errors.Join(got, h.advance(&at, strings.Fields(view)))
		}
		if !errors.Is(got, want) {
			t.Errorf("%q: got %v, want %v", views, got, want)
		}
	}
}

func TestTheBugCanStillBePlanted(t *testing.T) {
	source, err := os.ReadFile(filepath.Join("..", "..", plantFile))
	lab.Must(t, err)
	_, err = withBug(source)
	lab.Must(t, err)
}
