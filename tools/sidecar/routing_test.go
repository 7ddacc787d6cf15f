//go:build interop

package sidecar

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

const subsets = "subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]"

// version is a pod of the Service web.
func version(name string) podSpec {
	return podSpec{Name: name, App: "web", Labels: map[string]string{"version": name}}
}

func withResponseHeader(name, value string) check {
	return each(fmt.Sprintf("%s: %q in the response", name, value), func(o outcome) bool { return o.Status != 0 && o.ResponseHeader.Get(name) == value })
}

var lastTry atomic.Int64

// failFirst returns a call whose request the application fails so many times, each time that the call is made.
func (p *pod) failFirst(url string, times int) call {
	return func() outcome { return p.get(fmt.Sprintf("%s?failFirst=%d&id=%d", url, times, lastTry.Add(1)))() }
}

func TestVirtualService(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	s.istio("DestinationRule", "web", "{host: web, %s}", subsets)
	s.istio("VirtualService", "delegate", "{http: [{match: [{uri: {prefix: /delegated/deep}}], route: [{destination: {host: web, subset: v2}}]}]}")
	s.istio("VirtualService", "web", "%s", strings.NewReplacer(
		"V1", "{destination: {host: web, subset: v1}}", "V2", "{destination: {host: web, subset: v2}}").Replace(`{hosts: [web],
  http: [
    {match: [{headers: {canary: {exact: "yes"}}}, {queryParams: {canary: {regex: "y.*"}}}, {method: {exact: PUT}}], route: [V2]},
    {match: [{uri: {prefix: /labelled}, sourceLabels: {app: web}}], route: [V2]},
    {match: [{uri: {exact: /here}, sourceNamespace: $NS}, {uri: {exact: /abroad}, sourceNamespace: abroad}], route: [V2]},
    {match: [{uri: {exact: /shout}, ignoreUriCase: true, withoutHeaders: {quiet: {exact: "yes"}}}], route: [V2]},
    {match: [{headers: {abort: {exact: "yes"}}}], route: [V1], fault: {abort: {grpcStatus: DATA_LOSS, percentage: {value: 100}}}},
    {match: [{port: 8081}], route: [V2]},
    {match: [{uri: {prefix: /split}}], route: [{destination: {host: web, subset: v1}, weight: 50}, {destination: {host: web, subset: v2}, weight: 50}]},
    {match: [{uri: {prefix: /old/}}], rewrite: {uri: /new/, authority: renamed}, route: [V1]},
    {match: [{uri: {prefix: /user/}}], rewrite: {uriRegexRewrite: {match: "^/user/([0-9]+)$", rewrite: '/id/\1'}}, route: [V1]},
    {match: [{uri: {exact: /moved}}], redirect: {uri: /there, authority: elsewhere, redirectCode: 308}},
    {match: [{uri: {exact: /direct}}], directResponse: {status: 418, body: {string: "100% tea"}}},
    {match: [{uri: {exact: /headers}}], route: [V1],
     headers: {request: {set: {x-set: a}, add: {x-add: b}, remove: [x-secret]}, response: {set: {x-back: c}, remove: [content-type]}}},
    {match: [{uri: {exact: /cors}}], route: [V1], corsPolicy: {allowOrigins: [{exact: "https://shop.example"}], allowMethods: [POST], maxAge: 60s, exposeHeaders: [x-back]}},
    {match: [{uri: {exact: /mirror}}], route: [V1], mirror: {host: web, subset: v2}},
    {match: [{uri: {exact: /abort}}], route: [V1], fault: {abort: {httpStatus: 555, percentage: {value: 100}}}},
    {match: [{uri: {exact: /delay}}], route: [V1], fault: {delay: {fixedDelay: 10ms, percentage: {value: 100}}}},
    {match: [{uri: {exact: /retry}}], route: [V1], retries: {attempts: 3, retryOn: 5xx}},
    {match: [{uri: {exact: /once}}], route: [V1], retries: {attempts: 0}},
    {match: [{uri: {exact: /timeout}}], route: [V1], timeout: 50ms},
    {match: [{uri: {prefix: /delegated}}], delegate: {name: delegate}},
    {route: [V1]}],
  tcp: [
    {match: [{port: 9000, destinationSubnets: [192.0.2.0/24]}], route: [V1]},
    {match: [{port: 9000, destinationSubnets: [10.0.0.0/8, "fc00::/7"]}], route: [V2]},
    {match: [{port: 9000}], route: [V1]},
    {match: [{port: 9001}], route: [{destination: {host: web, subset: v1}, weight: 50}, {destination: {host: web, subset: v2}, weight: 50}]}]}`))
	s.istio("ServiceEntry", "secure", `{hosts: ["*.$NS.example"], exportTo: ["."], ports: [{name: tls, number: 443, protocol: TLS}]}`)
	s.istio("VirtualService", "secure", `{hosts: ["*.$NS.example"], exportTo: ["."], tls: [
		{match: [{sniHosts: [v1.$NS.example]}], route: [{destination: {host: web, subset: v1, port: {number: 8443}}}]},
		{match: [{sniHosts: [v2.$NS.example]}], route: [{destination: {host: web, subset: v2, port: {number: 8443}}}]}]}`)
	pods := s.start(podSpec{Name: "client"}, version("v1"), version("v2"))
	client, v2 := pods[0], pods[2]
	toV1, toV2 := answeredBy("v1"), answeredBy("v2")
	sawURI := func(uri string) check { return each("the URI "+uri, func(o outcome) bool { return o.URI == uri }) }

	for name, tc := range map[string]struct {
		call   call
		checks []check
	}{
		"the last route":    {client.get("http://web/"), []check{toV1}},
		"header":            {client.get("http://web/", "canary", "yes"), []check{toV2}},
		"header, in gRPC":   {client.grpc("web:7070", "canary", "yes"), []check{toV2}},
		"header, sniffed":   {client.get("http://web:8082/", "canary", "yes"), []check{toV2}},
		"query":             {client.get("http://web/?canary=yes"), []check{toV2}},
		"method":            {client.send(http.MethodPut, "http://web/", "body"), []check{toV2}},
		"port":              {client.getH2C("http://web:8081/"), []check{toV2}},
		"source labels":     {v2.get("http://web/labelled"), []check{toV2}},
		"other labels":      {client.get("http://web/labelled"), []check{toV1}},
		"source namespace":  {client.get("http://web/here"), []check{toV2}},
		"another namespace": {client.get("http://web/abroad"), []check{toV1}},
		"any case":          {client.get("http://web/SHOUT"), []check{toV2}},
		"without a header":  {client.get("http://web/SHOUT", "quiet", "yes"), []check{toV1}},
		"CORS, exposed":     {client.get("http://web/cors", "Origin", "https://shop.example"), []check{withResponseHeader("Access-Control-Expose-Headers", "x-back")}},
		"abort, in gRPC":    {client.grpc("web:7070", "abort", "yes"), []check{each("DATA_LOSS", func(o outcome) bool { return status.Code(o.Err) == codes.DataLoss })}},
		"weights":           {client.get("http://web/split"), []check{answeredBy("v1", "v2")}},
		"rewrite":           {client.get("http://web/old/page"), []check{sawURI("/new/page"), each("the host renamed", func(o outcome) bool { return o.Host == "renamed" })}},
		"rewrite by regex":  {client.get("http://web/user/7"), []check{sawURI("/id/7")}},
		"redirect":          {client.get("http://web/moved"), []check{withStatus(308), withResponseHeader("Location", "http://elsewhere/there")}},
		"direct response":   {client.get("http://web/direct"), []check{withStatus(418), each("the body", func(o outcome) bool { return o.Text == "100% tea" })}},
		"request headers":   {client.get("http://web/headers", "x-set", "z", "x-secret", "z"), []check{sawHeader("x-set", "a"), sawHeader("x-add", "b"), sawHeader("x-secret", "")}},
		"response headers":  {client.get("http://web/headers"), []check{withResponseHeader("x-back", "c"), withResponseHeader("content-type", "")}},
		"CORS":              {client.get("http://web/cors", "Origin", "https://shop.example"), []check{withResponseHeader("Access-Control-Allow-Origin", "https://shop.example")}},
		"CORS, a stranger":  {client.get("http://web/cors", "Origin", "https://other.example"), []check{withResponseHeader("Access-Control-Allow-Origin", "")}},
		"CORS, a preflight": {client.send(http.MethodOptions, "http://web/cors", "", "Origin", "https://shop.example", "Access-Control-Request-Method", "POST"), []check{withResponseHeader("Access-Control-Max-Age", "60")}},
		"abort":             {client.get("http://web/abort"), []check{withStatus(555)}},
		"retries":           {client.failFirst("http://web/retry", 3), []check{toV1}},
		"too few retries":   {client.failFirst("http://web/retry", 4), []check{withStatus(503)}},
		"no retries":        {client.failFirst("http://web/once", 1), []check{withStatus(503)}},
		"timeout":           {client.get("http://web/timeout?delay=1m"), []check{withStatus(504)}},
		"delegate":          {client.get("http://web/delegated/deep"), []check{toV2}},
		"tcp":               {client.tcp("web:9000"), []check{toV2}},
		"tcp weights":       {client.greeting("web:9001"), []check{answeredBy("v1", "v2")}},
		"tls":               {client.getAt(at(nowhere(), 443), "https://v1."+s.Name+".example"), []check{toV1}},
		"tls, another name": {client.getAt(at(nowhere(), 443), "https://v2."+s.Name+".example"), []check{toV2}},
	} {
		t.Run(name, func(t *testing.T) { expectOf(t, 5, tc.call, tc.checks...) })
	}
	t.Run("delay", func(t *testing.T) {
		expect(t, client.get("http://web/delay"), toV1)
		if client.stat(t, `fault\.delays_injected$`) == 0 {
			t.Error("Envoy has delayed no request")
		}
	})
	t.Run("mirror", func(t *testing.T) {
		expect(t, client.get("http://web/mirror"), toV1, func([]outcome) error {
			if !slices.ContainsFunc(v2.seen(), func(r testapp.Reply) bool { return r.URI == "/mirror" }) {
				return fmt.Errorf("%s has seen no copy", v2.Name)
			}
			return nil
		})
	})
}

