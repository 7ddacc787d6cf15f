package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func securityObject(kind, id, spec string) string {
	return strings.Replace(object(kind, id, spec), "networking.", "security.", 1)
}

func TestSecurityFindings(t *testing.T) {
	peers := func(id, spec string) string { return securityObject("PeerAuthentication", id, spec) }
	policy := func(id, spec string) string { return securityObject("AuthorizationPolicy", id, spec) }
	tokens := func(rule string) string {
		return securityObject("RequestAuthentication", "shop/a", "jwtRules: [{"+rule+"}]")
	}
	tls := func(mode string) string { return dr("shop/d", "host: echo, trafficPolicy: {tls: {mode: "+mode+"}}") }
	const ofEcho, ofV2 = "selector: {matchLabels: {app: echo}}, ", "selector: {matchLabels: {app: echo, version: v2}}, "
	const byNamespace = "rules: [{to: [{operation: {ports: ['1']}}]}, {from: [{source: {namespaces: [a]}}]}]"
	strict, open := peers("istio-system/mesh", "mtls: {mode: STRICT}"), peers("shop/open", "mtls: {mode: DISABLE}")
	openPort := strict + peers("shop/p", ofEcho+"portLevelMtls: {8080: {mode: DISABLE}}")
	for name, c := range map[string]struct{ text, want string }{
		"agreeing TLS":               {text: strict + tls("ISTIO_MUTUAL")},
		"modes that are not given":   {tls("ISTIO_MUTUAL") + policy("shop/a", byNamespace), "tls.mode…leaves servers in plaintext\nrules[1]…identity"},
		"TLS of the server's own":    {text: open + tls("SIMPLE")},
		"plaintext to STRICT":        {strict + tls("DISABLE"), "tls.mode…DISABLE…STRICT: " + echo + ":7070"},
		"SIMPLE to STRICT":           {strict + tls("SIMPLE"), "tls.mode…SIMPLE…no certificate"},
		"mutual TLS to a plain port": {openPort + tls("ISTIO_MUTUAL"), "tls.mode…leaves servers in plaintext"},
		"partly STRICT":              {peers("shop/v2", ofV2+"mtls: {mode: STRICT}"), "shop/v2…only some…" + echo + "…plaintext ones out"},
		"another app is STRICT":      {text: peers("shop/db", "selector: {matchLabels: {app: db}}, mtls: {mode: STRICT}")},
		"identity under STRICT":      {text: strict + policy("shop/a", byNamespace)},
		"identity on a plain port":   {openPort + policy("shop/a", byNamespace), "rules[1]…identity…allows no call"},
		"identity from the root":     {strict + open + policy("istio-system/a", "action: DENY, "+byNamespace), "rules[1]…denies every caller"},
		"two for a namespace":        {open + peers("shop/z", "mtls: {mode: STRICT}"), "shop/z…shop/open covers the same…no effect"},
		"overlapping selectors":      {peers("shop/a", ofV2) + peers("shop/b", ofEcho), "shop/b…shop/a covers some"},
		"a selector in the root":     {peers("istio-system/a", ofEcho), "only a PeerAuthentication without a selector counts"},
		"a wildcard in the middle":   {policy("shop/a", "rules: [{to: [{operation: {paths: ['/a/*/b', '/{*}/b', '/a*']}}]}]"), "paths[0]…stands for itself"},
		"RequestAuthentication":      {tokens("issuer: 'https://a.example'"), "a gRPC server cannot…no token is checked"},
		"no place for keys":          {tokens("issuer: a"), "jwtRules[0].issuer…not a URL…sidecars refuse\nno token is checked"},
		"one bad key":                {tokens(`issuer: a, jwks: '{"keys": [{"kty": "oct", "k": "AQ"}, {}]}'`), "keys[1]…sidecars use the other keys\nno token is checked"},
		"a DENY of HTTP alone":       {policy("shop/a", "action: DENY, rules: [{to: [{operation: {paths: [/a]}}]}]"), "rules[0]…a sidecar's TCP ports…denies every connection"},
		"a DENY of HTTP on a port":   {text: policy("shop/a", "action: DENY, rules: [{to: [{operation: {paths: [/a], ports: ['80']}}]}]")},
	} {
		t.Run(name, func(t *testing.T) {
			text := object("Service", "shop/echo", "selector: {app: echo}, ports: [{name: grpc, port: 7070, targetPort: 8080}]") + c.text
			expect(t, text, strings.FieldsFunc(c.want, func(r rune) bool { return r == '\n' })...)
		})
	}
}

func TestACustomPolicysProviderIsResolved(t *testing.T) {
	const entry = "hosts: [authz.example.com], resolution: DNS, exportTo: [.], ports: [{name: grpc, number: 80}]"
	text := services + object("ServiceEntry", "a/e", entry) + object("ServiceEntry", "b/e", entry) +
		securityObject("AuthorizationPolicy", "shop/a", "action: CUSTOM, provider: {name: guard}, rules: [{}]")
	expect(t, text, "cannot call an authorization provider", "no MeshConfig")
	for provider, want := range map[string]string{
		"name: guard, envoyExtAuthzGrpc: {service: " + echo + ", port: 7070}":          "",
		"name: guard, envoyExtAuthzHttp: {service: b/authz.example.com, port: 80}":     "",
		"name: guards, envoyExtAuthzGrpc: {service: " + echo + ", port: 7070}":         `has no "guard" (did you mean "guards"?)`,
		"name: guard, prometheus: {}":                                                  "is neither",
		"name: guard, envoyExtAuthzGrpc: {service: x.shop.svc.cluster.local, port: 1}": "there is no service x.shop",
		"name: guard, envoyExtAuthzHttp: {service: authz.example.com, port: 80}":       "several namespaces (a, b)",
		"name: guard, envoyExtAuthzHttp: {service: c/authz.example.com, port: 80}":     `not defined in namespace "c"`,
		"name: guard, envoyExtAuthzHttp: {service: a/b/c, port: 80}":                   "NAMESPACE/HOSTNAME",
		"name: guard, envoyExtAuthzGrpc: {service: " + echo + ", port: 72606}":         "has no port 72606",
	} {
		path := filepath.Join(t.TempDir(), "mesh.yaml")
		if err := os.WriteFile(path, []byte("extensionProviders: [{"+provider+"}]"), 0o600); err != nil {
			t.Fatal(err)
		}
		report := Run(Options{Settings: resolve.Settings{Domain: "cluster.local"}, Paths: []string{"-"}, Stdin: strings.NewReader(text), MeshConfig: path})
		got := ""
		for _, finding := range report.Findings {
			if finding.Severity == model.Error {
				got += finding.Cause
			}
		}
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", provider, got, want)
		}
	}
}
