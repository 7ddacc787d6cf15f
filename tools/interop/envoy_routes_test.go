//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func under(prefix string) string { return "match: [{uri: {prefix: " + prefix + "}}], " }

func httpMatches(s *scene) {
	w := s.startSite("", routes(
		"match: [{uri: {prefix: /admin}, method: {exact: GET}}], directResponse: {status: 403}",
		"match: [{uri: {prefix: /part}, queryParams: {root: {}}}], delegate: {name: part}",
		`match: [
          {queryParams: {exact: {exact: v}}}, {queryParams: {prefix: {prefix: v}}}, {queryParams: {regex: {regex: "v.$"}}}, {queryParams: {present: {}}},
          {authority: {exact: one.example.com}}, {headers: {host: {prefix: two.}}},
          {uri: {exact: /http}, scheme: {exact: http}}, {uri: {exact: /https}, scheme: {exact: https}},
          {method: {regex: "PUT|PATCH"}}, {headers: {":method": {exact: DELETE}}}, {headers: {":path": {exact: "/whole?q"}}},
          {headers: {content-type: {exact: text/plain}}}, {headers: {user-agent: {prefix: curl}}}, {headers: {x-key-bin: {exact: AA}}},
          {uri: {exact: /unless}, withoutHeaders: {":method": {exact: POST}, x-tier: {exact: gold}}}], `+to("b"),
		to("a")),
		object("VirtualService", "part", "http: [{match: [{method: {exact: GET}, queryParams: {own: {}}}], "+to("b")+"}]"))
	w.expect("403", "GET /admin")
	w.expect("403", "GET /./admin")
	w.expect("403", "GET //admin")
	for _, line := range []string{
		"GET /?exact=v", "GET /?prefix=vw", "GET /?regex=vw", "GET /?present", "GET /http", "PUT /", "DELETE /", "GET /whole?q", "GET /unless", "GET /part?root&own",
	} {
		w.expect("200 b", line)
	}
	for _, line := range []string{
		"POST /admin", "GET /", "GET /?exact=vw", "GET /?prefix=w", "GET /?regex=v", "GET /https", "GET /whole", "POST /unless", "GET /part?own", "GET /part?root",
	} {
		w.expect("200 a", line)
	}
	for _, header := range [][]string{
		{"Host", "one.example.com"}, {"Host", "two.example.com"}, {"Content-Type", "text/plain"}, {"User-Agent", "curl/8"}, {"X-Key-Bin", "AA"},
	} {
		w.expect("200 b", "GET /", header...)
	}
	w.expect("200 a", "GET /unless", "X-Tier", "gold")
}

// largeRegexes are all past Envoy's default limit, or in a syntax that Go has and RE2 lacks.
func largeRegexes(s *scene) {
	id := strings.Repeat("x", 32)
	w := s.startSite("", routes(
		`match: [
          {uri: {regex: '^/api/v1/object/[\w]{32}/action$'}}, {headers: {x-id: {regex: '\w{32}'}}}, {queryParams: {id: {regex: '\w{32}'}}},
          {uri: {regex: '/letters/\p{Letter}{1,64}'}}, {uri: {regex: '/long/`+strings.Repeat(".{1000}", 9)+`'}}], `+to("b"),
		`match: [{uri: {prefix: /heavy}, headers: {x-id: {regex: '\pL{1000}'}}}, {uri: {prefix: /broken}, authority: {regex: "("}}], `+to("b"),
		to("a")))
	for _, path := range []string{"/api/v1/object/" + id + "/action", "/?id=" + id, "/letters/abc", "/long/" + strings.Repeat("x", 9000)} {
		w.expect("200 b", "GET "+path)
	}
	w.expect("200 b", "GET /", "X-Id", id)
	w.expect("200 a", "GET /letters/123")
	// Envoy cannot tell whether these match, so they must not go on to the next route.
	w.expect("500", "GET /heavy")
	w.expect("500", "GET /broken")
	s.pilot.ExpectBody("/debug/findings", "spec.http[1].match[0].headers.x-id", "spec.http[1].match[1].authority")
}

