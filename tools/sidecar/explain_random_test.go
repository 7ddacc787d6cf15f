//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// asker is one kind of client, with what explain is asked about its calls.
type asker struct {
	name     string
	question url.Values
	// connect returns a way to make the call with the header x-case, and reports whether that succeeded.
	connect func(header string) (call func() (ok bool, detail string), end func())
}

func TestVerdictsAgreeWithRealCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: grpc, port: 7070}]}}`)
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: site}, spec: {selector: {http: "yes"}, ports: [{name: http, port: 80, targetPort: 8080}]}}`)
	server := func(spec podSpec, version, tier, servesHTTP string) podSpec {
		spec.App, spec.ServiceAccount, spec.Labels = "web", "web", map[string]string{"version": version, "tier": tier, "http": servesHTTP}
		return spec
	}
	pods := s.start(podSpec{Name: "caller", ServiceAccount: "caller"}, s.istioGateway(),
		server(podSpec{Name: "sidecar-1"}, "v1", "a", "yes"), server(podSpec{Name: "sidecar-2"}, "v2", "b", "yes"),
		server(proxyless("grpc", "serve", ":7070", "grpc"), "v3", "a", "no"), server(podSpec{Name: "bare", Unmeshed: true}, "v4", "b", "yes"))
	s.servers(`{port: {number: 80, name: http, protocol: HTTP}, hosts: [$NS.test]}`)
	askers := s.askers(pods[0], pods[1], pods[5])

	seen := map[string]int{}
	var stored []randomObject
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		m := randomMesh{rand.New(rand.NewPCG(seed, 1))}
		stored = s.replaceRules(stored, m.callRules(seed))
		for _, a := range askers {
			header := m.pick("a", "b", "c")
			// A connection that drains keeps the old rules for a moment, so a disagreement may pass. It is logged.
			lab.Eventually(t, func() error {
				outcome, err := a.compare(t, header)
				if err != nil {
					t.Logf("seed %d, %s: %.300v", seed, a.name, err)
					return fmt.Errorf("with -seed %d, %s with x-case %s: %w\n%s", seed, a.name, header, err, manifestsOf(stored))
				}
				seen[outcome]++
				return nil
			})
		}
	}
	s.replaceRules(stored, nil)
	if t.Logf("verdicts: %v", seen); len(seen) < 3 && *seeds >= 10 {
		t.Error("some verdict was never given, so the test shows little")
	}
}

func (s *scene) askers(caller, gateway, outsider *pod) []asker {
	app := s.StartWorkload(mesh.pilotd.Pilot(), lab.WorkloadOptions{Name: "app", ServiceAccount: "app", Families: []lab.Family{mainFamily()}})
	_, _ = app.Dial(s.Target("web")).Call() // Its pod has no agent of its own, so only an open stream shows that it has a certificate.
	overHTTP := func(newClient func() *http.Client, method, address string) func(string) (func() (bool, string), func()) {
		return func(header string) (func() (bool, string), func()) {
			client := newClient()
			return func() (bool, string) {
				o := sendWith(client, method, address, "", "x-case", header)()
				return o.Err == nil && o.Status < http.StatusBadRequest, o.String()
			}, client.CloseIdleConnections
		}
	}
	as := func(pod, target string, more ...string) url.Values {
		question := url.Values{"pod": {s.Name + "/" + pod}, "target": {target}}
		for i := 0; i < len(more); i += 2 {
			question.Set(more[i], more[i+1])
		}
		return question
	}
	outside := "http://" + s.Name + ".test/items/1"
	return []asker{
		{"grpc-go", as("app", s.Target("web"), "path", echo.Unary), func(header string) (func() (bool, string), func()) {
			client := app.Dial(s.Target("web")).WithHeaders("x-case", header)
			return func() (bool, string) { name, err := client.Call(); return err == nil, fmt.Sprint(name, err) }, client.Close
		}},
		{"a sidecar's gRPC", as("caller", "web:7070", "path", echo.Unary), func(header string) (func() (bool, string), func()) {
			conn, err := caller.channel("web:7070")
			lab.Must(s.t, err)
			return func() (bool, string) { o := grpcOn(conn, "x-case", header)(); return o.Err == nil, o.String() }, func() { conn.Close() }
		}},
		{"a sidecar's HTTP", as("caller", "http://site/items/1", "method", "PUT"), overHTTP(caller.client, http.MethodPut, "http://site/items/1")},
		{"a gateway", url.Values{"target": {outside}, "gateway": {s.Name + "/edge"}}, overHTTP(outsider.visitor(gateway.Addr(8080), nil), http.MethodGet, outside)},
	}
}

