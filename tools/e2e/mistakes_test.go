package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// shop is a namespace in which the pod web calls the Service cart. No process runs, since only pilotd's view of them matters.
type shop struct {
	*lab.Namespace
}

func newShop(t *testing.T) shop {
	s := shop{lab.NewNamespace(t)}
	s.pod("web", "app: web", "sidecar")
	s.pod("old", "app: old", "")
	s.pod("edge", "app: edge, istio: $NS", "gateway")
	s.pod("rpc", "app: rpc", "grpc-agent")
	s.pod("cart", "app: cart, version: v1", "sidecar")
	s.service("cart", "app: cart", "name: http, port: 80, targetPort: 8080", "cart")
	s.service("rpc", "app: rpc", "name: grpc, port: 7070, targetPort: 8080", "rpc")
	return s
}

func (s shop) apply(manifest string) { s.Apply(strings.ReplaceAll(manifest, "$NS", s.Name)) }

// pod makes one as injection with a template leaves it, or without any.
func (s shop) pod(name, labels, template string) {
	proxy := ""
	if template != "" {
		proxy = ", {name: istio-proxy, image: proxy}"
	}
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {%s}, annotations: {inject.istio.io/templates: %q}},
		spec: {serviceAccountName: %[1]s, containers: [{name: app, image: app, ports: [{name: web, containerPort: 8080}]}%[4]s]},
		status: {phase: Running, podIP: %[5]q, podIPs: [{ip: %[5]q}]}}`, name, labels, template, proxy, lab.NewIP(lab.IPv4)))
}

// service also writes the EndpointSlice that Kubernetes would, given the pod that it finds.
func (s shop) service(name, selector, port, pod string) {
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {%s}, ports: [{%s}]}}", name, selector, port))
	if pod != "" {
		portName, _, _ := strings.Cut(strings.TrimPrefix(port, "name: "), ",")
		s.Put(lab.EndpointSlice{Name: name, Service: name, Ports: lab.Ports{portName: 8080}, Endpoints: []lab.Endpoint{{IP: lab.NewIP(lab.IPv4), Pod: pod}}})
	}
}

func (s shop) rule(kind, spec string) {
	group := "networking"
	if strings.Contains(kind, "Auth") {
		group = "security"
	}
	s.apply(fmt.Sprintf("{apiVersion: %s.istio.io/v1, kind: %s, metadata: {name: rule}, spec: {%s}}", group, kind, spec))
}

const (
	cartSubsets = "host: cart, subsets: [{name: stable, labels: {version: v1}}, {name: canary, labels: {version: v2}}]"
	edgeServer  = "servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [$NS.example]}]"
	edgeRoutes  = "hosts: [$NS.example], http: [{route: [{destination: {host: cart}}]}]"
	fromWeb     = "explain http://cart/items --as $NS/web"
	atEdge      = "explain http://$NS.example/ --gateway $NS/rule"
)

func toCart(subset string) string {
	return "hosts: [cart], http: [{route: [{destination: {host: cart, subset: " + subset + "}}]}]"
}

func allowAt(app, rule string) string {
	return "selector: {matchLabels: {app: " + app + "}}, rules: [{" + rule + "}]"
}

// Each has rules, as pairs of a kind and a spec, a command, and what that must say. A number is that of a report in github.com/istio/istio,
// and "problems" is istio.io/docs/ops/common-problems.
var mistakes = map[string]struct {
	rules   []string
	setUp   func(shop)
	command string
	says    []string
}{
	"none": {command: fromWeb, says: []string{"Verdict  works"}},
	"a misspelt principal": {
		rules: []string{"AuthorizationPolicy", allowAt("cart", "from: [{source: {principals: [cluster.local/ns/$NS/sa/wbe]}}]")}, command: fromWeb,
		says: []string{"Verdict…fails", `to be "cluster.local/ns/$NS/sa/wbe", but the call has "cluster.local/ns/$NS/sa/web"`, "Change…AuthorizationPolicy $NS/rule…spec.rules[0].from[0].source.principals"},
	},
	"a misspelt principal, unasked": {
		rules: []string{"AuthorizationPolicy", allowAt("cart", "from: [{source: {principals: [cluster.local/ns/$NS/sa/webb]}}]")}, command: "status",
		says: []string{`$NS/rule…runs as the service account "webb" (did you mean "web"?)…[RuleMatchesNothing]`},
	},
	"a subset without pods (54023)": {
		rules: []string{"DestinationRule", cartSubsets, "VirtualService", toCart("canary")}, command: fromWeb,
		says: []string{"Verdict…fails", "has the labels version=v2 (their version is v1)", "Change…DestinationRule $NS/rule…spec.subsets[1].labels"},
	},
	"a subset without pods, unasked": {
		rules: []string{"DestinationRule", cartSubsets, "VirtualService", toCart("canary")}, command: "status",
		says: []string{`VirtualService $NS/rule…spec.http[0].route[0].destination: subset "canary"…[NoEndpoints]`},
	},
	"a canary without pods": {
		rules: []string{"DestinationRule", cartSubsets, "VirtualService",
			"hosts: [cart], http: [{route: [{weight: 90, destination: {host: cart, subset: stable}}, {weight: 10, destination: {host: cart, subset: canary}}]}]"},
		command: fromWeb, says: []string{"partly fails: 10% of calls"},
	},
	"a misspelt subset": {
		rules: []string{"DestinationRule", cartSubsets, "VirtualService", toCart("stabel")}, command: fromWeb,
		says: []string{`defines subset "stabel"…(did you mean "stable"?)`, "Change…VirtualService $NS/rule…spec.http[0].route[0].destination.subset"},
	},
	"a targetPort that no container has": {
		setUp: func(s shop) { s.service("other", "app: cart", "name: http, port: 80, targetPort: http", "") }, command: "status",
		says: []string{`Service $NS/other…is "http", but its pods have no container port of that name (they have web)…[UnknownTargetPort]`},
	},
	"GET at a gRPC server": {
		rules: []string{"AuthorizationPolicy", allowAt("rpc", "to: [{operation: {methods: [GET]}}]")}, command: "explain rpc:7070 --as $NS/web",
		says: []string{`wants the method to be "GET", but the call has "POST"`},
	},
	"subsets without their DestinationRule (6335, 7627)": {
		rules: []string{"VirtualService", toCart("v1")}, command: fromWeb, says: []string{"Verdict…fails", `no DestinationRule defines subset "v1"`},
	},
	"a DestinationRule that turns TLS off under STRICT (problems)": {
		rules: []string{"PeerAuthentication", "mtls: {mode: STRICT}", "DestinationRule", "host: cart, trafficPolicy: {tls: {mode: DISABLE}}"}, command: fromWeb,
		says: []string{"sends plaintext…they require mutual TLS", "Change…DestinationRule $NS/rule…spec.trafficPolicy.tls.mode"},
	},
	"an identity asked of a caller without a sidecar (36119)": {
		rules:   []string{"AuthorizationPolicy", allowAt("cart", "from: [{source: {principals: [cluster.local/ns/$NS/sa/old]}}]")},
		command: "explain http://cart/ --as $NS/old", says: []string{"Verdict…fails", "comes without mutual TLS, and so has no identity"},
	},
	"a namespace asked for where mutual TLS is off (21259)": {
		rules:   []string{"PeerAuthentication", "mtls: {mode: DISABLE}", "AuthorizationPolicy", allowAt("cart", "from: [{source: {namespaces: [$NS]}}]")},
		command: fromWeb, says: []string{"comes without mutual TLS", "Change…source.namespaces"},
	},
	"a Service's port in portLevelMtls (49098)": {
		rules: []string{"PeerAuthentication", `selector: {matchLabels: {app: cart}}, portLevelMtls: {"80": {mode: STRICT}}`}, command: "status",
		says: []string{"PeerAuthentication $NS/rule…spec.portLevelMtls.80: 80 is a port of cart.$NS…which is 8080"},
	},
	"a malformed principal (53048)": {
		rules: []string{"AuthorizationPolicy", allowAt("cart", "from: [{source: {principals: [$NS/web]}}]")}, command: "status",
		says: []string{`"$NS/web" is not of the form TRUST_DOMAIN/ns/NAMESPACE/sa/ACCOUNT`},
	},
	"HTTP fields in a policy for a TCP port (problems)": {
		setUp: func(s shop) {
			s.service("db", "app: db", "name: tcp, port: 5432, targetPort: 8080", "db")
			s.pod("db", "app: db", "sidecar")
		},
		rules: []string{"AuthorizationPolicy", "action: DENY, " + allowAt("db", "to: [{operation: {paths: [/admin]}}]")}, command: "explain db:5432 --as $NS/web",
		says: []string{"Verdict…fails", "counts as met, since the server's sidecar does not read HTTP on this port"},
	},
	"a policy whose selector misses its target (problems)": {
		rules: []string{"AuthorizationPolicy", allowAt("carts", "")}, command: "status",
		says: []string{`$NS/rule…spec.selector: no workload in namespace $NS has the labels app=carts (did you mean "cart"?)…[SelectorMatchesNothing]`},
	},
	"a token of another issuer (problems)": {
		rules:   []string{"RequestAuthentication", `jwtRules: [{issuer: "https://id.example", jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}'}]`},
		command: fromWeb + " -H authorization:Bearer␣" + tokenWith(`{"iss": "https://id.example/"}`),
		says:    []string{`issuer is "https://id.example/", and the rule's is "https://id.example"`, "Change…RequestAuthentication $NS/rule"},
	},
	"an expired token (problems)": {
		rules:   []string{"RequestAuthentication", `jwtRules: [{issuer: id, jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}'}]`},
		command: fromWeb + " -H authorization:Bearer␣" + tokenWith(`{"iss": "id", "exp": 1000000000}`), says: []string{"the token expired at 2001-09-09"},
	},
	"a token that a policy wants": {
		rules: []string{"RequestAuthentication", `jwtRules: [{issuer: id, jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}'}]`,
			"AuthorizationPolicy", allowAt("cart", "from: [{source: {requestPrincipals: [id/ann]}}], when: [{key: 'request.auth.claims[scope]', values: [write]}]")},
		command: fromWeb + " -H authorization:Bearer␣" + tokenWith(`{"iss": "id", "sub": "ann", "scope": "read write"}`),
		says:    []string{"Verdict…works", "allowed by AuthorizationPolicy $NS/rule", "Assuming…signature"},
	},
	"HTTP routes for a port that is named as TCP (problems)": {
		setUp: func(s shop) { s.service("other", "app: old", "name: tcp-web, port: 80, targetPort: 8080", "old") },
		rules: []string{"VirtualService", "hosts: [other], http: [{route: [{destination: {host: cart}}]}]"}, command: "explain http://other/ --as $NS/web",
		says: []string{"port 80 is declared as TCP, so the HTTP routes of VirtualService $NS/rule do not apply"},
	},
	"routes that leave out the gateway (problems)": {
		rules: []string{"Gateway", "selector: {istio: $NS}, " + edgeServer, "VirtualService", edgeRoutes}, command: atEdge,
		says: []string{"status 404…does not name the Gateway $NS/rule", "Change…VirtualService $NS/rule…spec.gateways"},
	},
	"a Gateway that selects no pod": {
		rules: []string{"Gateway", "selector: {istio: $NS-ingress}, " + edgeServer, "VirtualService", "gateways: [rule], " + edgeRoutes}, command: atEdge,
		says: []string{"no proxy serves the Gateway", "Change…Gateway $NS/rule…spec.selector"},
	},
	"a gateway's Secret that is missing": {
		rules: []string{"Gateway", "selector: {istio: $NS}, servers: [{port: {number: 443, name: https, protocol: HTTPS}, hosts: [$NS.example], tls: {mode: SIMPLE, credentialName: cert}}]",
			"VirtualService", "gateways: [rule], " + edgeRoutes},
		command: "explain https://$NS.example/ --gateway $NS/rule", says: []string{"Verdict…fails", "does not get the certificate kubernetes://cert"},
	},
	"a Service whose selector is misspelt": {
		setUp: func(s shop) { s.service("other", "app: crat", "name: http, port: 80", "") }, command: "explain other:80 --as $NS/web",
		says: []string{"no workload in namespace $NS has the labels app=crat", "Change…Service $NS/other…spec.selector"},
	},
	"STRICT for a caller without a sidecar": {
		rules: []string{"PeerAuthentication", "mtls: {mode: STRICT}"}, command: "explain http://cart/ --as $NS/old", says: []string{"the caller has no sidecar and no agent", "Change…Pod $NS/old"},
	},
	"a policy for pods without a sidecar": {
		rules: []string{"AuthorizationPolicy", allowAt("old", "")}, command: "status", says: []string{"$NS/rule…they take every call [PolicyNotEnforced]"},
	},
	"gRPC on a port that is named as HTTP": {
		command: fromWeb + " -H content-type:application/grpc", says: []string{"gRPC needs HTTP/2", "Change…Service $NS/cart…spec.ports"},
	},
	"HTTPS to a port that is named as HTTP": {
		command: "explain https://cart:80/ --as $NS/web", says: []string{"Verdict…fails", "port 80 of cart.$NS.svc.cluster.local is declared as HTTP"},
	},
	"a Sidecar that hides the service": {
		rules: []string{"Sidecar", "egress: [{hosts: [istio-system/*]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}"}, command: fromWeb + " --exitCode",
		says: []string{"Sidecar does not import cart.$NS", "Change…Sidecar $NS/rule…spec.egress"},
	},
	"routes without a last resort": {
		rules: []string{"VirtualService", "hosts: [cart], http: [{match: [{uri: {exact: /item}}], route: [{destination: {host: cart}}]}]"}, command: fromWeb,
		says: []string{"no route matches the call", "Change…VirtualService $NS/rule…spec.http"},
	},
}

