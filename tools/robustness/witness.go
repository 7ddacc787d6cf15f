package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// witness is a well-behaved client that records all that it is sent.
type witness struct {
	*lab.XDS
	mesh *mesh
	// checked counts the responses that have been judged, and at holds where the present stream stands.
	checked int
	at      [services]position
}

func (m *mesh) clusterNames() (names []string) {
	for _, svc := range m.services {
		names = append(names, lab.ClusterName(svc.host()))
	}
	return names
}

func (m *mesh) newWitness(replica *lab.Pilot, delta bool) *witness {
	w := &witness{XDS: replica.XDS(m.t, lab.XDSOptions{Delta: delta, Node: lab.GRPCNode(namespace)}), mesh: m}
	w.restart(replica)
	for _, typ := range []lab.Type{lab.RDS, lab.CDS, lab.EDS} {
		w.Subscribe(typ, m.clusterNames()...)
	}
	return w
}

// judge checks the responses that have come since it was last called.
func (w *witness) judge() {
	responses := w.Responses(lab.EDS)
	for _, response := range responses[w.checked:] {
		for i, name := range w.mesh.clusterNames() {
			if response.Resources[name] == nil && !slices.Contains(response.Removed, name) {
				continue
			}
			if err := w.mesh.services[i].advance(&w.at[i], response.Addresses(name)); err != nil {
				w.mesh.t.Errorf("%s: %v", name, err)
			}
		}
	}
	w.checked = len(responses)
}

// moveTo starts a new stream, which may be behind the old one: replicas are independent.
func (w *witness) moveTo(replica *lab.Pilot) {
	w.Close()
	w.judge()
	w.restart(replica)
	w.Connect(replica)
}

func (w *witness) restart(replica *lab.Pilot) {
	mayLack := replica == w.mesh.replicas[mortal]
	for i := range w.at {
		w.at[i] = position{unread: [sources]bool{west: mayLack, etcd: mayLack}}
	}
}

func (w *witness) converged() error {
	held := w.Held(lab.EDS)
	for i, name := range w.mesh.clusterNames() {
		assignment, _ := held[name].(*endpointv3.ClusterLoadAssignment)
		if got, want := slices.Sorted(slices.Values(lab.Addresses(assignment))), w.mesh.services[i].latest(); !slices.Equal(got, want) {
			return fmt.Errorf("%w: %s has %v, want %v", errDiverged, name, got, want)
		}
	}
	return nil
}

// call makes calls from a stock gRPC client until ctx ends.
func call(ctx context.Context, t lab.T, client *lab.Client, calls *atomic.Int64) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		calls.Add(1)
		if _, err := client.Call(); err != nil && ctx.Err() == nil {
			t.Errorf("%v: %s: %v", errFailed, client.Target(), err)
			time.Sleep(time.Second) // One cause should not flood the report.
		}
	}
}
