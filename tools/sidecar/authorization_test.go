//go:build interop

package sidecar

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

var denied = each("a denial by RBAC", func(o outcome) bool { return o.Status == http.StatusForbidden && o.Text == "RBAC: access denied" })

// verdicts holds calls that must pass, and others that must not.
type verdicts struct {
	pass, fail []call
}

// await waits until all verdicts hold in one round, so that none is left from an earlier policy.
func (v verdicts) await(t *testing.T, failure check) {
	t.Helper()
	lab.Eventually(t, func() error {
		for i, c := range v.pass {
			if err := answered([]outcome{c()}); err != nil {
				return fmt.Errorf("pass[%d]: %w", i, err)
			}
		}
		for i, c := range v.fail {
			if err := failure([]outcome{c()}); err != nil {
				return fmt.Errorf("fail[%d]: %w", i, err)
			}
		}
		return nil
	})
}

// policy applies the AuthorizationPolicy of the app web that has a name, until the test ends.
func (s *scene) policy(t *testing.T, name, fields string, args ...any) {
	t.Helper()
	s.istio("AuthorizationPolicy", name, "{selector: {matchLabels: {app: web}}, "+fields+"}", args...)
	t.Cleanup(func() { s.Delete("AuthorizationPolicy", name) })
}

// ruleCase is a rule, which is tried only on the requests that have its number in the header x-case.
type ruleCase struct {
	// rule holds from and to, and when a condition.
	rule, when   string
	match, other []probe
}

// probe makes a call with some more headers.
type probe func(headers ...string) call

func (p *pod) probe(method, url string, headers ...string) probe {
	return func(more ...string) call { return p.send(method, url, "", append(more, headers...)...) }
}

// tryRules puts all the rules in one ALLOW, and then in one DENY.
func (s *scene) tryRules(t *testing.T, cases map[string]ruleCase) {
	var rules []string
	for name, c := range cases {
		rule := fmt.Sprintf(`{when: [{key: "request.headers[x-case]", values: [%q]}, %s], %s}`, name, c.when, c.rule)
		rules = append(rules, rule)
	}
	for _, action := range []string{"ALLOW", "DENY"} {
		t.Run(action, func(t *testing.T) {
			s.policy(t, "rules", "action: %s, rules: [%s]", action, strings.Join(rules, ", "))
			for name, c := range cases {
				calls := func(probes []probe) (all []call) {
					for _, p := range probes {
						all = append(all, p("x-case", name))
					}
					return all
				}
				v := verdicts{calls(c.match), calls(c.other)}
				if action == "DENY" {
					v = verdicts{v.fail, v.pass}
				}
				t.Run(name, func(t *testing.T) { v.await(t, denied) })
			}
		})
	}
}

