package main

import (
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// part is something that has at most one fault at a time.
type part string

func replicaPart(i int) part    { return part(fmt.Sprint("replica ", i)) }
func serverPart(in source) part { return part(in.String()) }
func linkPart(in source) part   { return part("the link to " + in.String()) }

const entryFilePart, policyFilePart part = "the ServiceEntry file", "the policy file"

// fault is something that can go wrong. If it lasts, start returns what ends it.
type fault struct {
	name  string
	part  part
	start func() (heal func())
	// needs is a part that must be well for the fault to start.
	needs part
}

// faults returns all that can go wrong, and those of them that restart a replica while a source is down.
func (r *round) faults() (all, restarts []fault) {
	all = r.singleFaults()
	for _, outage := range all {
		if outage.part != replicaPart(mortal) && slices.Contains([]string{"kill", "cut", "hang", "spoil"}, outage.name) {
			restarts = append(restarts, fault{
				name: "restart into: " + outage.name, part: outage.part, needs: replicaPart(mortal),
				start: func() func() {
					r.replicas[mortal].Kill()
					heal := outage.start()
					r.relaunch()
					return heal
				},
			})
		}
	}
	return append(all, restarts...), restarts
}

// relaunch does not wait for the replica to be ready. It also starts a server that has never had a policy.
func (r *round) relaunch() {
	r.replicas[mortal].Launch()
	r.testers[newcomer].stop()
	r.testers[newcomer] = r.startServer("a server that started with its replica", r.replicas[mortal])
}

func (r *round) singleFaults() []fault {
	m := r.mesh
	var all []fault
	for i, replica := range m.replicas {
		all = append(all, fault{name: "pause", part: replicaPart(i), start: replica.Pause})
	}
	all = append(all,
		fault{name: "kill", part: replicaPart(mortal), start: func() func() { m.replicas[mortal].Kill(); return r.relaunch }},
		fault{name: "stop", part: replicaPart(mortal), start: func() func() { m.replicas[mortal].Stop(); return r.relaunch }},
		fault{name: "spoil", part: policyFilePart, start: func() func() { return m.policyFile.spoil(m.random) }},
		fault{name: "spoil", part: entryFilePart, start: func() func() { return m.entryFile.spoil(m.random) }},
	)
	for i, c := range m.clusters {
		all = append(all,
			fault{name: "pause", part: serverPart(source(i)), start: c.Cluster.Pause},
			fault{name: "kill", part: serverPart(source(i)), start: func() func() { c.Cluster.Stop(); return func() { c.Cluster.Start(m.t) } }},
			fault{name: "cut", part: linkPart(source(i)), start: func() func() { c.link.Cut(); return c.link.Restore }},
			fault{name: "hang", part: linkPart(source(i)), start: func() func() { c.link.Hang(); return c.link.Restore }},
		)
	}
	links := m.etcd.Links()
	anyMember := func() *lab.EtcdMember { return m.etcd.Members[m.random.IntN(len(m.etcd.Members))] }
	rotation := fault{name: "rotate", part: "the remote secret", needs: serverPart(east), start: func() func() { m.rotateSecret(); return nil }}
	return append(all,
		fault{name: "pause a member of", part: serverPart(etcd), start: func() func() { return anyMember().Pause() }},
		fault{name: "kill the leader of", part: serverPart(etcd), start: func() func() { m.etcd.Leader().Stop(); return m.etcd.Start }},
		fault{name: "kill", part: serverPart(etcd), start: func() func() { m.etcd.Stop(); return m.etcd.Start }},
		fault{name: "isolate a member of", part: serverPart(etcd), start: func() func() { peers := anyMember().Peers; peers.Cut(); return peers.Restore }},
		fault{name: "compact", part: serverPart(etcd), start: func() func() { m.etcd.Compact(); return nil }},
		fault{name: "cut", part: linkPart(etcd), start: func() func() { links.Cut(); return links.Restore }},
		fault{name: "hang", part: linkPart(etcd), start: func() func() { links.Hang(); return links.Restore }},
		// A rotation is over in a moment, and a race in it needs many tries to show.
		rotation, rotation, rotation, rotation,
	)
}
