package main

import (
	"fmt"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// sidecars measures whole-mesh sidecars: each is that of one of the mesh's pods, and no Sidecar resource narrows it.
func (b *bench) sidecars(t lab.T) {
	s := b.shape
	s.injected, s.churnRate = true, max(s.churnRate/4, 5)
	few := max(s.clients/5, realSidecars)
	results, variations := b.newTable(fmt.Sprint(few, " whole-mesh sidecars")), b.newTable("pilotd's sidecars, with one thing changed")
	results.compare = true
	measure := func(who subject, c *cluster, clients int, into *column) {
		how := c.setup()
		how.style = style{first: lab.CDS, delta: true, envoy: true, sidecars: clients}
		b.measure(who, c.workload, c, how, into, func(tr trial) {
			tr.churn()
			tr.editRoutes()
			if clients == few {
				tr.checkWithRealSidecars()
			}
		})
	}

	c := startSidecarCluster(t, s)
	measure(b.pilotd, c, few, results.column(b.pilotd.name))
	if len(b.peers) > 0 {
		tuned := b.peers[len(b.peers)-1]
		measure(tuned.withStockEnvoy(), c, few, results.column(tuned.name))
	}
	measure(b.pilotd, c, s.clients, variations.column(fmt.Sprint(s.clients, " sidecars")))
	c.api.Stop()

	s.ports = 1
	measure(b.pilotd, startSidecarCluster(t, s), few, variations.column("one port"))
}

func startSidecarCluster(t lab.T, s shape) *cluster {
	c := startCluster(t, newWorkload(s))
	c.configureIstiod(t, "{defaultProviders: {metrics: []}}")
	return c
}

// sidecarPod returns the pod of a client. Neighbours belong to different services, and so have different labels.
func (w *workload) sidecarPod(client int) (*service, pod) {
	svc := w.services[client%len(w.services)]
	return svc, svc.pods[(client+client/len(w.services))%len(svc.pods)]
}
