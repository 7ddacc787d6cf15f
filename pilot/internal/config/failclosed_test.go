package config

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func parseSpec(kind *Kind, spec string) *Result {
	text := fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: x}, spec: {%s}}", kind.Group, kind.Name, spec)
	return &ParseFile("f.yaml", "local", []byte(text)).Results[0]
}

func specText(object *Object) string {
	if object == nil {
		return "none"
	}
	return strings.NewReplacer(" ", "", `"`, "").Replace(protojson.MarshalOptions{}.Format(object.Spec))
}

func TestARefusedSecurityRuleFailsClosed(t *testing.T) {
	const selector, denyAll = "selector: {matchLabels: {a: b}}, ", "{selector:{matchLabels:{a:b}},rules:[{}],action:DENY}"
	const meshTLS = "{host:a,trafficPolicy:{tls:{mode:ISTIO_MUTUAL}}}"
	for _, c := range []struct {
		kind       *Kind
		spec, want string
	}{
		{AuthorizationPolicy, selector + "rules: [{from: [{source: {principal: [x]}}]}]", "{selector:{matchLabels:{a:b}}}"},
		{AuthorizationPolicy, selector + "rules: [{to: [{operation: {}}]}]", "{selector:{matchLabels:{a:b}}}"},
		{AuthorizationPolicy, selector + "action: DENY, rules: [{from: [{source: {ipBlocks: [10.0.0.0/33]}}]}]", denyAll},
		{AuthorizationPolicy, selector + "action: DENY, rules: [{when: [{key: source.pincipal, values: [x]}]}]", denyAll},
		{AuthorizationPolicy, selector + "action: DENY, rules: [{to: [{operation: {paths: ['/{**}/{*}']}}]}]", denyAll},
		{AuthorizationPolicy, selector + "actoin: DENY, rules: [{}]", denyAll},
		{AuthorizationPolicy, "selector: {matchLabel: {a: b}}, rules: [{}]", "{rules:[{}],action:DENY}"},
		{AuthorizationPolicy, "action: AUDIT, rules: [{to: [{}]}]", "none"},
		{RequestAuthentication, selector + "jwtRules: [{issuer: a, audience: [b]}]", "{selector:{matchLabels:{a:b}}}"},
		{RequestAuthentication, selector + "jwtRules: [{jwksUri: 'file:///keys'}]", "{selector:{matchLabels:{a:b}}}"},
		{RequestAuthentication, "jwtRules: [{audiences: [a]}]", "{}"},
		{RequestAuthentication, "jwtRules: [{issuer: a, fromHeaders: [{name: ':path'}]}]", "{}"},
		{RequestAuthentication, "jwtRules: [{issuer: a, outputClaimToHeaders: [{header: Host, claim: b}]}]", "{}"},
		{RequestAuthentication, "selector: {matchLabel: {a: b}}, jwtRules: [{issuer: a}]", "{}"},
		{RequestAuthentication, "targetRefs: [{kind: Gateway, name: a}], jwtRules: [{}]", "{targetRefs:[{kind:Gateway,name:a}]}"},
		{AuthorizationPolicy, "targetRefs: [{kind: Gateway, title: a}], action: DENY, rules: [{}]", "{rules:[{}],action:DENY}"},
		{Gateway, "servers: [{port: {number: 443, name: a, protocol: HTTPS}, hosts: [a], tls: {mdoe: MUTUAL}}]", "{servers:[{port:{number:443,protocol:HTTPS,name:a},hosts:[a]}]}"},
		{PeerAuthentication, "mtls: {mode: STRCT}", "{mtls:{mode:STRICT}}"},
		{DestinationRule, "host: a, trafficPolicy: {tls: {mdoe: SIMPLE}}", "{host:a,trafficPolicy:{tls:{mode:ISTIO_MUTUAL}}}"},
		{DestinationRule, "host: a, subsets: [{name: '?', trafficPolicy: {tls: {mode: SIMPLE}}}]", "{host:a,trafficPolicy:{tls:{mode:SIMPLE}}}"},
		{AuthorizationPolicy, selector + "action: DENY, rules: [{}], rules: []", denyAll},
		{PeerAuthentication, "}, mtls: {mode: STRICT", "{mtls:{mode:STRICT}}"}, // Beside the spec, not in it.
		{PeerAuthentication, "mtls: {mode: STRICT}, mtls: {}", "{mtls:{mode:STRICT}}"},
		{DestinationRule, "host: a, trafficPolicy: {tsl: {mode: SIMPLE}}", meshTLS},
		{DestinationRule, "host: a, tls: {mode: MUTUAL}", meshTLS},
		{DestinationRule, "host: a, trafficPolicy: [{tls: {mode: SIMPLE}}]", meshTLS},
		{DestinationRule, "host: a, trafficPolicy: {portLevelSettings: {tls: {mode: SIMPLE}}}", meshTLS},
		{DestinationRule, "host: a, trafficPolicy: {tls: {mode: SIMPLE}}, trafficPolicy: {}", meshTLS},
		{DestinationRule, "host: a, exportTo: ['?'], trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}", meshTLS},
		{DestinationRule, "host: a, subsets: [{name: '?'}]", "none"},
		{Sidecar, "workloadSelector: {labels: {a: b}}, egress: [{hosts: [x]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}",
			"{workloadSelector:{labels:{a:b}},outboundTrafficPolicy:{}}"},
		{Sidecar, "outboundTraficPolicy: {mode: REGISTRY_ONLY}", "{outboundTrafficPolicy:{}}"},
		{Sidecar, "outboundTrafficPolicy: {mode: REGISTRY}", "{outboundTrafficPolicy:{}}"},
		{Sidecar, "egress: [{hosts: [x]}]", "none"},
	} {
		if result := parseSpec(c.kind, c.spec); result.Object != nil || specText(result.Fallback) != c.want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", c.spec, specText(result.Fallback), result.Findings, c.want)
		}
	}
}