func httpTimeoutsAndRetries(s *scene) {
	const ages = "9223372036s" // Just past the longest duration that Envoy takes.
	w := s.startSite("trafficPolicy: {connectionPool: {tcp: {connectTimeout: "+ages+", idleTimeout: "+ages+"}}}", routes(
		under("/5xx")+"retries: {attempts: 5, retryOn: 5xx, backoff: 0.001s}, "+to("a"),
		under("/codes")+"retries: {attempts: 1, retryOn: '409, gateway-error'}, "+to("a"),
		under("/try")+"retries: {attempts: 2, retryOn: 5xx, perTryTimeout: 0.1s}, timeout: 20s, "+to("a"),
		under("/whole")+"timeout: 0.1s, "+to("a"),
		under("/off")+"retries: {attempts: 0, perTryTimeout: 1s}, "+to("a"),
		under("/ages")+"timeout: "+ages+", fault: {delay: {fixedDelay: "+ages+"}}, retries: {attempts: 1, backoff: "+ages+", retryRemoteLocalities: true}, "+to("a"),
		to("a")))
	for line, tries := range map[string]int64{
		"/5xx?status=501": 6, "/5xx?status=409": 1, "/codes?status=409": 2, "/codes?status=502": 2, "/codes?status=500": 1,
		"/off?status=503": 1, "/?status=503": 1, "/ages?status=200": 1,
	} {
		before := w.requests.Load()
		if w.expect(line[len(line)-3:]+" a", "GET "+line); w.requests.Load()-before != tries {
			s.Errorf("%s: %d tries, want %d", line, w.requests.Load()-before, tries)
		}
	}
	w.expect("504 upstream request timeout", "GET /whole?hang")
	w.expect("504 upstream request timeout", "GET /try?hang")
	if n := w.envoy.Stat(`\.upstream_rq_per_try_timeout$`); n != 3 {
		s.Errorf("%d tries timed out, want 3", n)
	}
}

func httpAnswers(s *scene) {
	long := strings.Repeat("x", 5000) // Envoy's default limit is 4,096 bytes.
	w := s.startSite("", routes(
		under("/text")+"directResponse: {status: 418, body: {string: 100% tea}}, headers: {response: {set: {content-type: text/tea}}}",
		under("/bytes")+"directResponse: {status: 200, body: {bytes: dGVh}}",
		under("/long")+"directResponse: {status: 200, body: {string: "+long+"}}",
		under("/moved")+"redirect: {uri: /new}",
		under("/away")+"redirect: {scheme: https, authority: example.com, port: 8443, redirectCode: 308}",
		under("/secure")+"redirect: {scheme: https, port: 443, redirectCode: 302}",
		under("/port")+"redirect: {derivePort: FROM_REQUEST_PORT, prefixRewrite: /to}"))
	w.expectHeaders(w.expect("418 100% tea", "GET /text"), map[string]string{"Content-Type": "text/tea"})
	w.expect("200 tea", "GET /bytes")
	w.expect("200 "+long, "GET /long")
	w.expectHeaders(w.expect("301", "GET /moved?q"), map[string]string{"Location": "http://echo/new?q"})
	w.expectHeaders(w.expect("308", "GET /away"), map[string]string{"Location": "https://example.com:8443/away"})
	w.expectHeaders(w.expect("302", "GET /secure"), map[string]string{"Location": "https://echo/secure"})
	w.expectHeaders(w.expect("301", "GET /port/1"), map[string]string{"Location": "http://echo:7070/to/1"})
}

// withoutCORSFilter is a bootstrap in which a corsPolicy must do nothing, and no harm.
func withoutCORSFilter(s *scene) {
	s.editBootstrap(func(b *bootstrapv3.Bootstrap) {
		packed, manager := b.StaticResources.Listeners[0].FilterChains[0].Filters[0].GetTypedConfig(), &hcmv3.HttpConnectionManager{}
		lab.Must(s, packed.UnmarshalTo(manager))
		manager.HttpFilters = slices.DeleteFunc(manager.HttpFilters, func(f *hcmv3.HttpFilter) bool { return f.GetName() == "envoy.filters.http.cors" })
		lab.Must(s, packed.MarshalFrom(manager))
	})
}

