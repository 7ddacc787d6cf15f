package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// The calls that each policy is tried with.
const (
	// byAlice is from the server's namespace.
	byAlice = "a"
	// byAdmin is Alice's too, with another method and the header x-role.
	byAdmin = "m"
	// byBob is from another namespace, under a short name.
	byBob = "b"

	byAnyone = byAlice + byAdmin + byBob
)

// policyBench tries policies one after another on one server.
type policyBench struct {
	*guardedMesh
	t      *testing.T
	server *lab.Backend
	calls  map[string]*lab.Client
	// expand fills in the names that differ between runs.
	expand *strings.Replacer
}

func newPolicyBench(t *testing.T, mode string) *policyBench {
	t.Helper()
	m, other := newGuardedMesh(t), lab.NewNamespace(t)
	m.ns.Apply(guardRule("PeerAuthentication", "mode", "mtls: {mode: "+mode+"}"))
	alice := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "alice"})
	bob := other.StartWorkload(m.pilot, lab.WorkloadOptions{ServiceAccount: "bob"})
	b := &policyBench{guardedMesh: m, t: t, server: m.startEcho().Serve(lab.Port)}
	m.ns.Deploy("echo", b.server)
	client := alice.Dial(m.ns.Target("echo"))
	b.calls = map[string]*lab.Client{
		byAlice: client, byAdmin: client.WithMethod(echo.Cacheable).WithHeaders("x-role", "admin"), byBob: bob.Dial("echo." + m.ns.Name + ":7070"),
	}
	b.expand = strings.NewReplacer("$HOME", m.ns.Name, "$AWAY", other.Name, "$BOB", bob.IPs[0].String(), "$SERVER", b.server.IP().String())
	for _, client := range b.calls {
		client.Expect(b.server)
	}
	return b
}

// expect applies policies, checks which calls get through, and removes the policies again.
// A marker is made last and removed last. Policies arrive in order, so the marker's call is
// denied only once they are in force, provided that none but the last denies Alice.
func (b *policyBench) expect(in *lab.Namespace, want string, policies ...string) {
	b.t.Helper()
	marked := b.calls[byAlice].WithHeaders("x-marker", "on")
	for i, policy := range policies {
		in.Apply(strings.Replace(b.expand.Replace(policy), "$NAME", fmt.Sprint("policy", i), 1))
	}
	b.ns.Apply(guardRule("AuthorizationPolicy", "marker", "action: DENY, rules: [{when: [{key: 'request.headers[x-marker]', values: ['on']}]}]"))
	marked.ExpectCode(codes.PermissionDenied)
	got := ""
	for name := range strings.SplitSeq(byAnyone, "") {
		if _, err := b.calls[name].Call(); err == nil {
			got += name
		} else if status.Code(err) != codes.PermissionDenied {
			b.t.Errorf("%s\ncall %s: %v", policies, name, err)
		}
	}
	if got != want {
		b.t.Errorf("%s\nlets through %q, want %q", policies, got, want)
	}
	for i := range policies {
		in.Delete("AuthorizationPolicy", fmt.Sprint("policy", i))
	}
	b.calls[byAlice].ExpectCode(codes.OK)
	marked.ExpectCode(codes.PermissionDenied)
	b.ns.Delete("AuthorizationPolicy", "marker")
	marked.ExpectCode(codes.OK)
}

func policyOf(spec string) string { return guardRule("AuthorizationPolicy", "$NAME", spec) }

func allCallsBut(calls string) string {
	return strings.Join(strings.FieldsFunc(byAnyone, func(r rune) bool { return strings.ContainsRune(calls, r) }), "")
}

// ruleOn writes a rule that tests a source's field, an operation's, or a condition's key.
func ruleOn(part, field, value string, negated bool) string {
	key := ""
	if part == "when" {
		key, field = field, "values"
	}
	if negated {
		field = "not" + strings.ToUpper(field[:1]) + field[1:]
	}
	test := fmt.Sprintf("%s: [%q]", field, value)
	return "rules: [{" + map[string]string{
		"from": "from: [{source: {" + test + "}}]", "to": "to: [{operation: {" + test + "}}]", "when": "when: [{key: '" + key + "', " + test + "}]",
	}[part] + "}]"
}

