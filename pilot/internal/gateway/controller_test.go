package gateway

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

func TestGatewaysToABackendFollowItsRoutes(t *testing.T) {
	c := New(Options{
		Settings: gatewayapi.Settings{Domain: "cluster.local"}, Findings: model.NewFindings(slog.New(slog.DiscardHandler)),
		ServicesOf: func(string) []*model.DescribedService { return nil }, Apply: func(ir.Edits) {}, Grant: func(model.ObjectID, model.Account, []string) {},
	})
	generation := 0
	put := func(kind, name, spec string) *config.Object {
		generation++
		text := fmt.Appendf(nil, `{"metadata": {"name": %q, "namespace": "shop", "generation": %d}, "spec": %s}`, name, generation, spec)
		object := config.GatewayKind(kind).Decode(text, model.ObjectRef{Namespace: "shop", Name: name}).Object
		c.ApplyConfig([]config.Change{{New: object}})
		return object
	}
	route := func(name, gateway, backend string) *config.Object {
		return put(gatewayapi.HTTPRouteKind, name, fmt.Sprintf(`{"parentRefs": [{"name": %q}], "rules": [{"backendRefs": [{"name": %q, "port": 80}]}]}`, gateway, backend))
	}
	expect := func(want string) {
		t.Helper()
		c.Settle(t.Context())
		routes := map[string]int32{}
		for gateway, count := range c.gatewaysTo("web.shop.svc.cluster.local") {
			routes[gateway.Name] = count
		}
		if got := fmt.Sprint(routes); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	const listening = `{"gatewayClassName": "pilotd", "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}]}`
	east := put(gatewayapi.GatewayKind, "east", listening)
	put(gatewayapi.GatewayKind, "west", listening)
	route("a", "east", "web")
	route("b", "east", "web")
	expect("map[east:2]")
	moved := route("b", "west", "web")
	expect("map[east:1 west:1]")
	c.ApplyConfig([]config.Change{{Old: east}})
	expect("map[west:1]")
	c.ApplyConfig([]config.Change{{Old: moved}})
	route("a", "west", "other")
	expect("map[]")
	if len(c.routed) > 0 {
		t.Errorf("counts are left behind: %v", c.routed)
	}
}
