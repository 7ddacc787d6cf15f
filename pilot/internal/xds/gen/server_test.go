package gen

import (
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A server that rejects a new listener keeps the old one, and goes on asking for its routes.
func TestAListenerTooWeakForTheRulesGetsNoRoute(t *testing.T) {
	strict := specimen{"PeerAuthentication", "shop", "a", "{mtls: {mode: STRICT}}"}.parse()
	policy := specimen{"AuthorizationPolicy", "shop", "a", "{rules: [{}]}"}.parse()
	for _, c := range []struct {
		rules  []*config.Object
		name   string
		routes int
	}{
		{nil, "inbound|80||", 1},
		{[]*config.Object{strict}, "inbound|80||", 0},
		{[]*config.Object{strict}, "inbound|80|mtls|", 1},
		{[]*config.Object{policy}, "inbound|80||", 0},
		{[]*config.Object{strict, policy}, "inbound|80|mtls|", 0},
		{[]*config.Object{strict, policy}, "inbound|80|rbac|", 1},
	} {
		server := &model.Proxy{Proxyless: true, MayLackRBAC: true, Namespace: "shop"}
		got := fetch[*routev3.RouteConfiguration](newTestMesh(c.rules), server, xds.Route)(c.name)
		if routes := got.GetVirtualHosts()[0].GetRoutes(); len(routes) != c.routes {
			t.Errorf("%s under %d rules has %d routes, want %d", c.name, len(c.rules), len(routes), c.routes)
		}
	}
}
