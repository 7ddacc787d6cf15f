package gen

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
)

// read returns an object with the findings of both its translator and the generators.
func read(text string) config.Result {
	result := config.ParseFile("f.yaml", "c", []byte(text)).Results[0]
	if result.Object != nil {
		result.Findings = append(result.Findings, Findings(result.Object.IR)...)
	}
	return result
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
		result := read(tc.text)
		got := result.Findings
		if result.Object == nil || len(got) != min(len(tc.field), 1) ||
			len(got) == 1 && (!strings.HasSuffix(got[0].Field, tc.field) || !strings.Contains(got[0].Effect, tc.effect) || got[0].Object.Line != 4) {
			t.Errorf("%s\ngives %v, want %q: %q", tc.text, got, tc.field, tc.effect)
		}
	}

	const maxOmissions = 500
	routes := strings.Repeat("{corsPolicy: {}, route: [{destination: {host: a}}]},", maxOmissions+7)
	got := read(rule("VirtualService", "hosts: [a], http: ["+routes+"]")).Findings
	if last := fmt.Sprint(got[len(got)-1]); len(got) != maxOmissions+1 || !strings.Contains(last, "7 more fields") {
		t.Errorf("got %d findings, ending in %s", len(got), last)
	}
}

func TestEveryRegexOfAnObjectCountsTowardsItsLimit(t *testing.T) {
	heavy := `"` + strings.Repeat("[a-z]{1000}", 9) + `"`
	for field, text := range map[string]string{
		"allowOrigins[0].regex": "corsPolicy: {allowOrigins: [{regex: " + heavy + "}]}",
		"uriRegexRewrite.match": "rewrite: {uriRegexRewrite: {match: " + heavy + ", rewrite: /}}",
		"queryParams.q.regex":   "match: [{queryParams: {q: {regex: " + heavy + "}}}]",
		"authority.regex":       "match: [{authority: {regex: " + heavy + "}}]",
		"scheme.regex":          "match: [{scheme: {regex: " + heavy + "}}]",
	} {
		withRoutes := func(count int) config.Result {
			routes := strings.Repeat("{route: [{destination: {host: a}}], "+text+"},", count)
			return read("apiVersion: networking.istio.io/v1\nkind: VirtualService\nmetadata: {name: r}\nspec: {hosts: [a], http: [" + routes + "]}")
		}
		if few := withRoutes(10); few.Object == nil {
			t.Errorf("ten of %s are refused: %v", field, few.Findings)
		}
		if many := withRoutes(100); many.Object != nil || !strings.Contains(fmt.Sprint(many.Findings), field+": with those before it") {
			t.Errorf("a hundred of %s give %.300v", field, fmt.Sprint(many.Findings))
		}
	}
}
