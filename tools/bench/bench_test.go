package main

import (
	"slices"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) {
	servePeerIfAsked()
	lab.Main(m)
}

func TestSmallRunsEndRight(t *testing.T) {
	for _, name := range []string{"reference", "variations", "large", "streams", "fanout", "gc"} {
		runSmall(t, name)
	}
}

// At this size the figures mean nothing. The point is that each scenario runs, and every client ends right.
func runSmall(t *testing.T, suite string) {
	t.Run(suite, func(t *testing.T) {
		t.Parallel()
		b := &bench{
			pilotd: subject{name: "pilotd", path: lab.Pilotd()},
			shape: shape{
				services: 8, namespaces: 2, ports: 2, pods: 2, hotPods: 101, clients: 5, others: 2,
				churnRate: 10, churnTime: 400 * time.Millisecond, longChurnTime: 400 * time.Millisecond,
				starts: 2, repeats: 1, rollout: 3, routes: 20, newRoutes: 1,
			},
			scope: func(part func(lab.T)) {
				if !lab.RunTool(part) {
					t.Error("a part failed; see above")
				}
			},
		}
		b.scope(func(t lab.T) { suites[slices.Index(suiteNames(), suite)].run(b, t) })
		if len(b.tables) == 0 {
			t.Fatal("nothing was measured")
		}
		for _, table := range b.tables {
			for _, column := range table.columns {
				if !column.complete {
					t.Errorf("%s, %s: incomplete", table.title, column.subject)
				}
			}
		}
	})
}
