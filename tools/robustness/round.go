package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const (
	stepPause = 40 * time.Millisecond
	// A fault starts at one step in faultOdds, and lasts up to longestFault steps:
	// long enough, now and then, for pilotd to give up on a connection that hangs.
	faultOdds    = 20
	longestFault = 250
	// Every round opens with a restart into each source's outage, each for openingSteps.
	openingSteps = 75
	// newcomer is the index of the tester whose server is replaced at each restart. The sidecars' testers follow it.
	newcomer = 2
)

// round is one seeded run.
type round struct {
	*mesh
	started   time.Time
	witnesses []*witness
	sidecars  []*sidecar
	testers   []*tester
	access    accessTally
	// active holds the faults that last, by part.
	active map[part]activeFault
	counts map[string]int
	pests  sync.WaitGroup
}

type activeFault struct {
	name  string
	heal  func()
	until int
}

// run churns and breaks the mesh for the given time, lets it recover, and reports each broken promise to t.
func run(t lab.T, o options) {
	r := &round{mesh: startMesh(t, o.seed), active: map[part]activeFault{}, counts: map[string]int{}}
	ctx, stopCalls := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stopCalls()
	var calls atomic.Int64
	if o.sidecars {
		r.sidecars = r.startSidecars()
	}
	keepCalling := func(replica int, target string) {
		clients := []*lab.Client{r.replicas[replica].Dial(t, target)}
		if o.sidecars {
			clients = append(clients, r.sidecars[replica].dial(target))
		}
		for _, client := range clients {
			client.ExpectCode(codes.OK)
			callers.Go(func() { call(ctx, t, client, &calls) })
		}
	}
	for _, svc := range r.services {
		r.editRules(svc)
		// A replica that lacks a service's home serves the other sources' endpoints, and those may all go.
		if svc.spread {
			keepCalling(lasting, svc.host())
		}
		if !svc.spread || svc.home == east {
			keepCalling(mortal, svc.host())
		}
	}
	keepCalling(lasting, filedHost)
	keepCalling(mortal, filedHost)
	for i := range newcomer + 1 {
		r.testers = append(r.testers, r.startServer(fmt.Sprint("server ", i), r.replicas[min(i, mortal)]))
	}
	for _, s := range r.sidecars {
		addr, stop := s.serve()
		r.testers = append(r.testers, r.startTester(s.Name, addr, stop))
	}
	defer func() {
		for _, c := range r.testers {
			c.stop()
		}
	}()
	for i := range 4 {
		r.witnesses = append(r.witnesses, r.newWitness(r.replicas[i%2], i >= 2))
	}
	r.converge()
	// Only a replica that starts without the policy may deny what it allows.
	r.testers[lasting].steady.Store(true)
	if o.sidecars {
		r.testers[newcomer+1+lasting].steady.Store(true)
	}
	baseline := usageOf(r.replicas[0])

	r.started = time.Now()
	faults, restarts := r.faults()
	opening := slices.DeleteFunc(restarts, func(f fault) bool {
		return f.part != policyFilePart && f.name != "restart into: cut"
	})
	for step := 0; (time.Since(r.started) < o.length || step < len(opening)*openingSteps) && !t.Failed(); step++ {
		r.healUpTo(step)
		r.change()
		if i := step / openingSteps; i >= len(opening) {
			r.maybeBreak(step, faults)
		} else if step%openingSteps == 0 {
			r.begin(opening[i], step+openingSteps)
		}
		r.stirClients()
		time.Sleep(stepPause)
	}
	r.healUpTo(math.MaxInt)
	r.pests.Wait()
	r.converge()
	r.checkRejections()
	var final usage
	lab.Eventually(t, func() error {
		final = usageOf(r.replicas[0])
		return final.within(baseline)
	})

	responses := 0
	for _, w := range r.witnesses {
		responses += w.checked
	}
	for _, what := range slices.Sorted(maps.Keys(r.counts)) {
		t.Logf("%6d  %s", r.counts[what], what)
	}
	t.Logf("seed %d: %d calls made, %d responses checked; the first replica went from %s to %s", o.seed, calls.Load(), responses, baseline, final)
	t.Logf("under %d versions of the policies: %d calls rightly denied, %d allowed, and %d locked out while a server had no policy to go by",
		r.filePolicy.version.Load()+r.clusterPolicy.version.Load(), r.access.denied.Load(), r.access.allowed.Load(), r.access.lockedOut.Load())
}

func (r *round) well(p part) bool {
	_, faulty := r.active[p]
	return !faulty
}