func TestAuthorization(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	pods := s.start(podSpec{Name: "alice", ServiceAccount: "alice"}, podSpec{Name: "bob", ServiceAccount: "bob"}, podSpec{Name: "plain", Unmeshed: true}, podSpec{Name: "web"})
	alice, bob, plain, web := pods[0], pods[1], pods[2], pods[3]
	everyPort := func(p *pod) []call {
		return []call{p.tcp("web:9000"), p.tcp("web:9002"), p.get("https://web:8443/"), p.tcp(web.Addr(testapp.UndeclaredTCPPort))}
	}
	verdicts{pass: append(everyPort(alice), alice.get("http://web/"), bob.get("http://web/"), plain.get("http://web/"))}.await(t, nil)

	t.Run("attributes", func(t *testing.T) { s.tryRules(t, attributeCases(alice, bob, plain, web)) })

	t.Run("DENY comes before ALLOW, and edits hold on an open connection", func(t *testing.T) {
		client := plain.client()
		defer client.CloseIdleConnections()
		at := func(path string) call { return sendWith(client, http.MethodGet, "http://web"+path, "") }
		verdicts{pass: []call{at("/a"), at("/b"), at("/c")}}.await(t, denied)
		const accepted = `^listener\..*_15006\.downstream_cx_total$`
		before := web.stat(t, accepted)
		s.policy(t, "allow", "rules: [{to: [{operation: {paths: [/a, /b]}}]}]")
		verdicts{[]call{at("/a"), at("/b")}, []call{at("/c")}}.await(t, denied)
		s.policy(t, "deny", "action: DENY, rules: [{to: [{operation: {paths: [/b]}}]}]")
		verdicts{[]call{at("/a")}, []call{at("/b"), at("/c")}}.await(t, denied)
		if after := web.stat(t, accepted); after != before {
			t.Errorf("the sidecar has accepted %d more connections", after-before)
		}
	})

	t.Run("a path is normalized first", func(t *testing.T) {
		s.policy(t, "deny", `action: DENY, rules: [{to: [{operation: {ports: ["8080"], paths: [/admin, "/vault/{**}"]}}]}]`)
		verdicts{
			[]call{plain.get("http://web/admin/.."), plain.get("http://web/vaults")},
			[]call{plain.get("http://web/a/../admin"), plain.get("http://web/%61dmin"), plain.get("http://web/admin?a=b"), plain.get("http://web/vault/%ff")},
		}.await(t, denied)
	})

	t.Run("an ALLOW without rules closes every port", func(t *testing.T) {
		s.policy(t, "nothing", "rules: []")
		verdicts{fail: []call{alice.get("http://web/"), alice.getH2C("http://web:8082/"), plain.get("http://" + web.Addr(testapp.UndeclaredHTTPPort))}}.await(t, denied)
		verdicts{fail: append(everyPort(alice), alice.greeting("web:9001"), alice.grpc("web:7070"), alice.webSocket("ws://web/"))}.await(t, refused)
	})

	t.Run("TCP ports", func(t *testing.T) {
		for _, c := range []struct {
			name, fields string
			verdicts
		}{
			{"by identity", "rules: [{from: [{source: {serviceAccounts: [alice]}}]}]",
				verdicts{[]call{alice.tcp("web:9000"), alice.greeting("web:9001"), alice.tcp("web:9002")}, append(everyPort(bob), everyPort(plain)...)}},
			{"by address and port", fmt.Sprintf(`rules: [{from: [{source: {ipBlocks: ["%s"]}}], to: [{operation: {ports: ["9000"]}}]}]`, bob.IP),
				verdicts{[]call{bob.tcp("web:9000")}, []call{bob.tcp("web:9002"), alice.tcp("web:9000")}}},
			{"by SNI", "rules: [{when: [{key: connection.sni, values: [web]}]}]",
				verdicts{[]call{plain.get("https://web:8443/")}, []call{plain.get("https://" + s.Host("web") + ":8443/"), bob.tcp("web:9000")}}},
			{"an ALLOW loses each rule that tests HTTP", `rules: [{to: [{operation: {ports: ["9000"]}}, {operation: {notPaths: [/a]}}]}, {to: [{operation: {ports: ["9002"]}}]}]`,
				verdicts{[]call{alice.tcp("web:9002"), alice.get("http://web/")}, []call{alice.tcp("web:9000")}}},
			{"a DENY takes tests of HTTP as met", `action: DENY, rules: [{to: [{operation: {ports: ["9002", "8080"], methods: [PUT]}}]}]`,
				verdicts{[]call{alice.tcp("web:9000"), alice.get("http://web/")}, []call{alice.tcp("web:9002")}}},
			{"and so may deny all", "action: DENY, rules: [{to: [{operation: {methods: [PUT]}}]}]",
				verdicts{[]call{alice.get("http://web/")}, append(everyPort(alice), alice.greeting("web:9001"))}},
		} {
			t.Run(c.name, func(t *testing.T) {
				s.policy(t, "tcp", "%s", c.fields)
				c.await(t, refused)
			})
		}
	})

	t.Run("a dry run is counted, and AUDIT decides nothing", func(t *testing.T) {
		s.policy(t, "audit", "action: AUDIT, rules: [{to: [{operation: {paths: [/a]}}]}]")
		for _, action := range []string{"ALLOW", "DENY"} {
			name := "dry-" + strings.ToLower(action)
			s.apply(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: %s, annotations: {istio.io/dry-run: "true"}},
				spec: {selector: {matchLabels: {app: web}}, action: %s, rules: [{from: [{source: {serviceAccounts: [bob]}}]}]}}`, name, action)
			defer s.Delete("AuthorizationPolicy", name)
		}
		all := verdicts{pass: []call{alice.get("http://web/a"), alice.tcp("web:9000"), bob.get("http://web/b"), bob.tcp("web:9000")}}
		for _, chain := range []string{`^http\.`, `^tcp\.`} {
			for _, counter := range []string{"allow_.shadow_allowed", "allow_.shadow_denied", "deny_.shadow_allowed", "deny_.shadow_denied"} {
				lab.Eventually(t, func() error {
					all.await(t, nil)
					for _, count := range web.stats(t, chain+".*istio_dry_run_"+counter) {
						if count > 0 {
							return nil
						}
					}
					return fmt.Errorf("nothing is counted as %s %s", chain, counter)
				})
			}
		}
	})

	t.Run("a rule that cannot be served harms no other", func(t *testing.T) {
		s.policy(t, "allow", `rules: [{to: [{operation: {paths: [/a]}}]}, {to: [{operation: {notPaths: ["/%s/{*}"]}}]},
			{when: [{key: "request.auth.claims[a][]", notValues: [b]}]}]`, strings.Repeat("x", 1100))
		verdicts{[]call{alice.get("http://web/a")}, []call{alice.get("http://web/b")}}.await(t, denied)
		expectFindings(t, "too long for a sidecar", "a sidecar cannot read the key")
	})
}

func attributeCases(alice, bob, plain, web *pod) map[string]ruleCase {
	at := func(url string, headers ...string) probe { return alice.probe(http.MethodGet, url, headers...) }
	byAlice, byBob, byPlain := at("http://web/"), bob.probe(http.MethodGet, "http://web/"), plain.probe(http.MethodGet, "http://web/")
	forwarded := bob.probe(http.MethodGet, "http://web/", "X-Forwarded-For", "192.0.2.7")
	from := func(fields string) string { return "from: [{source: {" + fields + "}}]" }
	to := func(fields string) string { return "to: [{operation: {" + fields + "}}]" }
	list := func(probes ...probe) []probe { return probes }
	long := strings.Repeat("long", 60)
	return map[string]ruleCase{
		"principals":      {rule: from("principals: [cluster.local/ns/$NS/sa/alice]"), match: list(byAlice), other: list(byBob, byPlain)},
		"any principal":   {rule: from(`principals: ["*"]`), match: list(byAlice, byBob), other: list(byPlain)},
		"notPrincipals":   {rule: from(`notPrincipals: ["*/sa/bob"]`), match: list(byAlice, byPlain), other: list(byBob)},
		"namespaces":      {rule: from("namespaces: [$NS]"), match: list(byAlice), other: list(byPlain)},
		"notNamespaces":   {rule: from(`notNamespaces: ["ns*"]`), match: list(byPlain), other: list(byAlice)},
		"serviceAccounts": {rule: from("serviceAccounts: [$NS/bob, " + long + "]"), match: list(byBob), other: list(byAlice, byPlain)},
		"trustDomains":    {rule: from("trustDomains: [cluster.local]"), match: list(byAlice), other: list(byPlain)},
		"ipBlocks":        {rule: from(fmt.Sprintf(`ipBlocks: ["%s"]`, bob.IP)), match: list(byBob, forwarded), other: list(byAlice)},
		"remoteIpBlocks":  {rule: from("remoteIpBlocks: [192.0.2.0/24]"), match: list(forwarded), other: list(byBob)},
		"remote.ip":       {when: fmt.Sprintf(`{key: remote.ip, values: ["%s"]}`, bob.IP), match: list(byBob), other: list(forwarded, byAlice)},
		"hosts": {rule: to(`hosts: ["WEB.*"]`),
			match: list(at("http://web." + web.Namespace + "/")), other: list(byAlice)},
		"ports":      {rule: to(`ports: ["8080"]`), match: list(byAlice), other: list(at("http://web:8082/"))},
		"notMethods": {rule: to("notMethods: [GET]"), match: list(alice.probe(http.MethodPut, "http://web/")), other: list(byAlice)},
		"paths": {rule: to(`paths: [/a, "/b*", "*.c"]`),
			match: list(at("http://web/a?q"), at("http://web/bb"), at("http://web/x.c")), other: list(at("http://web/a/"), at("http://web/x?.c"))},
		"templates": {rule: to(`paths: ["/a/{*}/c", "/` + long + `/{**}"]`),
			match: list(at("http://web/a/b/c"), at("http://web/"+long+"/b/c")), other: list(at("http://web/a/b/b/c"), at("http://web/"+long))},
		"headers": {when: `{key: "request.headers[X-Role]", values: ["adm*"], notValues: [admiral]}`,
			match: list(at("http://web/", "x-role", "admin")), other: list(byAlice, at("http://web/", "x-role", "admiral"))},
		"destination.ip":         {when: fmt.Sprintf(`{key: destination.ip, values: ["%s"]}`, web.IP), match: list(byAlice)},
		"another destination.ip": {when: fmt.Sprintf(`{key: destination.ip, values: ["%s"]}`, alice.IP), other: list(byAlice)},
		"connection.sni":         {when: `{key: connection.sni, values: ["outbound_.80_.*"]}`, match: list(byAlice), other: list(byPlain)},
	}
}

// expectFindings waits until pilotd's Findings have each text.
func expectFindings(t *testing.T, texts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		page := debugPage(t, "/debug/findings")
		for _, text := range texts {
			if !strings.Contains(page, text) {
				return fmt.Errorf("no Finding has %q: %s", text, page)
			}
		}
		return nil
	})
}
