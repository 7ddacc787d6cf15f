package xdslint

import (
	"fmt"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

func TestWhatJavaMisreads(t *testing.T) {
	const tls = `transport_socket { typed_config { [type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext] {
		common_tls_context { validation_context { match_subject_alt_names { exact: "api.example.com" } } } } } }`
	const dualStack = `endpoints { lb_endpoints { endpoint { address { socket_address { address: "10.0.0.1" } } additional_addresses {} } } }`
	for _, c := range []struct {
		resource    proto.Message
		text, fault string
	}{
		{&clusterv3.Cluster{}, "circuit_breakers { thresholds { max_requests { value: 4294967295 } } }", "negative"},
		{&clusterv3.Cluster{}, tls, "wildcard certificate"},
		{&routev3.Route{}, `match { prefix: "/" }`, "case_sensitive"},
		{&routev3.VirtualHost{}, "", "not applied"},
		{&rbacv3.Principal{}, `not_id { direct_remote_ip { address_prefix: "::" prefix_len {} } }`, "upper half"},
		{&endpointv3.ClusterLoadAssignment{}, "", "keeps its old ones"},
		{&endpointv3.ClusterLoadAssignment{}, "endpoints {} endpoints { priority: 1 }", "two priorities"},
		{&endpointv3.ClusterLoadAssignment{}, dualStack, "tries only 10.0.0.1"},
	} {
		if err := prototext.Unmarshal([]byte(c.text), c.resource); err != nil {
			t.Fatal(err)
		}
		if err := Java(c.resource, true); !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.fault)
		}
	}
}