func httpCORS(s *scene) {
	const allowed = "Access-Control-Allow-Origin"
	w := s.startSite("", routes(
		under("/closed")+`corsPolicy: {allowOrigin: ["https://example.com"], unmatchedPreflights: IGNORE}, `+to("a"),
		under("/broken")+`corsPolicy: {allowOrigins: [{regex: "("}]}, `+to("a"),
		`corsPolicy: {allowOrigins: [{regex: 'https://\w{1,64}\.example\.com'}], allowMethods: [GET, PUT], maxAge: 1h, allowCredentials: true}, `+to("a")))
	preflight := func(want, path, origin string) answer {
		return w.expect(want, "OPTIONS "+path, "Origin", origin, "Access-Control-Request-Method", "PUT")
	}
	w.expectHeaders(preflight("200", "/", "https://shop.example.com"), map[string]string{
		allowed: "https://shop.example.com", "Access-Control-Allow-Methods": "GET,PUT", "Access-Control-Max-Age": "3600", "Access-Control-Allow-Credentials": "true",
	})
	w.expectHeaders(w.expect("200 a", "GET /", "Origin", "https://shop.example.com"), map[string]string{allowed: "https://shop.example.com"})
	w.expectHeaders(preflight("200 a", "/", "https://example.org"), map[string]string{allowed: ""})
	w.expectHeaders(preflight("200", "/closed", "https://example.org"), map[string]string{allowed: ""})
	w.expectHeaders(preflight("200", "/closed", "https://example.com"), map[string]string{allowed: "https://example.com"})
	w.expectHeaders(preflight("200 a", "/broken", "https://example.com"), map[string]string{allowed: ""})
	s.pilot.ExpectBody("/debug/findings", "spec.http[1].corsPolicy", "Envoy adds no CORS headers")
}

func httpMirrors(s *scene) {
	w := s.startSite("", routes(
		under("/none")+"mirror: {host: echo, subset: b}, mirrorPercentage: {value: 0}, "+to("a"),
		under("/lost")+"mirror: {host: echo, subset: gone}, "+to("a"),
		"match: [{statPrefix: copied}], mirrors: [{destination: {host: echo, subset: b}}], "+to("a")))
	for _, path := range []string{"/none", "/lost", "/", "/"} {
		w.expect("200 a", "GET "+path)
	}
	lab.Eventually(s, func() error {
		copies, counted := w.envoy.Stat(`^cluster\.outbound\|\d+\|b\|.*\.upstream_rq_completed$`), w.envoy.Stat(`\.route\.copied\.upstream_rq_total$`)
		if got := w.requests.Load(); got != 6 || copies == 0 || counted != 2 {
			return fmt.Errorf("the servers got %d requests, the mirror's cluster counts %d, and the route %d", got, copies, counted)
		}
		return nil
	})
	s.pilot.ExpectBody("/debug/findings", "spec.http[1].mirror.subset", "no copy is sent")
}

