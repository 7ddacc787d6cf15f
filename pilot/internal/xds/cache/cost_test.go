package cache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// job is some work in a mesh of size n. It returns one round, which may be repeated.
type job struct {
	name string
	n    int
	// growth is how much more a round may allocate in a mesh of ten times the size.
	growth float64
	start  func(e *Engine, n int) (round func())
}

const (
	// A tree gets a little deeper, and so does the path that an edit copies.
	flat   = 2
	linear = 12
)

var jobs = []job{
	{"admit one beside many PeerAuthentications", 500, flat, func(e *Engine, n int) func() {
		e.define(n)
		e.applyMany(n, "PeerAuthentication shop/p# {selector: {matchLabels: {app: s#, tier: back}}, mtls: {mode: STRICT}}")
		close(e.synced)
		route := rule("VirtualService shop/new {hosts: [s1], http: [{route: [{destination: {host: s2}}]}]}")
		policy := rule("DestinationRule shop/new {host: s1, trafficPolicy: {tls: {mode: DISABLE}}}")
		peer := rule("PeerAuthentication shop/z {selector: {matchLabels: {app: s1, tier: back}}}")
		return func() {
			if e.Preview(route.IR) != nil || len(e.Preview(policy.IR)) != 1 || len(e.Preview(peer.IR)) != 1 {
				panic("a preview is wrong")
			}
		}
	}},
	{"audit PeerAuthentications", 500, linear, func(e *Engine, n int) func() {
		e.define(n)
		e.applyMany(n, "PeerAuthentication shop/p# {selector: {matchLabels: {app: s#, tier: back}}, portLevelMtls: {1#: {mode: STRICT}}}")
		e.applyMany(n, "AuthorizationPolicy shop/p# {selector: {matchLabels: {app: s#}}, rules: [{from: [{source: {namespaces: [shop]}}]}]}")
		e.applyMany(n, "Sidecar shop/p# {workloadSelector: {labels: {app: s#}}, egress: [{hosts: ['./*']}]}")
		return e.audit
	}},
	{"audit routes, a tenth to missing hosts", 500, linear, func(e *Engine, n int) func() {
		e.define(n)
		e.applyMany(n, "VirtualService shop/v# {hosts: [s#], http: [{route: [{destination: {host: s#}}]}]}")
		e.applyMany(n/10, "VirtualService shop/v# {hosts: [s#], http: [{route: [{destination: {host: gone#}}]}]}")
		return e.audit
	}},
	{"audit one wildcard in many namespaces", 400, linear, func(e *Engine, n int) func() {
		e.define(n)
		e.applyMany(n, "DestinationRule n#/all {host: '*.local', exportTo: [.], trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}")
		return e.audit
	}},
	{"audit live workloads", 500, linear, func(e *Engine, n int) func() {
		e.withPolicedPods(n)
		return e.auditLive
	}},
	{"replace a pod of a service with many sorts of endpoint", 500, flat, func(e *Engine, n int) func() {
		e.withPolicedPods(n)
		e.UpdateShards(manySorts(0))
		e.auditByHand()
		return func() {
			for i, pod := range []*model.Pod{podWith("second", labelsOf(1)), nil} {
				e.putPod("second", pod)
				e.UpdateShards(manySorts(1 - i))
				e.auditIfDue()
			}
		}
	}},
	{"move routes to distinct subsets", 400, linear, func(e *Engine, n int) func() {
		e.UpdateShards(podsUpdate("echo", 0, 2))
		state := func(prefix string) []config.Change {
			return []config.Change{
				{New: rule("DestinationRule shop/echo {host: echo, subsets: [" + times(n, "{name: "+prefix+"#}") + "]}")},
				{New: rule("VirtualService shop/echo {hosts: [echo], http: [" +
					times(n, "{match: [{uri: {exact: /#}}], route: [{destination: {host: echo, subset: "+prefix+"#}}]}") + "]}")},
			}
		}
		s, _ := e.connect(model.Proxy{Namespace: "shop"})
		s.subscribe(xds.Route, clusterName("echo"))
		s.subscribe(xds.Cluster, xds.Wildcard)
		return e.alternate(state("a"), state("b"))
	}},
	{"edit a route to distinct hosts", 400, linear, func(e *Engine, n int) func() {
		e.define(n)
		s, _ := e.connect(model.Proxy{Namespace: "shop"})
		s.subscribe(xds.Route, clusterName("s0"))
		e.applyNow([]config.Change{{New: rule("VirtualService shop/all {hosts: [s0], http: [" + times(n, "{match: [{uri: {exact: /#}}], route: [{destination: {host: s#}}]}") + "]}")}})
		return e.toggle("DestinationRule shop/all {host: '*.local'}")
	}},
	{"edit one of many AuthorizationPolicies", 500, flat, func(e *Engine, n int) func() {
		const policy = "AuthorizationPolicy shop/p# {selector: {matchLabels: {app: s#, tier: back}}, rules: [{to: [{operation: {paths: [/a]}}]}]}"
		e.applyMany(n, policy)
		for i := range n {
			s, _ := e.connect(model.Proxy{Proxyless: true, Namespace: "shop", Workload: model.Workload{Labels: labelsOf(i)}})
			s.subscribe(xds.Route, "inbound|7070|rbac|")
		}
		return e.toggle(strings.ReplaceAll(policy, "#", "1"))
	}},
	{"edit one of many PeerAuthentications", 500, flat, func(e *Engine, n int) func() {
		const policy = "PeerAuthentication shop/p# {selector: {matchLabels: {app: s#}}, mtls: {mode: STRICT}}"
		e.defineAndWatch(n)
		e.applyMany(n, policy)
		for i := range n {
			s, _ := e.connect(model.Proxy{Proxyless: true, Namespace: "shop", Workload: model.Workload{Labels: labelsOf(i)}})
			s.subscribe(xds.Route, "inbound|7070|rbac|")
		}
		return e.toggle(strings.ReplaceAll(policy, "#", "1"))
	}},
	{"edit one of many wildcard DestinationRules", 500, flat, func(e *Engine, n int) func() {
		e.defineAndWatch(n)
		e.applyMany(n, "DestinationRule shop/d# {host: '*.n#.example.com'}")
		return e.toggle("DestinationRule shop/d1 {host: '*.n1.example.com'}")
	}},
	{"edit a route beside one wildcard in many namespaces", 500, flat, func(e *Engine, n int) func() {
		e.defineAndWatch(n)
		e.applyMany(n, "DestinationRule n#/all {host: '*.local', exportTo: [.]}")
		return e.toggle("VirtualService shop/v {hosts: [s1], http: [{route: [{destination: {host: s2}}]}]}")
	}},
	{"change a TCP service beside a sidecar", 500, flat, func(e *Engine, n int) func() {
		s := e.withSidecar(n, "TCP")
		return func() {
			e.UpdateShards(sidecarService(n, "TCP", 1))
			e.UpdateShards(model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{serviceKey(fmt.Sprint("s", n)): nil}})
			s.catchUp()
			e.locked(s.endDeferrals)
		}
	}},
	{"edit one host of a sidecar's route table", 200, linear, func(e *Engine, n int) func() {
		e.withSidecar(n, "HTTP").subscribe(xds.Route, "7070")
		return e.toggle("VirtualService shop/v {hosts: [s1], http: [{route: [{destination: {host: s2}}]}]}")
	}},
	{"edit one host of a gateway's route table", 1000, flat, func(e *Engine, n int) func() {
		e.define(n)
		e.applyMany(1, edgeGateway)
		e.applyMany(n, edgeRoute)
		e.connectGateway("shop")
		return e.toggle("VirtualService shop/new {hosts: [new.test], gateways: [edge], http: [{route: [{destination: {host: s1}}]}]}")
	}},
	{"edit a delegate", 500, flat, func(e *Engine, n int) func() {
		e.defineAndWatch(n)
		e.applyMany(n, "VirtualService shop/v# {hosts: [s#], http: [{delegate: {name: d#}}]}")
		return e.toggle("VirtualService shop/d1 {http: [{route: [{destination: {host: s2}}]}]}")
	}},
	{"edit another namespace's Sidecar and PeerAuthentication", 500, flat, func(e *Engine, n int) func() {
		e.defineAndWatch(n)
		e.applyMany(n, "Sidecar n#/default {egress: [{hosts: ['./*']}]}")
		return e.toggle("Sidecar n1/default {egress: [{hosts: ['./*']}]}", "PeerAuthentication n1/default {mtls: {mode: STRICT}}")
	}},
}

