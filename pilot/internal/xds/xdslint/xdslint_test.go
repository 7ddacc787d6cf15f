package xdslint

import (
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

const (
	typeURL = "type.googleapis.com/envoy.extensions."
	router  = `[` + typeURL + `filters.http.router.v3.Router] {}`
	// sound holds a listener, its routes, a cluster and its endpoints, one to a line.
	sound = `name: "echo" api_listener {api_listener {[` + typeURL + `filters.network.http_connection_manager.v3.HttpConnectionManager] ` +
		`{stat_prefix: "s" rds {route_config_name: "r" config_source {ads {}}} http_filters {name: "router" typed_config {` + router + `}}}}}
name: "r" virtual_hosts {name: "h" domains: "*" routes {match {prefix: "/"} route {cluster: "c"}}}
name: "c" type: EDS eds_cluster_config {eds_config {self {}}} circuit_breakers {thresholds {max_requests {value: 9}}}
cluster_name: "c" endpoints {locality {} load_balancing_weight {value: 1} lb_endpoints {endpoint {` + address + `}}}`
	address = `address {socket_address {address: "10.0.0.1" port_value: 80}}`
)

// only serves a resource under its own name.
func only[R proto.Message](own string, resource R) func(string) R {
	return func(name string) (found R) {
		if name == own {
			found = resource
		}
		return found
	}
}

func lint(t *testing.T, text string) error {
	listener, routes, cluster, endpoints := &listenerv3.Listener{}, &routev3.RouteConfiguration{}, &clusterv3.Cluster{}, &endpointv3.ClusterLoadAssignment{}
	for i, resource := range []proto.Message{listener, routes, cluster, endpoints} {
		if err := prototext.Unmarshal([]byte(strings.Split(text, "\n")[i]), resource); err != nil {
			t.Fatal(err)
		}
	}
	return GRPC(Source{only("r", routes), only("c", cluster), only("c", endpoints)}, listener)
}

func TestFaultsAreFound(t *testing.T) {
	if err := lint(t, sound); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, broken, want string }{
		{`stat_prefix: "s"`, ``, "StatPrefix"},
		{`route_config_name: "r"`, `route_config_name: "x"`, `routes "x" does not exist`},
		{`ads {}`, `path: "/a"`, "ads or self"},
		{router, `[` + typeURL + `filters.http.fault.v3.HTTPFault] {}`, "last filter"},
		{`domains: "*"`, `domains: "other"`, "no virtual host"},
		{`domains: "*"`, `domains: "e*o"`, "malformed"},
		{`prefix: "/"`, `path_separated_prefix: "/a"`, "prefix, path or regex"},
		{`prefix: "/"`, `safe_regex {regex: "("}`, "missing closing"},
		{`prefix: "/"`, `prefix: "/" headers {name: "a" contains_match: "b"}`, "unknown or deprecated"},
		{`prefix: "/"`, `prefix: "/" headers {name: "a-bin" present_match: true}`, "invisible"},
		{`prefix: "/"`, `prefix: "/` + strings.Repeat("a", maxResponseSize) + `"`, "does not fit"},
		{`route {cluster: "c"}`, `direct_response {status: 200}`, "does not forward"},
		{`route {cluster: "c"}`, `route {cluster: "c"} typed_per_filter_config {key: "k" value {` + router + `}}`, "not optional"},
		{`cluster: "c"`, `cluster: "x"`, `cluster "x" does not exist`},
		{`cluster: "c"`, `weighted_clusters {clusters {name: "c"}}`, "add up to 0"},
		{`cluster: "c"`, `cluster: "c" timeout {seconds: 1}`, "max_stream_duration"},
		{`cluster: "c"`, `cluster: "c" timeout {seconds: -1}`, "negative"},
		{`cluster: "c"`, `cluster: "c" retry_policy {retry_on: "5xx"}`, "is ignored"},
		{`cluster: "c"`, `cluster: "c" retry_policy {num_retries {}}`, "num_retries"},
		{`type: EDS`, `type: STRICT_DNS`, "lacks the type"},
		{`type: EDS`, `type: LOGICAL_DNS`, "exactly one endpoint"},
		{`type: EDS`, `type: EDS lb_policy: LEAST_REQUEST`, "lb_policy"},
		{`type: EDS`, `type: EDS load_balancing_policy {}`, "lists none"},
		{`type: EDS`, `type: EDS outlier_detection {max_ejection_percent {value: 101}}`, "MaxEjectionPercent"},
		{`type: EDS`, `type: EDS transport_socket {name: "raw"}`, "not TLS"},
		{`max_requests {value: 9}`, ``, "max_requests"},
		{`eds_config {self {}}`, `eds_config {self {}} service_name: "x"`, `endpoints "x" does not exist`},
		{`load_balancing_weight {value: 1}`, ``, "no weight"},
		{`locality {}`, `locality {} priority: 1`, "priority 0 is skipped"},
		{`locality {}`, `locality {}} endpoints {locality {}`, "priority 0 comes twice"},
		{address, address + ` additional_addresses {` + address + `}`, "port 80 comes twice"},
		{`10.0.0.1`, `example.com`, "example.com"},
	} {
		if err := lint(t, strings.Replace(sound, c.old, c.broken, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.80s: got %v, want %q", c.broken, err, c.want)
		}
	}
}
