package cache

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func podWith(name string, labels model.Labels) *model.Pod {
	return &model.Pod{Workload: &model.Workload{Name: name, Labels: labels, Dataplane: model.Sidecar}}
}

func (e *Engine) putPod(name string, pod *model.Pod) {
	e.options.Pods.UpdatePods(model.PodUpdate{Cluster: local.Cluster, Pods: map[model.PodKey]*model.Pod{{Namespace: "shop", Name: name}: pod}})
}

// auditByHand makes the engine synced, and leaves all audits to auditIfDue.
func (e *Engine) auditByHand() {
	e.audits.active, e.live.active = true, true
	e.podsListed.Store(true)
	close(e.synced)
	e.auditLive()
}

func (e *Engine) auditIfDue() (due bool) {
	if due, e.live.wanted = e.live.wanted, false; due {
		e.auditLive()
	}
	return due
}

func TestALiveAuditFollowsOnlyWhatItCouldNotice(t *testing.T) {
	e := newEngine()
	e.UpdateShards(manySorts(0))
	e.auditByHand()
	withPort, unready := podWith("b", labelsOf(1)), manySorts(1)
	withPort.Ports = model.ListOf(model.ContainerPort{Name: "web", Number: 80})
	unready.Shards[serviceKey("many")].Endpoints[30].Health = model.Unready
	for _, step := range []struct {
		name string
		do   func()
		want bool
	}{
		{"a first pod", func() { e.putPod("a", podWith("a", labelsOf(1))) }, true},
		{"a replica", func() { e.putPod("b", podWith("b", labelsOf(1))) }, false},
		{"a replica's end", func() { e.putPod("a", nil) }, false},
		{"an update of the only one", func() { e.putPod("b", podWith("b", labelsOf(1))) }, false},
		{"a new port", func() { e.putPod("b", withPort) }, true},
		{"the last one's end", func() { e.putPod("b", nil) }, true},
		{"a new address among many sorts", func() { e.UpdateShards(manySorts(1)) }, false},
		{"a sort that stops serving", func() { e.UpdateShards(unready) }, true},
		{"a subset by zone", func() {
			e.UpdateShards(manySorts(1))
			e.applyMany(1, "DestinationRule shop/zones {host: many, subsets: [{name: a, labels: {topology.kubernetes.io/zone: z1}}]}")
		}, true},
		{"a move to another zone", func() { e.UpdateShards(manySorts(2)) }, true},
	} {
		if step.do(); e.auditIfDue() != step.want {
			t.Errorf("%s leads to an audit: %v", step.name, !step.want)
		}
	}
}

func TestNothingIsAuditedWhileASourceIsUnread(t *testing.T) {
	e, far := newEngine(), model.ShardKey{Provider: model.Kubernetes, Cluster: "far"}
	e.ExpectSource(far)
	e.auditByHand()
	before := e.Audited()
	e.UpdateShards(model.ShardUpdate{Key: far, Complete: true})
	if e.auditIfDue(); before || !e.Audited() {
		t.Errorf("audited before the listing: %v; after it: %v", before, e.Audited())
	}
}

func TestAPolicysPortIsJudgedByAllItsWorkloads(t *testing.T) {
	const hint = "7070 is a port of echo.shop.svc.cluster.local, but policies go by the workload's own, which is 8080"
	for _, tc := range []struct {
		namespace string
		ports     []uint16
		want      []string
	}{
		{"shop", []uint16{8080, 9090}, []string{hint}},
		{"shop", []uint16{9090, 8080}, []string{hint}},
		{"istio-system", []uint16{8080}, []string{hint}},
		{"shop", []uint16{7070, 8080}, nil},
		{"shop", []uint16{8080, 7070}, nil},
	} {
		e, update := newEngine(), podsUpdate("echo", 0, 1)
		service := update.Shards[serviceKey("echo")].Service
		service.Selector, service.Ports[0].TargetName = labelsOf(1), "web"
		e.UpdateShards(update)
		for i, number := range tc.ports {
			pod := podWith(strings.Repeat("a", i+1), labelsOf(1))
			pod.Ports = model.ListOf(model.ContainerPort{Name: "web", Number: number})
			e.putPod(pod.Workload.Name, pod)
		}
		e.applyMany(1, "AuthorizationPolicy "+tc.namespace+"/p {selector: {matchLabels: {app: s1}}, rules: [{to: [{operation: {ports: ['7070']}}]}]}")
		e.auditByHand()
		var got []string
		for _, finding := range e.options.Findings.List() {
			got = append(got, finding.Cause)
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("in %s, pods on %v give %q, want %q", tc.namespace, tc.ports, got, tc.want)
		}
	}
}