func TestDestinationRule(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// Each case has a Service of its own, over the same two pods, which have no sidecar so that a rule decides on TLS.
	policies := map[string]string{
		"turns":   "loadBalancer: {simple: ROUND_ROBIN}",
		"hashed":  "loadBalancer: {consistentHash: {httpHeaderName: user}}",
		"cookie":  "loadBalancer: {consistentHash: {httpCookie: {name: session, ttl: 60s}}}",
		"source":  "loadBalancer: {consistentHash: {useSourceIp: true}}",
		"limited": "connectionPool: {http: {http2MaxRequests: 1}}",
		"upgrade": "connectionPool: {http: {h2UpgradePolicy: UPGRADE}}",
		"single":  "connectionPool: {tcp: {maxConnections: 1}}",
		"idle":    "connectionPool: {tcp: {idleTimeout: 0.2s}}",
		"as-is":   "connectionPool: {http: {useClientProtocol: true}}",
		"gateway": "outlierDetection: {consecutive5xxErrors: 0, consecutiveGatewayErrors: 1, baseEjectionTime: 10m, maxEjectionPercent: 50}",
		"outlier": "outlierDetection: {consecutive5xxErrors: 1, baseEjectionTime: 10m, maxEjectionPercent: 50}",
		"origin":  "portLevelSettings: [{port: {number: 443}, tls: {mode: SIMPLE, sni: origin.example, insecureSkipVerify: true}}]",
		"checked": "tls: {mode: SIMPLE}",
	}
	for name, policy := range policies {
		s.apply(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: web}, ports: [
			{name: http, port: 80, targetPort: 8080}, {name: http-to-tls, port: 443, targetPort: 8443}, {name: tcp, port: 9000}]}}`, name)
		s.istio("DestinationRule", name, `{host: %s, trafficPolicy: {%s}}`, name, policy)
	}
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "a", App: "web", Unmeshed: true}, podSpec{Name: "b", App: "web", Unmeshed: true})
	client, both := pods[0], answeredBy("a", "b")
	var byOne check = func(outcomes []outcome) error { return answeredBy(outcomes[0].Pod)(outcomes) }

	t.Run("round robin", func(t *testing.T) {
		expectOf(t, 12, client.get("http://turns/"), both, func(outcomes []outcome) error {
			for i := range outcomes[1:] {
				if outcomes[i].Pod == outcomes[i+1].Pod {
					return fmt.Errorf("%s answered twice in a row", outcomes[i].Pod)
				}
			}
			return nil
		})
	})
	t.Run("hash of a header", func(t *testing.T) {
		user := 0
		expect(t, func() outcome { user++; return client.get("http://hashed/", "user", fmt.Sprint(user))() }, both)
		expectOf(t, 30, client.get("http://hashed/", "user", "ann"), byOne)
	})
	t.Run("hash of a cookie", func(t *testing.T) {
		get := client.get("http://cookie/")
		expect(t, get, both, each("a cookie", func(o outcome) bool { return strings.HasPrefix(o.ResponseHeader.Get("Set-Cookie"), "session=") }))
		first := get()
		cookie, _, _ := strings.Cut(first.ResponseHeader.Get("Set-Cookie"), ";")
		expectOf(t, 30, client.get("http://cookie/", "Cookie", cookie), answeredBy(first.Pod))
	})
	t.Run("hash of the source", func(t *testing.T) {
		expectOf(t, 30, client.get("http://source/"), byOne)
		expectOf(t, 30, client.tcp("source:9000"), byOne)
	})
	t.Run("request limit", func(t *testing.T) {
		expect(t, client.get("http://limited/"), both)
		go client.get("http://limited/?delay=15s")()
		lab.Eventually(t, func() error {
			if !strings.Contains(pods[1].Log("app")+pods[2].Log("app"), "delay=15s") {
				return errors.New("the slow request has not arrived")
			}
			return nil
		})
		expectOf(t, 1, client.get("http://limited/"), withStatus(http.StatusServiceUnavailable), withResponseHeader("x-envoy-overloaded", "true"))
	})
	t.Run("HTTP/2 upgrade", func(t *testing.T) { expect(t, client.get("http://upgrade/"), both, sawProtocol("HTTP/2.0")) })
	t.Run("the client's protocol", func(t *testing.T) {
		expect(t, client.getH2C("http://as-is/"), both, sawProtocol("HTTP/2.0"))
		expect(t, client.getH2C("http://turns/"), both, sawProtocol("HTTP/1.1"))
	})
	t.Run("connection limit", func(t *testing.T) {
		lab.Eventually(t, func() error {
			conn, err := client.Dial(t.Context(), "tcp", "single:9000")
			if err != nil {
				return err
			}
			defer conn.Close()
			if first, second := talkOn(conn, "hello\n")(), client.tcp("single:9000")(); !first.ok() || second.ok() {
				return fmt.Errorf("the first connection got %s, and the second %s", first, second)
			}
			return nil
		})
	})
	t.Run("idle timeout", func(t *testing.T) {
		expect(t, client.tcp("idle:9000"), both)
		expectOf(t, 1, client.greeting("idle:9000"), each("the connection's end", func(o outcome) bool { return errors.Is(o.Err, io.EOF) }))
	})
	t.Run("outlier detection by gateway errors", func(t *testing.T) {
		expect(t, client.get("http://gateway/?status=500"), withStatus(http.StatusInternalServerError))
		expect(t, client.get("http://gateway/"), both)
		failed := client.get("http://gateway/?status=502")()
		expectOf(t, 30, client.get("http://gateway/"), answeredBy(map[string]string{"a": "b", "b": "a"}[failed.Pod]))
	})
	t.Run("outlier detection", func(t *testing.T) {
		expect(t, client.get("http://outlier/"), both)
		failed := client.get("http://outlier/?status=500")()
		if failed.Status != http.StatusInternalServerError {
			t.Fatal(failed)
		}
		expectOf(t, 30, client.get("http://outlier/"), answeredBy(map[string]string{"a": "b", "b": "a"}[failed.Pod]))
	})
	t.Run("TLS origination", func(t *testing.T) {
		expect(t, client.get("http://origin:443/"), both, each("TLS for origin.example", func(o outcome) bool { return o.SNI == "origin.example" }))
		expect(t, client.get("http://origin/"), both, each("no TLS", func(o outcome) bool { return !o.TLS }))
		expect(t, client.get("http://checked:443/"), withStatus(http.StatusServiceUnavailable))
	})
}
