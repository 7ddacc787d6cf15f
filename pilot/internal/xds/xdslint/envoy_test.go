package xdslint

import (
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/prototext"
)

func expectFault(t *testing.T, text string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("with %.120s: got %v, want %q", text, err, want)
	}
}

func TestEnvoyRouteFaultsAreFound(t *testing.T) {
	const all, forward, long = `match {prefix: "/"} `, ` route {cluster: "c"}`, `regex: "^/api/v1/object/[\\w]{32}/action$"`
	for route, want := range map[string]string{
		all + forward: "",
		`match {safe_regex {` + long + ` google_re2 {max_program_size {value: 999}}}}` + forward:                     "",
		`match {safe_regex {` + long + `}}` + forward:                                                                "program size",
		`match {prefix: "/" query_parameters {name: "q" string_match {safe_regex {regex: "("}}}}` + forward:          "missing closing",
		`match {prefix: "/" headers {name: "h" string_match {safe_regex {regex: "\\p{ASCII}"}}}}` + forward:          "lack a class",
		all + `direct_response {status: 200 body {inline_string: "` + strings.Repeat("x", defaultBodySize+1) + `"}}`: "a body is over",
		all + `route {cluster: "c" prefix_rewrite: "/" regex_rewrite {pattern {regex: "a"}}}`:                        "two rewrites",
		all + `route {cluster: "c" retry_policy {retry_on: "5xx" retriable_status_codes: 409}}`:                      "not retried",
		all + `request_headers_to_remove: ":path"` + forward:                                                         "cannot be edited",
		all + `response_headers_to_add {header {key: "h" value: "5%"}}` + forward:                                    "stray percent",
		all + forward + `}} virtual_hosts {name: "i" domains: "*" routes {` + all + forward:                          "comes twice",
	} {
		routes := &routev3.RouteConfiguration{}
		if err := prototext.Unmarshal([]byte(`virtual_hosts {name: "h" domains: "*" routes {`+route+`}}`), routes); err != nil {
			t.Fatal(err)
		}
		expectFault(t, route, EnvoyRoutes(routes), want)
	}
}

func TestEnvoyClusterFaultsAreFound(t *testing.T) {
	for fields, want := range map[string]string{
		`connect_timeout {seconds: 9223372036}`:                                      "too long",
		`common_lb_config {locality_weighted_lb_config {}}`:                          "",
		`common_lb_config {locality_weighted_lb_config {}} load_balancing_policy {}`: "does not combine",
		`transport_socket {name: "tls" typed_config {[` + typeURL + `transport_sockets.tls.v3.UpstreamTlsContext] {common_tls_context {
		  tls_certificate_sds_secret_configs {name: "default"}
		  combined_validation_context {default_validation_context {} validation_context_sds_secret_config {name: "ROOTCA" sds_config {ads {}}}}}}}}`: "never read again",
	} {
		cluster := &clusterv3.Cluster{}
		if err := prototext.Unmarshal([]byte(`name: "c" `+fields), cluster); err != nil {
			t.Fatal(err)
		}
		expectFault(t, fields, Envoy(Source{}, cluster), want)
	}
}
