package cache

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestAuditsTakeABoundedShareAndMissNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p auditScheduler
		var runs, version, seen atomic.Int64
		job := func() {
			runs.Add(1)
			seen.Store(version.Load())
			time.Sleep(100 * time.Millisecond)
		}
		for range 6000 { // A minute, on the bubble's clock.
			version.Add(1)
			p.request(job)
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Hour)
		if runs.Load() != 21 || seen.Load() != version.Load() {
			t.Errorf("%d runs, the last of which saw version %d of %d; want 21, one every 3.1 s", runs.Load(), seen.Load(), version.Load())
		}
	})
}

func TestAPreviewSaysWhatTheAuditWill(t *testing.T) {
	var rules []*config.Object
	for _, text := range append([]string{
		`DestinationRule shop/twin {host: echo, subsets: [{name: v1, labels: {version: v1}}], trafficPolicy: {tls: {mode: DISABLE}}}`,
		`VirtualService shop/twin {hosts: [echo], http: [{route: [{destination: {host: ehco}}]}]}`,
		`VirtualService shop/lost {http: [{route: [{destination: {host: echo, subset: v9}}]}]}`,
		`VirtualService bank/root {hosts: [api.example.com], http: [{delegate: {name: lost, namespace: shop}}]}`,
		`PeerAuthentication shop/twin {selector: {matchLabels: {app: echo, version: v1}}, mtls: {mode: STRICT}}`,
		`AuthorizationPolicy shop/web {rules: [{from: [{source: {namespaces: [web]}}]}]}`,
		`Sidecar shop/twin {egress: [{hosts: ["./*"]}]}`,
	}, discriminatingRules...) {
		rules = append(rules, rule(text))
	}
	update := podsUpdate("echo", 0, 1)
	update.Shards[serviceKey("echo")].Service.Selector = model.NewLabels(map[string]string{"app": "echo"})
	rapid.Check(t, func(t *rapid.T) {
		e := newEngine()
		e.UpdateShards(update)
		e.apply(rapid.SliceOfN(rapid.SampledFrom(rules), 0, 12).Draw(t, "stored")...)
		e.MarkSynced()
		object := pick(t, rules...)
		got := e.Preview(object.IR)
		e.apply(object)
		e.Flush()
		snapshot := e.snapshot()
		want := slices.DeleteFunc(analysis.Audit(snapshot), func(f model.Finding) bool { return f.Object != object.Ref })
		if !slices.Equal(got, want) {
			t.Fatalf("the preview says %v, and the audit %v", got, want)
		}
	})
}

func TestALiveAuditOfEditedRoutesSaysWhatAWholeOneWould(t *testing.T) {
	e := newEngine()
	e.UpdateShards(podsUpdate("echo", 0, 1))
	e.apply(rule(`DestinationRule shop/echo {host: echo, subsets: [{name: v9, labels: {version: v9}}]}`))
	e.MarkSynced()
	e.AuditNow()
	route := func(name, subset string) *config.Object {
		return rule(fmt.Sprintf(`VirtualService shop/%[1]s {hosts: [%[1]s.test], http: [{route: [{destination: {host: echo, subset: %[2]q}}]}]}`, name, subset))
	}
	a, b := route("a", "v9"), route("b", "v9")
	for i, step := range []struct {
		edits ir.Edits
		want  []string
	}{
		{ir.EditsOf(a.IR, b.IR), []string{"a", "b"}},
		{ir.EditsOf(route("a", "").IR), []string{"b"}},
		{ir.Edits{b.IR.Origin().Key(): nil}, nil},
	} {
		e.ApplyConfig(step.edits)
		e.Flush()
		for _, audit := range []func(){e.catchUpLiveAudit, e.auditLive} {
			audit()
			var vacant []string
			for _, finding := range e.options.Findings.List() {
				if finding.Code == model.CodeNoEndpoints {
					vacant = append(vacant, finding.Object.Name)
				}
			}
			if !slices.Equal(vacant, step.want) {
				t.Errorf("after edit %d, the routes %v have no endpoints; want %v", i, vacant, step.want)
			}
		}
	}
}