func TestAuthorizationByEachAttribute(t *testing.T) {
	t.Parallel()
	b := newPolicyBench(t, "STRICT")
	connections := b.server.Connections()
	for _, row := range []struct{ part, field, value, matches string }{
		{"from", "principals", "cluster.local/ns/$AWAY/sa/bob", byBob},
		{"from", "principals", "cluster.local/ns/$HOME/*", byAlice + byAdmin},
		{"from", "principals", "*/sa/bob", byBob},
		{"from", "principals", "*", byAnyone},
		{"from", "principals", "old.example/ns/$AWAY/sa/bob", byBob},
		{"from", "principals", "*.example/ns/$AWAY/sa/bob", byBob},
		{"from", "principals", "old*/ns/$AWAY/sa/bob", byBob},
		{"from", "principals", "*.other/ns/$AWAY/sa/bob", ""},
		{"from", "principals", "foreign.example/ns/$AWAY/sa/bob", ""},
		{"from", "namespaces", "$AWAY", byBob},
		{"from", "serviceAccounts", "alice", byAlice + byAdmin},
		{"from", "serviceAccounts", "$AWAY/bob", byBob},
		{"from", "trustDomains", "old.example", byAnyone},
		{"from", "trustDomains", "cluster", ""},
		{"from", "ipBlocks", "$BOB/32", byBob},
		{"from", "remoteIpBlocks", "$BOB", byBob},
		{"to", "hosts", "ECHO.$HOME:7070", byBob},
		{"to", "ports", "7070", byAnyone},
		{"to", "ports", "7071", ""},
		{"to", "methods", "POST", byAnyone},
		{"to", "methods", "GET", ""},
		{"to", "paths", echo.Cacheable, byAdmin},
		{"to", "paths", "*/UnaryCall", byAlice + byBob},
		{"to", "paths", "/{*}/CacheableUnaryCall", byAdmin},
		{"to", "paths", "/grpc.testing.TestService/{**}", byAnyone},
		{"when", "request.headers[X-Role]", "adm*", byAdmin},
		{"when", "request.headers[x-role]", "*", byAdmin},
		{"when", "source.namespace", "$AWAY", byBob},
		{"when", "destination.ip", "$SERVER", byAnyone},
	} {
		plain, negated := ruleOn(row.part, row.field, row.value, false), ruleOn(row.part, row.field, row.value, true)
		b.expect(b.ns, row.matches, policyOf(plain))
		b.expect(b.ns, allCallsBut(row.matches), policyOf(negated))
		b.expect(b.ns, allCallsBut(row.matches), policyOf("action: DENY, "+plain))
		b.expect(b.ns, row.matches, policyOf("action: DENY, "+negated))
	}
	if now := b.server.Connections(); now != connections {
		t.Errorf("the edits made clients open %d more connections", now-connections)
	}
	expectNoRejection(t, b.pilot)
}