func mainFamily() lab.Family {
	if mesh.pilotd.IP.Is4() {
		return lab.IPv4
	}
	return lab.IPv6
}

// compare returns the verdict, if a run of calls bears it out.
func (a asker) compare(t *testing.T, header string) (string, error) {
	a.question.Set("header", "x-case: "+header)
	page := debugPage(t, "/debug/explain?"+a.question.Encode())
	var explanation struct {
		Call    json.RawMessage
		Verdict struct {
			Outcome        string
			FailingPercent float64
			Causes         json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(page), &explanation); err != nil {
		return "", fmt.Errorf("%w in %s", err, page)
	}
	call, end := a.connect(header)
	defer end()
	verdict, details := explanation.Verdict, map[bool]string{}
	// The rarer outcome of a call that partly fails is at least one in 30.
	for i := 0; len(details) < 2 && (i < 40 || verdict.Outcome == "partly fails" && i < 400); i++ {
		ok, detail := call()
		details[ok] = detail
	}
	observed := "partly fails"
	if _, anyWorked := details[true]; len(details) == 1 {
		observed = map[bool]string{true: "works", false: "fails"}[anyWorked]
	}
	if observed != verdict.Outcome {
		return "", fmt.Errorf("the call %s (%.500v), but explain says that it %s: %s %s",
			observed, details, verdict.Outcome, strings.Join(strings.Fields(string(verdict.Causes)), " "), strings.Join(strings.Fields(string(explanation.Call)), " "))
	}
	return observed, nil
}

func manifestsOf(objects []randomObject) (text string) {
	for _, o := range objects {
		text += o.kind + " " + o.name + ": " + o.spec + "\n"
	}
	return text
}

// replaceRules waits until pilotd has only the new objects, and the namespace's clients have answered all that it has sent.
func (s *scene) replaceRules(old, next []randomObject) []randomObject {
	for _, o := range old {
		s.Delete(o.kind, o.name)
	}
	for _, o := range next {
		s.Apply(strings.ReplaceAll(o.manifest(), "$NS", s.Name))
	}
	lab.Eventually(s.t, func() error {
		var objects []struct{ Kind, Namespace, Name string }
		lab.Must(s.t, json.Unmarshal([]byte(debugPage(s.t, "/debug/configz")), &objects))
		has := map[[2]string]bool{}
		for _, o := range objects {
			has[[2]string{o.Kind, o.Name}] = has[[2]string{o.Kind, o.Name}] || o.Namespace == s.Name
		}
		for wanted, objects := range map[bool][]randomObject{false: old, true: next} {
			for _, o := range objects {
				if has[[2]string{o.kind, o.name}] != wanted {
					return fmt.Errorf("pilotd has not seen the change of %s %s", o.kind, o.name)
				}
			}
		}
		var streams []struct {
			Proxy string
			Types json.RawMessage
		}
		lab.Must(s.t, json.Unmarshal([]byte(debugPage(s.t, "/debug/syncz")), &streams))
		for _, stream := range streams {
			if strings.Contains(stream.Proxy, "."+s.Name+"~") && strings.Contains(string(stream.Types), "unansweredSince") {
				return fmt.Errorf("%s is behind", stream.Proxy)
			}
		}
		return nil
	})
	return next
}

// callRules are right more often than not, so that a call gets past one to meet the next.
func (m randomMesh) callRules(seed uint64) (objects []randomObject) {
	add := func(kind, name, spec string) {
		objects = append(objects, randomObject{kind, fmt.Sprint(name, "-", seed), spec})
	}
	maybe := func(kind, name, spec string) {
		if m.IntN(2) == 0 {
			add(kind, name, spec)
		}
	}
	tls := func() string { return m.pick("", "", "", "", "tls: {mode: ISTIO_MUTUAL}", "tls: {mode: DISABLE}") }
	for _, host := range []string{"web", "site"} {
		var subsets []string
		for _, labels := range [][2]string{{"version", "v1"}, {"version", "v3"}, {"version", "v4"}, {"version", "v9"}, {"tier", "a"}, {"tier", "b"}} {
			subsets = append(subsets, fmt.Sprintf("{name: %[2]s, labels: {%[1]s: %[2]s}, trafficPolicy: {%[3]s}}", labels[0], labels[1], m.pick("", tls())))
		}
		add("DestinationRule", host, fmt.Sprintf("host: %s, trafficPolicy: {%s}, subsets: [%s]", host, tls(), join(subsets...)))
		routes := m.callRoutes(host)
		if m.IntN(3) == 0 {
			add("VirtualService", host+"-inner", "http: "+routes)
			routes = fmt.Sprintf("[{delegate: {name: %s-inner-%d}}]", host, seed+uint64(m.IntN(8)/7))
		}
		add("VirtualService", host, fmt.Sprintf("hosts: [%s], http: %s", host, routes))
	}
	add("VirtualService", "edge", "hosts: [$NS.test], gateways: [edge], http: "+m.callRoutes("site"))
	mode := func() string { return "{mode: " + m.pick("STRICT", "STRICT", "PERMISSIVE", "DISABLE") + "}" }
	maybe("PeerAuthentication", "all", "mtls: "+mode())
	maybe("PeerAuthentication", "some", "selector: {matchLabels: {tier: "+m.pick("a", "b")+"}}, "+m.pick("mtls: "+mode(), `portLevelMtls: {"`+m.pick("7070", "8080")+`": `+mode()+"}"))
	selector := func() string {
		return "selector: {matchLabels: {" + m.pick("app: web", "app: web", "version: v1", "tier: a", "app: edge") + "}}"
	}
	maybe("AuthorizationPolicy", "allow", selector()+", action: ALLOW, rules: "+m.list(3, m.callRule))
	maybe("AuthorizationPolicy", "deny", selector()+", action: DENY, rules: "+m.list(1, m.callRule))
	return objects
}

func (m randomMesh) callRoutes(host string) string {
	destination := func() string {
		return "destination: {host: " + host + ", " + m.pick("", "", "subset: v1", "subset: v1", "subset: v3", "subset: v4", "subset: a", "subset: a", "subset: b", "subset: b", "subset: v9", "subset: typo") + "}"
	}
	action := func() string {
		if m.IntN(12) == 0 {
			return m.pick("directResponse: {status: 503}", "directResponse: {status: 200}", "redirect: {uri: /moved}")
		}
		edit := m.pick("", "", "", "", "retries: {attempts: 0}", "fault: {abort: {httpStatus: 503, percentage: {value: "+m.pick("50", "100")+"}}}", "headers: {request: {set: {x-case: a}}}")
		if host == "site" {
			edit = m.pick(edit, edit, "rewrite: {uri: /admin}")
		}
		return join(edit, m.pick("route: [{"+destination()+"}]", "route: [{weight: 50, "+destination()+"}, {weight: 50, "+destination()+"}]"))
	}
	match := m.pick("headers: {x-case: {exact: a}}", "withoutHeaders: {x-case: {regex: 'a|b'}}", "uri: {prefix: /items}", "uri: {prefix: /grpc.testing}",
		"method: {exact: POST}", "sourceLabels: {app: caller}")
	return "[" + join("{match: [{"+match+"}], "+action()+"}", m.pick("", "{"+action()+"}", "{"+action()+"}", "{"+action()+"}", "{"+action()+"}")) + "]"
}

func (m randomMesh) callRule() string {
	principal := func() string { return "cluster.local/ns/$NS/sa/" + m.pick("app", "caller", "edge", "calller") }
	return m.some(1, 2,
		"from: [{source: {"+m.pick("principals: ["+principal()+", "+principal()+"]", "notPrincipals: ["+principal()+"]", "namespaces: [$NS]", `principals: ["*"]`, `notRequestPrincipals: ["*"]`)+"}}]",
		"to: [{operation: {"+m.pick("methods: [GET, PUT]", "methods: [POST]", `paths: ["/items/{*}", "*/UnaryCall"]`, `notPaths: ["/admin*"]`, `ports: ["7070", "80"]`, `hosts: ["site", "web*"]`)+"}}]",
		"when: [{key: 'request.headers[x-case]', "+m.pick("values", "notValues")+": [a, b]}]")
}
