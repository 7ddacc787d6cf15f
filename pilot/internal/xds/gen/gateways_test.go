package gen

import (
	"net/netip"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func TestOtherNetworksAreReachedThroughTheirGateways(t *testing.T) {
	on := func(network, address, locality string) model.Endpoint {
		e := endpoint(address, model.Ready, locality, 1)
		e.Workload.Network = network
		return e
	}
	gateway := func(network, address string) model.NetworkGateway {
		parsed, _ := netip.ParseAddrPort(address)
		return model.NetworkGateway{Network: network, Address: parsed}
	}
	shards := shardsOf(
		[]model.Endpoint{on("home", "10.0.0.1", "r/a"), on("open", "10.0.0.9", "r/a"), on("pending", "10.0.0.8", "r/a")},
		[]model.Endpoint{on("far", "10.0.0.1", "q/b"), on("far", "10.0.0.2", "q/c"), on("far", "10.0.0.3", "q/c")},
	)
	gateways := model.ListOf(gateway("far", "192.0.2.1:15443"), gateway("far", "[2001:db8::1]:15443"), gateway("pending", ""))
	const direct = "0:r/a*2[10.0.0.1*1 10.0.0.9*1]"
	for _, c := range []struct {
		reach resolve.Reach
		mTLS  bool
		want  string
	}{
		{resolve.Reach{SNI: true}, true, "0:q/b*6[192.0.2.1*3 2001:db8::1*3] 0:r/a*4[10.0.0.1*2 10.0.0.9*2]"},
		{resolve.Reach{SNI: true, Families: model.Families{IPv4: true}}, true, "0:q/b*3[192.0.2.1*3] " + direct},
		{resolve.Reach{SNI: true}, false, direct},
		{resolve.Reach{}, true, direct},
	} {
		backends := echoBackends
		backends.Reach, backends.TLS.Always = c.reach, c.mTLS
		backends.Reach.Gateways = gateways
		if got := describe(t, assignment(resolve.Assignment{Name: echo, Backends: backends}, shards)); got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", c, got, c.want)
		}
	}
}

func TestGatewayGetsTheSharesOfAllLocalitiesBehindIt(t *testing.T) {
	near := endpoint("10.0.0.1", model.Ready, "r/a", 1)
	far := []model.Endpoint{endpoint("10.0.1.1", model.Ready, "q/b", 1), endpoint("10.0.1.2", model.Ready, "q/c", 1)}
	for _, e := range far {
		e.Workload.Network = "far"
	}
	v := resolve.Assignment{Name: echo, Backends: echoBackends}
	v.Backends.TLS.Always = true
	v.Backends.Reach = resolve.Reach{SNI: true, Gateways: model.ListOf(model.NetworkGateway{Network: "far", Address: netip.MustParseAddrPort("192.0.2.1:15443")})}
	for want, to := range map[string]map[string]uint32{
		"0:q/b*800000[192.0.2.1*800000] 0:r/a*200000[10.0.0.1*200000]": {"r/a": 20, "q/b": 50, "q/c": 30},
		"0:q/c*1000000[192.0.2.1*1000000]":                             {"q/c": 100},
	} {
		v.Preference = ir.Some(resolve.Preference{Distribute: distribution(to)})
		if got := describe(t, assignment(v, shardsOf([]model.Endpoint{near}, far))); got != want {
			t.Errorf("%v:\n got %s\nwant %s", to, got, want)
		}
	}
}
