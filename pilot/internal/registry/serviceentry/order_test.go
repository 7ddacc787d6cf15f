package serviceentry

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// randomEvent writes or deletes one of a few objects, and returns that object's name.
func randomEvent(random *rand.Rand) (string, func(*world)) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	cluster, name, label := pick("a", "b"), pick("one", "two"), pick("x", "x", "z", "")
	kind, spec := pick("ServiceEntry", "WorkloadEntry", "Pod", "Service"), ""
	switch {
	case kind == "Pod":
		return kind + cluster, func(w *world) { w.setPod(cluster, label) }
	case kind == "Service":
		return kind + cluster, func(w *world) { w.setService(cluster, label) }
	case label == "":
	case kind == "WorkloadEntry":
		spec = fmt.Sprintf("address: %s, labels: {app: %s}, ports: {%s}", pick("10.0.0.1", "10.0.0.2", "vm.test", "0.0.0.0"), label, pick("", "grpc: 5"))
	default:
		spec = fmt.Sprintf("hosts: [%s], resolution: %s, ports: [{name: grpc, number: %s}], %s",
			pick("a.test", "a.test, b.test", "k.test"), pick("STATIC", "DNS", "DNS_ROUND_ROBIN"), pick("1", "70"),
			pick("", "workloadSelector: {}", "workloadSelector: {labels: {app: "+label+"}}", "endpoints: [{address: 10.0.0.1}]"))
	}
	return kind + cluster + name, func(w *world) { w.set(cluster, kind, name, spec) }
}

func TestShardsDependOnlyOnWhatExists(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		lived, fresh := newWorld(t), newWorld(t)
		var final []func(*world)
		places := map[string]int{}
		for range 40 {
			name, event := randomEvent(random)
			event(lived)
			if place, seen := places[name]; seen {
				final[place] = event
			} else {
				places[name], final = len(final), append(final, event)
			}
		}
		for _, place := range random.Perm(len(final)) {
			final[place](fresh)
		}
		if diff := cmp.Diff(fresh.shards, lived.shards) + cmp.Diff(fresh.options.Findings.List(), lived.options.Findings.List()); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
	}
}