// Allocations stand for work here, since they do not depend on the machine.
func TestCostFollowsTheJob(t *testing.T) {
	for _, j := range jobs {
		t.Run(j.name, func(t *testing.T) {
			small, large := testing.AllocsPerRun(1, j.start(newEngine(), j.n/5)), testing.AllocsPerRun(1, j.start(newEngine(), j.n*2))
			if large > j.growth*small {
				t.Errorf("ten times the size takes %.0f allocations in place of %.0f; want at most %v times as many", large, small, j.growth)
			}
		})
	}
}

func BenchmarkCost(b *testing.B) {
	for _, j := range jobs {
		for _, n := range []int{j.n, 10 * j.n} {
			b.Run(fmt.Sprint(j.name, "/", n), func(b *testing.B) {
				round := j.start(newEngine(), n)
				b.ReportAllocs()
				for b.Loop() {
					round()
				}
			})
		}
	}
}

func labelsOf(i int) model.Labels {
	return model.NewLabels(map[string]string{"app": fmt.Sprint("s", i), "tier": "back"})
}

// times writes a list, with each item's number in place of "#".
func times(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

// define makes the services s0, s1 and so on.
func (e *Engine) define(n int) {
	for i := range n {
		update := podsUpdate(fmt.Sprint("s", i), i, 1)
		for _, shard := range update.Shards {
			shard.Service.Selector, shard.Endpoints[0].Workload.Labels = labelsOf(i), labelsOf(i)
		}
		e.UpdateShards(update)
	}
}

// withPolicedPods defines services that each have a pod, and a policy that names a port.
func (e *Engine) withPolicedPods(n int) {
	e.define(n)
	e.podsListed.Store(true)
	for i := range n {
		e.putPod(fmt.Sprint("s", i), podWith(fmt.Sprint("s", i), labelsOf(i)))
	}
	e.applyMany(n, "AuthorizationPolicy shop/p# {selector: {matchLabels: {app: s#}}, rules: [{to: [{operation: {ports: ['7070']}}]}]}")
}

// manySorts gives a service 40 endpoints that all differ in their labels.
func manySorts(first int) model.ShardUpdate {
	const count = 40
	update := podsUpdate("many", first, count)
	for i, endpoint := range update.Shards[serviceKey("many")].Endpoints {
		endpoint.Workload.Labels = labelsOf((first + i) % count)
	}
	return update
}

func (e *Engine) defineAndWatch(n int) {
	e.define(n)
	for i := range n {
		s, _ := e.connect(model.Proxy{Proxyless: true, Namespace: "shop"})
		s.subscribe(xds.Listener, serviceKey(fmt.Sprint("s", i)).Host)
		for _, typ := range []xds.Type{xds.Route, xds.Endpoint} {
			s.subscribe(typ, clusterName(fmt.Sprint("s", i)))
		}
	}
}

// withSidecar defines services that all have one port.
func (e *Engine) withSidecar(n int, protocol string) *session {
	for i := range n {
		e.UpdateShards(sidecarService(i, protocol, 1))
	}
	s, _ := e.connect(newSidecar("shop", "s0", true).client)
	s.subscribe(xds.Cluster, xds.Wildcard)
	s.subscribe(xds.Listener, xds.Wildcard)
	return s
}

func (e *Engine) applyMany(n int, text string) {
	changes := make([]config.Change, n)
	for i := range changes {
		changes[i].New = rule(strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	e.applyNow(changes)
}

// applyNow compiles on the caller's goroutine alone, and ends the deferrals that follow.
func (e *Engine) applyNow(changes []config.Change) {
	e.inbox.mu.Lock()
	e.inbox.queued = true
	e.inbox.mu.Unlock()
	e.applyChanges(changes)
	for _, s := range e.compile() {
		s.catchUp()
		e.mu.Lock()
		s.endDeferrals()
		e.mu.Unlock()
	}
}

// alternate returns a round that makes two edits.
func (e *Engine) alternate(first, second []config.Change) func() {
	return func() {
		e.applyNow(first)
		e.applyNow(second)
	}
}

// toggle returns a round that adds some rules and removes them.
func (e *Engine) toggle(texts ...string) func() {
	var add, remove []config.Change
	for _, text := range texts {
		object := rule(text)
		add, remove = append(add, config.Change{New: object}), append(remove, config.Change{Old: object})
	}
	return e.alternate(add, remove)
}