func verdictOf(t *testing.T, e *Engine, target string) report.Verdict {
	t.Helper()
	explanation, err := e.Explain(analysis.Call{Target: target}, model.Proxy{Namespace: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	return explanation.Verdict
}

func assumes(v report.Verdict, text string) bool {
	return slices.ContainsFunc(v.Assumptions, func(assumption string) bool { return strings.Contains(assumption, text) })
}

func TestExplainOwnsUpToAnUnreadSource(t *testing.T) {
	e, far := engineWith(), model.ShardKey{Provider: model.Kubernetes, Cluster: "far"}
	e.ExpectSource(far)
	for _, unread := range []bool{true, false} {
		for _, target := range []string{"echo", "missing", "http://shop.example.com/"} {
			if v := verdictOf(t, e, target); assumes(v, "Kubernetes/far") != unread {
				t.Errorf("%s, with the source unread: %v, gives %+v", target, unread, v)
			}
		}
		e.UpdateShards(model.ShardUpdate{Key: far, Complete: true})
	}
}

func TestExplainOwnsUpToAServerThatItDoesNotSee(t *testing.T) {
	const unseen = "not connected to this replica"
	e, update := engineWith(), podsUpdate("echo", 1, 1)
	workload := update.Shards[serviceKey("echo")].Endpoints[0].Workload
	workload.Name, workload.Dataplane = "echo-0", model.Proxyless
	e.UpdateShards(update)
	if v := verdictOf(t, e, "echo"); !assumes(v, unseen) {
		t.Errorf("before the server connects: %+v", v)
	}
	e.connect(model.Proxy{Proxyless: true, Cluster: local.Cluster, Namespace: "shop", Workload: *workload})
	if v := verdictOf(t, e, "echo"); assumes(v, unseen) {
		t.Errorf("once it has: %+v", v)
	}
}

// slowSecrets never answers.
type slowSecrets struct{}

func (slowSecrets) Follow(model.Account, string, func(*model.Secret)) func() { return func() {} }

func TestExplainOwnsUpToASecretThatItCannotLookUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEngine()
		e.options.Secrets = slowSecrets{}
		e.UpdateShards(podsUpdate("echo", 1, 1))
		e.putPod("edge", podWith("edge", labelsOf(1)))
		e.applyMany(1, "Gateway shop/edge {selector: {app: s1}, servers: [{port: {number: 443, name: https, protocol: HTTPS}, hosts: [a.test], tls: {mode: SIMPLE, credentialName: cert}}]}")
		e.applyMany(1, "VirtualService shop/edge {hosts: [a.test], gateways: [edge], http: [{route: [{destination: {host: echo}}]}]}")
		e.auditByHand()
		if v := verdictOf(t, e, "https://a.test/"); v.Outcome != report.Works || !assumes(v, "gets the certificate kubernetes://cert") {
			t.Errorf("the verdict is %+v", v)
		}
	})
}

func TestAPodsNameIsReportedAsItsService(t *testing.T) {
	e, update := newEngine(), podsUpdate("db", 0, 1)
	update.Shards[serviceKey("db")].Service.Headless = true
	e.UpdateShards(update)
	db := serviceKey("db").Host
	for host, want := range map[string]string{db: db, "made-up." + db: db, serviceKey("none").Host: ""} {
		if got, _ := e.Destination(model.Proxy{Namespace: "shop"}, xds.ClusterName{Host: host, Port: 7070}); got != want {
			t.Errorf("%s counts as %q, want %q", host, got, want)
		}
	}
}