// change changes endpoints, and now and then a rule or a policy.
func (r *round) change() {
	svc, in := r.services[r.random.IntN(services)], source(r.random.IntN(int(sources)))
	// etcd takes writes through the loss of a member, but the lab's client would wait for it.
	if r.well(serverPart(in)) {
		r.counts["endpoint changes"]++
		r.churn(svc, in)
	}
	if r.random.IntN(25) == 0 && r.well(serverPart(east)) {
		r.counts["rule edits"]++
		r.editRules(svc)
	}
	if r.random.IntN(25) == 0 && r.well(policyFilePart) {
		r.counts["policy edits in the file"]++
		r.editFilePolicy()
	}
	if r.random.IntN(50) == 0 && r.well(serverPart(east)) {
		r.counts["policy edits in the cluster"]++
		r.editClusterPolicy()
	}
}

func (r *round) maybeBreak(step int, faults []fault) {
	if f := faults[r.random.IntN(len(faults))]; r.random.IntN(faultOdds) == 0 && r.well(f.part) && r.well(f.needs) {
		r.begin(f, step+1+r.random.IntN(1+r.random.IntN(longestFault)))
	}
}

func (r *round) begin(f fault, until int) {
	name := f.name + " " + string(f.part)
	r.note(name)
	if heal := f.start(); heal != nil {
		r.active[f.part] = activeFault{name, heal, until}
	}
}

// stirClients judges a witness and may move it, and may start a nuisance.
func (r *round) stirClients() {
	i := r.random.IntN(len(r.replicas))
	replica, w, roams := r.replicas[i], r.witnesses[r.random.IntN(len(r.witnesses))], r.random.IntN(100) == 0
	if w.judge(); r.well(replicaPart(i)) && (roams || w.Err() != nil) && listening(replica) {
		w.moveTo(replica)
	}
	if kind, seed := r.random.IntN(len(nuisances)), r.random.Uint64(); r.random.IntN(50) == 0 {
		r.note("a client " + nuisances[kind].name)
		r.pests.Go(func() { pester(r.t.Context(), replica.GRPCAddr, kind, seed, r.clusterNames()) })
	}
}

func listening(replica *lab.Pilot) bool {
	conn, err := net.Dial("tcp", replica.GRPCAddr)
	return err == nil && conn.Close() == nil
}

func (r *round) note(event string) {
	r.counts[event]++
	r.t.Logf("%7.1fs  %s", time.Since(r.started).Seconds(), event)
}

func (r *round) healUpTo(step int) {
	for _, p := range slices.Sorted(maps.Keys(r.active)) {
		if f := r.active[p]; f.until <= step {
			f.heal()
			delete(r.active, p)
			r.t.Logf("%7.1fs  end of: %s", time.Since(r.started).Seconds(), f.name)
		}
	}
}

// converge waits until the witnesses hold the model's last state, on their present
// streams and then on each replica, and until the servers have the last policies.
func (r *round) converge() {
	for _, replica := range r.replicas {
		replica.WaitReady()
	}
	for _, next := range r.replicas {
		for _, w := range r.witnesses {
			lab.Eventually(r.t, func() error {
				if w.Err() != nil {
					w.moveTo(next)
				}
				return w.converged()
			})
			w.moveTo(next)
		}
	}
	for _, s := range r.sidecars {
		lab.Eventually(r.t, s.converged)
	}
	for _, c := range r.testers {
		lab.Eventually(r.t, c.converged)
	}
	for _, replica := range r.replicas {
		fresh := r.newWitness(replica, false)
		lab.Eventually(r.t, fresh.converged)
		fresh.Close()
	}
}

// checkRejections reads the logs, which span the replicas' lives, for what real gRPC clients and Envoys refused.
func (r *round) checkRejections() {
	for _, replica := range r.replicas {
		for line := range strings.Lines(replica.Log()) {
			if strings.Contains(line, "client rejected a response") && !strings.Contains(line, "node="+nuisanceID) ||
				strings.Contains(line, "internal error") || strings.Contains(line, "cannot build a resource") {
				r.t.Errorf("%v: %s", errRejected, line)
			}
		}
	}
}

// usage is what a replica holds after a collection.
type usage struct {
	goroutines, heapMiB float64
}

func usageOf(replica *lab.Pilot) usage {
	// Pools let go of their buffers at the second collection.
	replica.Get("/debug/pprof/heap?gc=1")
	replica.Get("/debug/pprof/heap?gc=1")
	return usage{replica.Metric("go_goroutines"), replica.Metric("go_memstats_heap_alloc_bytes") / (1 << 20)}
}

func (u usage) String() string {
	return fmt.Sprintf("%.0f goroutines and %.1f MiB", u.goroutines, u.heapMiB)
}

func (u usage) within(baseline usage) error {
	if u.goroutines > baseline.goroutines+25 || u.heapMiB > baseline.heapMiB+3 {
		return fmt.Errorf("%w: from %s to %s", errLeaked, baseline, u)
	}
	return nil
}