func TestAuthorizationActionsScopesAndFaults(t *testing.T) {
	t.Parallel()
	b := newPolicyBench(t, "STRICT")
	const (
		ofBob, ofAdmin = "from: [{source: {namespaces: [$AWAY]}}]", "to: [{operation: {paths: ['*/CacheableUnaryCall']}}]"
		denyBob        = "action: DENY, rules: [{" + ofBob + "}]"
		claim          = "when: [{key: 'request.auth.claims[iss]', values: [a]}]"
		custom         = "action: CUSTOM, provider: {name: guard}, rules: [{" + ofAdmin + "}]"
	)
	for spec, want := range map[string]string{
		"":            "",
		"rules: [{}]": byAnyone,
		"rules: [{" + ofBob + "}, {" + ofAdmin + "}]":       byAdmin + byBob,
		"rules: [{" + ofBob + ", " + ofAdmin + "}]":         "",
		"selector: {matchLabels: {app: echo}}, " + denyBob:  byAlice + byAdmin,
		"selector: {matchLabels: {app: other}}, " + denyBob: byAnyone,
		"action: AUDIT, rules: [{" + ofBob + "}]":           byAnyone,
		custom: byAlice + byBob,
		"rules: [{" + claim + "}, {" + ofBob + "}]":                         byBob,
		"action: DENY, rules: [{" + ofBob + ", " + claim + "}]":             byAlice + byAdmin,
		ruleOn("from", "ipBlocks", "10.0.0.0/33", true):                     "",
		"action: DENY, " + ruleOn("from", "ipBlocks", "10.0.0.0/33", false): "",
	} {
		b.expect(b.ns, want, policyOf(spec))
		b.expect(b.root, want, policyOf(spec))
	}
	for _, negated := range []bool{false, true} {
		for _, rule := range []string{
			ruleOn("from", "requestPrincipals", "*", negated), ruleOn("when", "request.auth.claims[iss]", "a", negated),
			ruleOn("when", "connection.sni", "a", negated), ruleOn("when", "request.headers[grpc-timeout]", "1S", negated),
		} {
			b.expect(b.ns, "", policyOf(rule))
			b.expect(b.ns, "", policyOf("action: DENY, "+rule))
		}
	}
	// Istio knows no alias in a part of a principal. Where that would let more through, pilotd does.
	const partial = "old.example/ns/$AWAY/*"
	b.expect(b.ns, "", policyOf(ruleOn("from", "principals", partial, false)))
	b.expect(b.ns, "", policyOf("action: DENY, "+ruleOn("from", "principals", partial, true)))
	b.expect(b.ns, byAlice+byAdmin, policyOf("action: DENY, "+ruleOn("from", "principals", partial, false)))
	b.expect(b.ns, byAdmin, policyOf("rules: [{from: [{source: {namespaces: [$AWAY]}}, {source: {namespaces: [$HOME]}}], "+
		"when: [{key: source.serviceAccount, values: [alice]}, {key: 'request.headers[x-role]', values: [admin]}]}]"))
	b.expect(b.ns, byAlice+byAdmin, policyOf("rules: [{}]"), policyOf(denyBob))
	b.expect(b.ns, byAnyone, policyOf("rules: [{}]"), policyOf(""))
	b.expect(lab.NewNamespace(t), byAnyone, policyOf(""))
	for _, spec := range []string{"", denyBob} {
		b.expect(b.ns, byAnyone, strings.Replace(policyOf(spec), "$NAME", "$NAME, annotations: {istio.io/dry-run: 'true'}", 1))
	}

	b.ns.Apply(guardRule("AuthorizationPolicy", "custom", custom))
	b.ns.Apply(guardRule("RequestAuthentication", "jwt", "jwtRules: [{issuer: a}]"))
	b.pilot.ExpectBody("/debug/findings", "there is no service "+b.ns.Host("guard"), "cannot call an authorization provider", "no token is checked")
	expectNoRejection(t, b.pilot)
}

func TestAPlaintextCallerNeverPassesForAnother(t *testing.T) {
	t.Parallel()
	b := newPolicyBench(t, "PERMISSIVE")
	for _, negated := range []bool{false, true} {
		rule := ruleOn("from", "namespaces", "$AWAY", negated)
		b.expect(b.ns, "", policyOf(rule))
		b.expect(b.ns, "", policyOf("action: DENY, "+rule))
	}
	b.expect(b.ns, byAlice+byAdmin, policyOf("action: DENY, rules: [{from: [{source: {namespaces: [a], ipBlocks: [$BOB]}}]}]"))
	b.expect(b.ns, byBob, policyOf(ruleOn("from", "ipBlocks", "$BOB", false)))
	expectNoRejection(t, b.pilot)
}
