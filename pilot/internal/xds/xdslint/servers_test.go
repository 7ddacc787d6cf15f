package xdslint

import (
	"fmt"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/prototext"
)

func TestServerFaultsAreFound(t *testing.T) {
	const (
		extensions = "[type.googleapis.com/envoy.extensions.filters."
		listener   = `name: "in/0.0.0.0:80" address {socket_address {address: "0.0.0.0" port_value: 80}} filter_chains {filters {name: "m" typed_config {` +
			extensions + `network.http_connection_manager.v3.HttpConnectionManager] {stat_prefix: "s" rds {route_config_name: "r" config_source {ads {}}}
			http_filters {name: "rbac" typed_config {` + extensions + `http.rbac.v3.RBAC] {}}}
			http_filters {name: "router" typed_config {` + extensions + `http.router.v3.Router] {}}}}}}}`
		routes = `virtual_hosts {name: "h" domains: "*" routes {match {prefix: "/"} non_forwarding_action {} typed_per_filter_config {key: "rbac" value {` +
			extensions + `http.rbac.v3.RBACPerRoute] {rbac {rules {policies {key: "p" value {
			principals {any: true} permissions {not_rule {header {name: "user" present_match: true}}}}}}}}}}}}`
	)
	for _, c := range []struct{ old, replacement, want string }{
		{"", "", "<nil>"},
		{"port_value: 80", "port_value: 81", "not the one in its name"},
		{"ads {}", "self {}", "by ads"},
		{`key: "rbac"`, `key: "other"`, "override is ignored"},
		{`"user"`, `"grpc-timeout"`, "refused or invisible"},
		{"any: true", `url_path {path {exact: "/"}}`, "not every server evaluates"},
		{"non_forwarding_action {}", `route {cluster: "c"}`, "forwards"},
	} {
		l, r := &listenerv3.Listener{}, &routev3.RouteConfiguration{}
		if err := prototext.Unmarshal([]byte(strings.Replace(listener, c.old, c.replacement, 1)), l); err != nil {
			t.Fatal(err)
		}
		if err := prototext.Unmarshal([]byte(strings.Replace(routes, c.old, c.replacement, 1)), r); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Server(Source{Routes: func(string) *routev3.RouteConfiguration { return r }}, l)); !strings.Contains(got, c.want) {
			t.Errorf("with %s: got %s, want %q", c.replacement, got, c.want)
		}
	}
}
