//go:build interop

package sidecar

import (
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestLocality(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	placed := func(name, locality, tier string) podSpec {
		return podSpec{Name: name, App: "web", Unmeshed: true, Labels: map[string]string{"istio-locality": locality, "tier": tier}}
	}
	pods := s.start(podSpec{Name: "client", Labels: map[string]string{"istio-locality": "east.a", "tier": "gold"}},
		placed("near", "east.a", "iron"), placed("next", "east.b", "iron"), placed("west", "west.a", "iron"), placed("north", "north.a", "gold"))
	get := pods[0].get("http://web/")
	balance := func(setting string) {
		s.istio("DestinationRule", "web", "{host: web, trafficPolicy: {outlierDetection: {consecutive5xxErrors: 1}, loadBalancer: {localityLbSetting: {%s}}}}", setting)
	}

	expectOf(t, 30, get, answeredBy("near", "next", "west", "north"))
	balance(`distribute: [{from: "east/*", to: {"east/b/*": 50, "west/*": 50}}]`)
	expectOf(t, 30, get, answeredBy("next", "west"))
	balance("failoverPriority: [tier]")
	expectOf(t, 30, get, answeredBy("north"))
	balance("failover: [{from: east, to: west}]")
	for _, serving := range pods[1:] {
		expectOf(t, 30, get, answeredBy(serving.Name))
		lab.Must(t, serving.Delete())
	}
}
