package gen

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// longTable has a route for each of n paths. The first has a timeout.
func longTable(n int, proxyless bool, timeout time.Duration) resolve.RouteConfig {
	rules := make([]resolve.RouteRule, n)
	for i := range rules {
		rules[i] = resolve.RouteRule{
			Match:   ir.RequestMatch{Path: ir.TextMatch{Kind: ir.Exact, Value: fmt.Sprint("/", i)}},
			Targets: model.ListOf(resolve.Target{Cluster: echo, Weight: 1}), HTTPAction: ir.HTTPAction{Retry: ir.Some(ir.DefaultRetry)},
		}
	}
	rules[0].Timeout, rules[1].DirectResponse = ir.Some(timeout), ir.Some(ir.DirectResponse{Status: 200, Body: "ok"})
	return resolve.RouteConfig{Name: echo, Proxyless: proxyless, Rules: model.ListOf(rules...), Prefetch: model.ListOf(xds.BlackHole)}
}

func TestATableFromFragmentsHasTheSameBytes(t *testing.T) {
	for _, proxyless := range []bool{true, false} {
		for _, timeout := range []time.Duration{1, 2, 1} {
			v := longTable(2*manyRules, proxyless, timeout)
			got, err := appendRoutes(nil, v)
			if want, _ := deterministic.Marshal(Resource(v, nil)); err != nil || !bytes.Equal(got, want) {
				t.Errorf("proxyless %t, timeout %s: the bytes differ (%v)", proxyless, timeout, err)
			}
		}
	}
}

func TestFragmentsAreForgotten(t *testing.T) {
	var cache fragmentCache
	for i := range 40 {
		cache.put(fragmentKey{port: uint16(i)}, xds.Fragment{Bytes: make([]byte, generationBytes/4)})
	}
	if kept := len(cache.recent) + len(cache.old); kept > 8 {
		t.Errorf("%d fragments of a quarter of a generation are kept", kept)
	}
}

// BenchmarkRouteEdit encodes Envoy's table of 4,000 routes after one has changed.
func BenchmarkRouteEdit(b *testing.B) {
	for name, encode := range map[string]func(resolve.RouteConfig) ([]byte, error){
		"fragments": func(v resolve.RouteConfig) ([]byte, error) { return appendRoutes(nil, v) },
		"whole":     func(v resolve.RouteConfig) ([]byte, error) { return deterministic.Marshal(routeTable(v)) },
	} {
		b.Run(name, func(b *testing.B) {
			v := longTable(4000, false, 0)
			longRules := v.Rules
			for edit := 0; b.Loop(); edit++ {
				v.Rules = model.ListOf(resolve.RouteRule{Name: fmt.Sprint(edit), Targets: model.ListOf(resolve.Target{Cluster: echo})}).Concat(longRules)
				if _, err := encode(v); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
