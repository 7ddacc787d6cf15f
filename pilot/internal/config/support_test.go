package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
)

// A field that a later istio.io/api adds fails here, until somebody decides what becomes of it.
func TestEveryFieldIsClassified(t *testing.T) {
	seen := map[protoreflect.FullName]bool{}
	var visit func(protoreflect.MessageDescriptor)
	visit = func(message protoreflect.MessageDescriptor) {
		if seen[message.FullName()] || message.ParentFile().Package() == "google.protobuf" {
			return
		}
		seen[message.FullName()] = true
		s, _ := supportOf(message)
		listed := strings.Fields(s.honoured + " " + s.elsewhere)
		for _, o := range s.omitted {
			listed = append(listed, strings.Fields(o.fields)...)
		}
		fields := message.Fields()
		if len(listed) > fields.Len() {
			t.Errorf("%s: a field is listed twice, or does not exist: %v", message.FullName(), listed)
		}
		for i := range fields.Len() {
			field := fields.Get(i)
			if !slices.Contains(listed, field.JSONName()) {
				t.Errorf("%s is neither honoured nor warned about", field.FullName())
			}
			if listsField(s.honoured, field) && field.Message() != nil && !field.IsMap() {
				visit(field.Message())
			}
		}
	}
	for _, root := range []proto.Message{
		&networking.VirtualService{}, &networking.DestinationRule{}, &networking.Sidecar{}, &meshv1.MeshConfig{},
		&security.PeerAuthentication{}, &security.AuthorizationPolicy{},
	} {
		visit(root.ProtoReflect().Descriptor())
	}
	if len(seen) != len(support) {
		t.Errorf("%d messages are in use, but %d are classified", len(seen), len(support))
	}
}

func TestOmissionsAreReported(t *testing.T) {
	rule := func(kind, spec string) string {
		return "apiVersion: networking.istio.io/v1\nkind: " + kind + "\nmetadata: {name: r}\nspec: {" + spec + "}"
	}
	route := func(fields string) string {
		return rule("VirtualService", "hosts: [a], http: [{route: [{destination: {host: a}}], "+fields+"}]")
	}
	policy := func(fields string) string { return rule("DestinationRule", "host: a, trafficPolicy: {"+fields+"}") }
	hash := func(fields string) string { return policy("loadBalancer: {consistentHash: {" + fields + "}}") }
	for _, tc := range []struct{ text, field, effect string }{
		{text: route("timeout: 1s, retries: {attempts: 4, retryOn: 'unavailable,internal'}, fault: {abort: {httpStatus: 503, percentage: {value: 0}}}")},
		{text: route("retries: {attempts: 0}")},
		{text: hash("httpHeaderName: user, ringHash: {minimumRingSize: 4096}")},
		{text: policy("connectionPool: {http: {http2MaxRequests: 3}}, outlierDetection: {consecutive5xxErrors: 0, failurePercentageThreshold: 50}")},
		{route("corsPolicy: {}"), "http[0].corsPolicy", "ignored"},
		{route("retries: {attempts: 9}"), "retries.attempts", "4 is used in place of 9"},
		{route("retries: {retryOn: unavailable}"), "retries.attempts", "no call is retried"},
		{route("retries: {attempts: 1, retryOn: gateway-error}"), "retries.retryOn", "retried on deadline-exceeded, unavailable"},
		{route("retries: {attempts: 1, retryOn: retriable-4xx}"), "retries.retryOn", "no call is retried"},
		{route("fault: {delay: {fixedDelay: 1s}}"), "delay.percentage", "no call is delayed"},
		{route("fault: {abort: {grpcStatus: INTERNAL}}"), "abort.percentage", "no call is aborted"},
		{rule("VirtualService", "hosts: [a], gateways: [edge], http: [{redirect: {uri: /}}]"), "spec.gateways", "the rule is ignored"},
		{policy("loadBalancer: {simple: RANDOM}"), "loadBalancer.simple", "round robin"},
		{policy("tls: {subjectAltNames: [a]}"), "tls.mode", "plaintext"},
		{policy("tls: {mode: SIMPLE}, portLevelSettings: [{port: {number: 1}}]"), "portLevelSettings[0].tls", "plaintext"},
		{rule("DestinationRule", "host: a, trafficPolicy: {tls: {mode: SIMPLE}}, subsets: [{name: a, trafficPolicy: {portLevelSettings: [{port: {number: 1}}]}}]"),
			"subsets[0].trafficPolicy.portLevelSettings[0].tls", "plaintext"},
		{policy("outlierDetection: {}"), "outlierDetection", "in one interval"},
		{policy("portLevelSettings: [{port: {number: 1}, connectionPool: {tcp: {maxConnections: 1}}}]"), "[0].connectionPool.tcp.maxConnections", "Envoy"},
		{hash("useSourceIp: true"), "useSourceIp", "each channel"},
		{hash("httpHeaderName: a, maglev: {}"), "maglev", "ring hash"},
		{hash("httpCookie: {name: a}, maglev: {}"), "httpCookie", "round robin"},
		{hash("httpHeaderName: a-bin"), "httpHeaderName", "at random"},
		{hash("httpHeaderName: a, minimumRingSize: 4097"), "consistentHash.minimumRingSize", "that size"},
	} {
		result := ParseFile("f.yaml", "c", []byte(tc.text)).Results[0]
		got := result.Findings
		if result.Object == nil || len(got) != min(len(tc.field), 1) ||
			len(got) == 1 && (!strings.HasSuffix(got[0].Field, tc.field) || !strings.Contains(got[0].Effect, tc.effect) || got[0].Object.Line != 4) {
			t.Errorf("%s\ngives %v, want %q: %q", tc.text, got, tc.field, tc.effect)
		}
	}

	routes := strings.Repeat("{corsPolicy: {}, route: [{destination: {host: a}}]},", maxOmissions+7)
	got := ParseFile("f.yaml", "c", []byte(rule("VirtualService", "hosts: [a], http: ["+routes+"]"))).Results[0].Findings
	if last := fmt.Sprint(got[len(got)-1]); len(got) != maxOmissions+1 || !strings.Contains(last, "7 more fields") {
		t.Errorf("got %d findings, ending in %s", len(got), last)
	}
}
