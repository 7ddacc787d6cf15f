package resolve_test

import (
	"cmp"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestTheMostSpecificPeerAuthenticationThatIsSetWins(t *testing.T) {
	pa := func(namespace, name, spec string) string {
		return rule(config.PeerAuthentication, namespace, name, spec)
	}
	mesh := catalog{}.withRules(t, "",
		pa("istio-system", "mesh", "mtls: {mode: STRICT}"), pa("unset", "ns", ""), pa("open", "ns", "mtls: {mode: PERMISSIVE}"),
		pa("open", "db", "selector: {matchLabels: {app: db}}, mtls: {mode: STRICT}, portLevelMtls: {81: {mode: DISABLE}, 82: {}}"),
	)
	for _, c := range []struct {
		namespace, app, address string
		want                    bool
	}{
		{"any", "", "0.0.0.0:80", true}, {"unset", "", "[::]:80", true}, {"open", "web", "[::]:80", false},
		{"open", "db", "[::]:80", true}, {"open", "db", "[::]:81", false}, {"open", "db", "[::]:82", true},
	} {
		server := model.Proxy{Namespace: c.namespace, Workload: model.Workload{Labels: model.NewLabels(map[string]string{"app": c.app})}}
		if got := mesh.as(server).Resolve(xds.Listener, "xds.istio.io/grpc/lds/inbound/"+c.address).(resolve.ServerListener); got.Strict != c.want {
			t.Errorf("%+v: strict is %v", c, got.Strict)
		}
	}
}

func TestARefusedPeerAuthenticationDoesNotGiveWayToAnOlderOne(t *testing.T) {
	var objects []*config.Object
	for name, spec := range map[string]string{"a": "mtls: {mode: DISABLE}", "b": "selectr: {matchLabels: {app: db}}, mtls: {mode: STRICT}"} {
		result := config.ParseFile("f.yaml", "", []byte(rule(config.PeerAuthentication, "shop", name, spec))).Results[0]
		objects = append(objects, cmp.Or(result.Object, result.Fallback))
	}
	if !indexOf(objects).PeerModes("shop").Strict(&model.Workload{}, "", 80) {
		t.Error("the workloads that it meant to select are in plaintext")
	}
}
