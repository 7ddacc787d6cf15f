package gen

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/xdslint"
)

func linted[R proto.Message](fetch func(string) R, faults *error) func(string) R {
	return func(name string) R {
		resource := fetch(name)
		if resource.ProtoReflect().IsValid() {
			*faults = errors.Join(*faults, xdslint.Java(resource, true))
		}
		return resource
	}
}

// lintJava checks all that an IPv6-only client in Java gets for a target, and as a server.
func (m *testMesh) lintJava(client model.Proxy, target string) (faults error) {
	client.Proxyless, client.Java, client.Families = true, true, model.Families{IPv6: true}
	source := xdslint.Source{
		Routes:    linted(fetch[*routev3.RouteConfiguration](m, &client, xds.Route), &faults),
		Cluster:   linted(fetch[*clusterv3.Cluster](m, &client, xds.Cluster), &faults),
		Endpoints: linted(fetch[*endpointv3.ClusterLoadAssignment](m, &client, xds.Endpoint), &faults),
	}
	source.Routes("inbound|80|rbac|")
	var common error
	if listener := fetch[*listenerv3.Listener](m, &client, xds.Listener)(target); listener != nil {
		common = xdslint.GRPC(source, listener)
	}
	return errors.Join(common, faults)
}

func TestJavaIsToldOfEndpointsThatItCannotReach(t *testing.T) {
	far := endpoint("10.0.0.1", model.Ready, "", 1)
	far.Workload.Network = "far"
	reach := resolve.Reach{Gateways: model.ListOf(model.NetworkGateway{Network: "far", Address: netip.MustParseAddrPort("192.0.2.1:15443")})}
	for _, java := range []bool{false, true} {
		v := resolve.Assignment{Backends: resolve.Backends{Port: far.ServicePort, Reach: reach}, Java: java}
		_, findings, err := Build(nil, v, shardsOf([]model.Endpoint{far}))
		if err != nil || strings.Contains(fmt.Sprint(findings), "east-west gateway") != java {
			t.Errorf("Java: %v; got %v, %v", java, findings, err)
		}
	}
}