func TestAValidVersionBeatsAStandIn(t *testing.T) {
	store := NewStore(model.NewFindings(slog.New(slog.DiscardHandler)), "local")
	var effective []string
	store.Observe(func(changes []Change) { effective = append(effective, specText(changes[0].New)) })
	for _, mode := range []string{"TYPO", "DISABLE", "TYPO"} {
		result := parseSpec(PeerAuthentication, "mtls: {mode: "+mode+"}")
		store.apply(update{results: map[Key][]*Result{keyOf(result.Ref): {result}}})
	}
	if got := fmt.Sprint(effective); got != "[{mtls:{mode:STRICT}} {mtls:{mode:DISABLE}}]" {
		t.Errorf("in force, in turn: %s", got)
	}
}

func TestAnAdmittedEditThatCannotBeServedFailsClosed(t *testing.T) {
	const denySome = `"action": "DENY", "rules": [{"to": [{"operation": {"ports": ["1"]}}]}`
	const simple, laterPolicy = `"tls": {"mode": "SIMPLE"}`, `"loadBalancer": {"simple": "LATER"}`
	rule := func(policy string) string {
		return `"host": "a", "subsets": [{"name": "b"}], "trafficPolicy": {` + policy + "}"
	}
	for _, c := range []struct {
		kind                *Kind
		before, after, want string
	}{
		{AuthorizationPolicy, denySome + "]", denySome + `, {"later": true}]`, "{rules:[{}],action:DENY}"},
		{AuthorizationPolicy, denySome + "]", denySome + `, {"to": [{}]}]`, "{rules:[{to:[{operation:{ports:[1]}}]}],action:DENY}"},
		{PeerAuthentication, `"mtls": {"mode": "DISABLE"}`, `"mtls": {"mode": "LATER"}`, "{mtls:{mode:STRICT}}"},
		{DestinationRule, rule(""), rule(simple + "," + laterPolicy), "{host:a,trafficPolicy:{tls:{mode:SIMPLE}}}"},
		{DestinationRule, rule(simple), rule(simple + "," + laterPolicy), "{host:a,trafficPolicy:{tls:{mode:SIMPLE}},subsets:[{name:b}]}"},
	} {
		store := NewStore(model.NewFindings(slog.New(slog.DiscardHandler)), "local")
		for _, spec := range []string{c.before, c.after} {
			result := c.kind.Decode([]byte(`{"spec": {`+spec+"}}"), model.ObjectRef{})
			store.apply(update{results: map[Key][]*Result{keyOf(result.Ref): {&result}}})
		}
		if got := specText(store.Objects()[0]); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.after, got, c.want)
		}
	}
}

func TestAGatewaysRefusedPolicyClosesOnlyThatGateway(t *testing.T) {
	result := parseSpec(AuthorizationPolicy, "targetRefs: [{kind: Gateway, name: a, later: b}], action: DENY, rules: [{}]")
	if got := specText(result.Fallback); got != "{targetRefs:[{kind:Gateway,name:a}],rules:[{}],action:DENY}" {
		t.Errorf("the stand-in is %s", got)
	}
}

func TestPoliciesThatMayNotBeListedAreUnknown(t *testing.T) {
	findings := model.NewFindings(slog.New(slog.DiscardHandler))
	store := NewStore(findings, "local")
	store.apply(RequestAuthentication.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Complete: true, Forbidden: true}))
	if got := effective(store); got != "?RequestAuthentication/" || !strings.Contains(fmt.Sprint(findings.List()), "may not list requestauthentications") {
		t.Errorf("in force: %q, with %v", got, findings.List())
	}
	store.apply(RequestAuthentication.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Complete: true}))
	if got := effective(store); got != "" || len(findings.List()) > 0 {
		t.Errorf("once they are listed, in force: %q, with %v", got, findings.List())
	}
	store.apply(Telemetry.decodeUpdate("local", 1, kubeclient.Update[[]byte]{Complete: true, Forbidden: true}))
	if got := effective(store); got != "" || !strings.Contains(fmt.Sprint(findings.List()), "may not list telemetries") {
		t.Errorf("without Telemetry, in force: %q, with %v", got, findings.List())
	}
}
