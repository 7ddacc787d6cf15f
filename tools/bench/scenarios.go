package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// trial is one control plane with its clients. Each scenario adds figures to its column.
type trial struct {
	running
	fleet   *fleet
	cluster *cluster
	column  *column
}

type latencies []time.Duration

func (l latencies) percentile(p float64) time.Duration { return percentile(l, p) }

// percentile is by nearest rank.
func percentile[T cmp.Ordered](samples []T, p float64) T {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p/100*float64(len(samples))))-1]
}

// mover changes one endpoint of a service.
type mover func(*service) (marker string, w write)

// steadily changes services in turn at a fixed rate, whether or not the control plane keeps up.
func (tr trial) steadily(move mover, announce func(marker string)) latencies {
	f := tr.fleet
	services := f.watchedServices()
	changes := make([]*change, int(f.churnTime.Seconds()*float64(f.churnRate)))
	sent := make([]chan struct{}, len(changes))
	tick := time.NewTicker(time.Second / time.Duration(f.churnRate))
	defer tick.Stop()
	for i := range changes {
		if earlier := i - len(services); earlier >= 0 {
			<-sent[earlier]
			f.await(changes[earlier])
		}
		svc := services[i%len(services)]
		marker, w := move(svc)
		<-tick.C
		sent[i] = make(chan struct{})
		go func() {
			defer close(sent[i])
			announce(marker)
			changes[i] = f.send(svc, lab.EDS, marker, w)
		}()
	}
	var all latencies
	for i := range changes {
		<-sent[i]
		all = append(all, f.await(changes[i]))
	}
	return all
}

func (tr trial) churn() {
	tr.t.Logf("%s: %d endpoint changes a second", tr.column.subject, tr.fleet.churnRate)
	ctx, cancel := context.WithCancel(tr.t.Context())
	defer cancel()
	var mu sync.Mutex
	var bare, all latencies
	started := map[string]time.Time{}
	lab.Must(tr.t, tr.cluster.watchSlices(ctx, func(event []byte) {
		mu.Lock()
		defer mu.Unlock()
		for marker, at := range started {
			if bytes.Contains(event, []byte(marker)) {
				bare = append(bare, time.Since(at))
				delete(started, marker)
			}
		}
	}))
	var deliveries int64
	cpu := tr.spending(func() {
		deliveries = -tr.fleet.deliveries.Load()
		all = tr.steadily(tr.cluster.moveEndpoint, func(marker string) {
			mu.Lock()
			defer mu.Unlock()
			started[marker] = time.Now()
		})
	})
	deliveries += tr.fleet.deliveries.Load()
	mu.Lock()
	defer mu.Unlock()
	tr.column.addTime("churn: p50 of a bare watch", bare.percentile(50))
	tr.column.addTime("churn: p50 latency", all.percentile(50))
	tr.column.addTime("churn: p99 of a bare watch", bare.percentile(99))
	tr.column.addTime("churn: p99 latency", all.percentile(99))
	tr.column.addTime("churn: CPU per change", cpu/time.Duration(len(all)))
	tr.column.addTime("churn: CPU per delivered update", cpu/time.Duration(deliveries))
}

// repeat measures single changes, each on a control plane at rest.
func (tr trial) repeat(what string, send func(round int) *change) {
	tr.t.Logf("%s: %s", tr.column.subject, what)
	var all latencies
	var cpu time.Duration
	for round := range tr.fleet.repeats {
		cpu += tr.spending(func() { all = append(all, tr.fleet.await(send(round))) })
	}
	tr.column.addTime(what+": p50 latency", all.percentile(50))
	tr.column.addTime(what+": CPU per change", cpu/time.Duration(len(all)))
}

func (tr trial) changeHot(move mover) {
	tr.repeat("hot service", func(int) *change {
		marker, w := move(tr.fleet.hot())
		return tr.fleet.send(tr.fleet.hot(), lab.EDS, marker, w)
	})
}

// editRoutes edits the VirtualService of an ordinary service.
func (tr trial) editRoutes() {
	svc := tr.fleet.watchedServices()[0]
	edit := func(round int) *change {
		marker := fmt.Sprintf("edit-%d-end", round)
		return tr.fleet.send(svc, lab.RDS, marker, tr.cluster.writeRule("VirtualService", "virtualservices", svc.namespace,
			fmt.Sprintf("{hosts: [%s], http: [{name: %s, timeout: %ds, route: [{destination: {host: %[1]s}}]}]}", svc.name, marker, 2+round)))
	}
	tr.fleet.await(edit(-1))
	tr.repeat("VirtualService edit", edit)
	lab.Must(tr.t, tr.cluster.deleteRule("virtualservices", svc.namespace)(tr.t.Context()))
}

// rollOut replaces the hot service's pods one by one, as fast as the API server takes the writes.
func (tr trial) rollOut() {
	tr.t.Logf("%s: a rollout of %d pods", tr.column.subject, tr.fleet.rollout)
	hot, c := tr.fleet.hot(), tr.cluster
	var last time.Duration
	cpu := tr.spending(func() {
		for step := range c.rollout {
			i := step % len(hot.pods)
			hot.pods[i] = c.newPod(hot, hot.pods[i].zone)
			_, err := c.storage.Do(tr.t.Context(), c.storePod(hot, hot.pods[i]))
			lab.Must(tr.t, err)
			if step < c.rollout-1 {
				lab.Must(tr.t, c.writeSlice(hot, i)(tr.t.Context()))
			} else {
				last = tr.fleet.await(tr.fleet.send(hot, lab.EDS, hot.pods[i].ip.String(), c.writeSlice(hot, i)))
			}
		}
	})
	tr.column.addTime("rollout: latency of the last change", last)
	tr.column.addTime("rollout: CPU", cpu)
}

// editPolicyDuringChurn changes every cluster of every client, every two seconds.
func (tr trial) editPolicyDuringChurn() {
	tr.t.Logf("%s: mesh-wide edits during churn", tr.column.subject)
	tr.settle()
	ctx, cancel := context.WithCancel(tr.t.Context())
	var editor sync.WaitGroup
	var edits latencies
	editor.Go(func() {
		for limit := uint32(1000); ctx.Err() == nil; limit++ {
			spec := fmt.Sprintf(`{host: "*.local", trafficPolicy: {connectionPool: {http: {http2MaxRequests: %d}}}}`, limit)
			next := time.After(2 * time.Second)
			marker, err := proto.Marshal(&clusterv3.CircuitBreakers_Thresholds{MaxRequests: wrapperspb.UInt32(limit)})
			lab.Must(tr.t, err)
			edit := tr.cluster.writeRule("DestinationRule", "destinationrules", "istio-system", spec)
			edits = append(edits, tr.fleet.await(tr.fleet.send(tr.fleet.hot(), lab.CDS, string(marker), edit)))
			select {
			case <-ctx.Done():
			case <-next:
			}
		}
	})
	defer editor.Wait()
	defer cancel()
	all := tr.steadily(tr.cluster.moveEndpoint, func(string) {})
	cancel()
	editor.Wait()
	lab.Must(tr.t, tr.cluster.deleteRule("destinationrules", "istio-system")(tr.t.Context()))
	tr.column.addTime("mesh-wide edit: p50 latency", edits.percentile(50))
	tr.column.addTime("churn under mesh-wide edits: p50 latency", all.percentile(50))
	tr.column.addTime("churn under mesh-wide edits: p99 latency", all.percentile(99))
}