func httpEdits(s *scene) {
	withoutCORSFilter(s)
	const own = "headers: {request: {set: {x-set: own}}}"
	w := s.startSite("", routes(
		under("/prefix/")+"rewrite: {uri: /public/, authority: inner}, "+to("a"),
		under("/regex")+`rewrite: {uriRegexRewrite: {match: '^/regex/(\w{1,64})$', rewrite: '/id/\1'}}, `+to("a"),
		under("/host")+"headers: {request: {set: {Host: inner}}}, "+to("a"),
		under("/one")+"headers: {request: {set: {x-set: route}}}, route: [{destination: {host: echo, subset: a}, "+own+"}]",
		under("/twice")+"route: [{destination: {host: echo, subset: a}, weight: 1, "+own+"}, {destination: {host: echo, subset: a}, weight: 1, "+own+"}]",
		under("/operators")+`headers: {response: {set: {x-few: "%PROTOCOL% %REQ(:method)% %RESP(x-secret)%", x-rest:
          "%DOWNSTREAM_REMOTE_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT% %UPSTREAM_REMOTE_ADDRESS% %HOSTNAME% %START_TIME%"}}}, `+to("a"),
		under("/part")+"headers: {request: {remove: [x-user]}}, delegate: {name: part}",
		under("/left")+`corsPolicy: {allowOrigins: [{exact: "https://example.com"}]}, mirror: {host: echo, subset: b}, `+to("a"),
		`headers: {
          request: {set: {x-set: new, x-peer: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%", x-odd: "5% %NONSENSE% %%"}, add: {x-add: more}, remove: [x-user]},
          response: {set: {x-served: "yes"}, remove: [x-secret]}}, `+to("a")),
		object("VirtualService", "part", "http: [{"+to("a")+"}]"))
	for path, want := range map[string]map[string]string{
		"/prefix/admin": {"Got-Target": "inner/public/admin"},
		"/regex/7":      {"Got-Target": "echo/id/7"},
		"/host":         {"Got-Target": "inner/host"},
		"/one":          {"Got-X-Set": "own"},
		"/twice":        {"Got-X-Set": "own"},
		"/operators":    {"X-Few": "HTTP/1.1 GET inner"},
		"/part":         {"Got-X-User": ""},
		"/left":         {"Access-Control-Allow-Origin": ""},
		"/": {
			"Got-X-Set": "new", "Got-X-Add": "old,more", "Got-X-User": "", "Got-X-Peer": "127.0.0.1", "Got-X-Odd": "5% %NONSENSE% %",
			"X-Served": "yes", "X-Secret": "",
		},
	} {
		w.expectHeaders(w.expect("200 a", "GET "+path, "X-Set", "old", "X-Add", "old", "X-User", "root", "Origin", "https://example.com"), want)
	}
}

// unusableFields would each get the whole table rejected. They must close their own route, and no other.
func unusableFields(s *scene) {
	unusable := []string{
		"redirect: {uri: /new, redirectCode: 304}",
		`redirect: {uri: "/a\nb"}`,
		`rewrite: {uri: "/a\nb"}, ` + to("a"),
		`rewrite: {uriRegexRewrite: {match: "(", rewrite: /}}, ` + to("a"),
		`headers: {request: {remove: [":path"]}}, ` + to("a"),
		`headers: {response: {set: {x-a: "a\nb"}}}, ` + to("a"),
		`route: [{destination: {host: echo}, headers: {request: {set: {":method": GET}}}}]`,
	}
	var http, fields []string
	for i, route := range unusable {
		http = append(http, under("/"+strconv.Itoa(i))+route)
		fields = append(fields, "spec.http["+strconv.Itoa(i)+"]")
	}
	w := s.startSite("", routes(append(http, `match: [{uri: {prefix: /query}, queryParams: {"": {}}}], `+to("b"), to("a"))...))
	for i := range unusable {
		w.expect("500", "GET /"+strconv.Itoa(i))
	}
	w.expect("500", "GET /query")
	w.expect("200 a", "GET /")
	s.pilot.ExpectBody("/debug/findings", append(fields, "status 500")...)
}

func hashByCookieAndQuery(s *scene) {
	byQuery := s.startSite("trafficPolicy: {loadBalancer: {consistentHash: {httpQueryParameterName: user}}}")
	byQuery.expectAffinity(func(key string) answer { return byQuery.send("GET /?user=" + key) })

	other := newEnvoyScene(s.T, s.envoyPeer().protocol)
	byCookie := other.startSite("trafficPolicy: {loadBalancer: {consistentHash: {httpCookie: {name: user, ttl: 60s}}}}")
	byCookie.expectAffinity(func(key string) answer { return byCookie.send("GET /", "Cookie", "user="+key) })
	if cookie := byCookie.send("GET /").Get("Set-Cookie"); !strings.HasPrefix(cookie, "user=") {
		s.Errorf("a request without the cookie was given %q", cookie)
	}
	other.envoyPeer().expectAllApplied()
}

// expectAffinity checks that each key keeps to one server, and that the keys use both.
func (w *site) expectAffinity(send func(key string) answer) {
	w.Helper()
	used := map[string]bool{}
	for key := range 40 {
		first, second := send(strconv.Itoa(key)).text, send(strconv.Itoa(key)).text
		if used[first] = true; first != second {
			w.Fatalf("key %d got %q, and then %q", key, first, second)
		}
	}
	if !used["200 a"] || !used["200 b"] {
		w.Errorf("the keys got %v, want a and b", used)
	}
}