func tokenWith(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func TestOneCommandNamesEachEverydayMistake(t *testing.T) {
	t.Parallel()
	pilot := lab.NewNamespace(t).StartPilot()
	for name, m := range mistakes {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			if m.setUp != nil {
				m.setUp(s)
			}
			for i := 0; i < len(m.rules); i += 2 {
				s.rule(m.rules[i], m.rules[i+1])
			}
			made, fill := time.Now(), strings.NewReplacer("$NS", s.Name, "␣", " ").Replace
			var args, says []string
			for arg := range strings.FieldsSeq(m.command) {
				args = append(args, fill(arg))
			}
			for _, line := range m.says {
				says = append(says, fill(line))
			}
			expectLines(t, func() lab.Result { return askServer(t, pilot, args...) }, says...)
			t.Logf("named after %v", time.Since(made).Round(time.Millisecond))
		})
	}
}

func TestTheVerdictCanBeTheExitStatus(t *testing.T) {
	t.Parallel()
	pilot, _ := pilotOnFiles(t, staticEntry("echo", lab.StartBackend(t, "a")), echoRoutes(
		"match: [{headers: {x-case: {exact: half}}}], fault: {abort: {grpcStatus: INTERNAL, percentage: {value: 50}}}, route: [{destination: {host: echo}}]",
		"match: [{uri: {prefix: /shop.Echo/}}], route: [{destination: {host: echo}}]"))
	for question, want := range map[string][2]int{
		"echo:7070 --path shop.Echo/Say": {0, 0}, "echo:7070 -H x-case:half": {0, 2}, "echo:7070": {0, 3}, "ecko:7070": {1, 3}, "echo:7070 -H x-case": {1, 1},
	} {
		for i, flag := range []string{"--exitCode=false", "--exitCode"} {
			if got := askServer(t, pilot, append([]string{"explain", "-n", "shop", flag}, strings.Fields(question)...)...); got.ExitCode != want[i] {
				t.Errorf("%s %s exits with %d, want %d:\n%s", question, flag, got.ExitCode, want[i], cmp.Or(got.Stdout, got.Stderr))
			}
		}
	}
}
