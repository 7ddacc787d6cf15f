package config

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	denyYAML = `---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: deny
  namespace: shop
spec:
  action: DENY
  rules: [{from: [{source: {namespaces: [guests]}}]}]
`
	strictYAML = `---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: strict, namespace: bank}
spec: {mtls: {mode: STRICT}}
`
	tokensYAML = `---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tokens, namespace: shop}
spec:
  jwtRules: [{issuer: a}]
`
	tlsYAML = `---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: tls, namespace: shop}
spec:
  host: pay.example.com
  trafficPolicy: {tls: {mode: SIMPLE}}
`
	routeYAML = `---
# The AuthorizationPolicy is elsewhere.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: route, namespace: shop}
spec: {hosts: [a], http: [{route: [{destination: {host: a}}]}]}
`
	syntaxFault = "  oops: [\n"

	unreadDeny, unreadAnywhere = "?AuthorizationPolicy/shop", "?AuthorizationPolicy/ ?PeerAuthentication/ ?RequestAuthentication/"
	unreadTLS, unreadAnything  = "?DestinationRule/", "?AuthorizationPolicy/ ?DestinationRule/ ?PeerAuthentication/ ?RequestAuthentication/"
)

func spoil(text, old, with string) string { return strings.Replace(text, old, with, 1) }

// effective lists the names of a store's objects, and its fallbacks for unread text after a question mark.
func effective(store *Store) string {
	var all []string
	for _, object := range store.Objects() {
		switch rule, isRule := object.Spec.(*networking.DestinationRule); {
		case object.Unread && object.Ref.Kind == VirtualService.Name: // TestUnreadTextMayHoldServicesAndRoutes has those.
		case object.Unread:
			all = append(all, "?"+object.Ref.Kind+"/"+object.Ref.Namespace)
		case isRule && strings.Contains(object.Ref.Name, " "):
			all = append(all, "?"+object.Ref.Namespace+"/"+rule.GetHost()+"="+rule.GetTrafficPolicy().GetTls().GetMode().String())
		default:
			all = append(all, object.Ref.Name)
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// startOn starts watching a new working directory, after prepare has filled it.
func startOn(t *testing.T, prepare func()) *Store {
	t.Helper()
	t.Chdir(t.TempDir())
	prepare()
	log := slog.New(slog.DiscardHandler)
	store := NewStore(model.NewFindings(log), "local")
	must(t, WatchDir(t.Context(), ".", store, store.findings, log))
	return store
}

func awaitStore(t *testing.T, store *Store, objects, finding string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		got, findings := effective(store), fmt.Sprint(store.findings.List())
		if got == objects && strings.Contains(findings, finding) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("in force: %q with %s\nwant %q with %q", got, findings, objects, finding)
		}
	}
}

func TestTextThatWasNeverReadIsUnknown(t *testing.T) {
	const anyDeny, needsTLS = "?AuthorizationPolicy/", unreadTLS + " ?shop/pay.example.com=ISTIO_MUTUAL"
	for name, c := range map[string]struct{ text, want string }{
		"syntax":                   {denyYAML + syntaxFault, unreadDeny},
		"among valid documents":    {routeYAML + denyYAML + syntaxFault + strictYAML, unreadDeny + " route strict"},
		"two broken":               {denyYAML + syntaxFault + strictYAML + syntaxFault, unreadDeny + " ?PeerAuthentication/bank"},
		"open quote":               {spoil(routeYAML, "[a]", `["a]`) + denyYAML, "deny"},
		"only a route":             {routeYAML + syntaxFault + denyYAML, "deny"},
		"Latin-1":                  {denyYAML + "# caf\xe9\n" + routeYAML, unreadDeny + " route"},
		"UTF-32":                   {strings.Join(strings.Split(denyYAML, ""), "\x00\x00\x00") + "\x00\x00\x00", unreadDeny},
		"zeros":                    {strings.Repeat("\x00", 4096), unreadAnywhere},
		"cut in the first line":    {"apiVers", unreadAnything},
		"cut in the kind":          {strings.Split(denyYAML, "ization")[0], anyDeny},
		"cut before the kind":      {strings.Split(denyYAML, "kind")[0], unreadAnywhere},
		"too large":                {routeYAML + strings.Repeat("#", maxFileBytes), unreadAnywhere},
		"too deep":                 {denyYAML + "status: " + strings.Repeat("[", 70) + strings.Repeat("]", 70), unreadDeny},
		"JSON":                     {`{"kind": "PeerAuthentication", "metadata": {"namespace": "bank", "name": "a"}, "spec": {`, "?PeerAuthentication/bank"},
		"a lost separator":         {routeYAML + spoil(strictYAML, "---", "--"), "?PeerAuthentication/bank ?PeerAuthentication/shop"},
		"a stray separator":        {spoil(denyYAML, "spec:", "---\nspec:"), anyDeny + " deny"},
		"a template":               {spoil(denyYAML, "shop", "{{ .Release.Namespace }}"), anyDeny},
		"a kind from a template":   {"apiVersion: {{ .group }}\nkind: {{ .kind }}\n", unreadAnywhere},
		"no namespace":             {spoil(denyYAML, "  namespace: shop\n", "") + syntaxFault, anyDeny},
		"the namespace's line":     {spoil(denyYAML, "namespace: shop", "namespace shop"), anyDeny},
		"misspelt kind":            {spoil(denyYAML, "Policy", "Polcy"), unreadDeny},
		"misspelt key of the kind": {spoil(strictYAML, "kind", "knid"), "?AuthorizationPolicy/bank ?PeerAuthentication/bank ?RequestAuthentication/bank"},
		"rules for tokens":         {tokensYAML + syntaxFault, "?RequestAuthentication/shop"},
		"no apiVersion":            {spoil(denyYAML, "apiVersion", "apiversion"), unreadDeny},
		"another group":            {spoil(denyYAML, "security.istio.io", "rbac.authorization.k8s.io"), "deny"},
		"faulty name":              {spoil(denyYAML, "name: deny", "name: deny guests"), unreadDeny},
		"faulty namespace":         {spoil(denyYAML, "shop", "shop_1"), anyDeny},
		"misspelt namespace key":   {spoil(denyYAML, "namespace:", "namespce:"), anyDeny},
		"misplaced namespace":      {spoil(denyYAML, "  namespace:", "namespace:"), anyDeny},
		"TLS":                      {tlsYAML + syntaxFault, needsTLS},
		"TLS, misspelt kind":       {spoil(tlsYAML, "Rule", "Rul"), needsTLS},
		"TLS, misspelt host key":   {spoil(tlsYAML, "host", "hots"), needsTLS},
		"TLS, misspelt namespace":  {spoil(tlsYAML, "namespace", "namespce"), needsTLS},
		"TLS, no colon after host": {spoil(tlsYAML, "host:", "host"), unreadTLS},
		"TLS in lower case":        {spoil(tlsYAML, "SIMPLE", "simple") + syntaxFault, needsTLS},
		"a rule without TLS":       {spoil(tlsYAML, "SIMPLE", "DISABLE") + syntaxFault, ""},
		"misspelt kind of a route": {spoil(routeYAML, "VirtualService", "VirtualServce"), ""},
		"a broken ConfigMap":       {"apiVersion: v1\nkind: ConfigMap\ndata: [\n", ""},
		"a list of names":          {"- echo\n- pay\n", ""},
		"Helm's values":            {"mtls: {mode: STRICT}\n", ""},
		"another project's policy": {"apiVersion: policy.example.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: a}\nspec: {targetRef: {}}\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			store := startOn(t, func() { write(t, "a.yaml", c.text) })
			findings := fmt.Sprint(store.findings.List())
			if got := effective(store); got != c.want || strings.Contains(findings, "security rule and has never been read") != strings.Contains(c.want, "?") {
				t.Errorf("in force: %q, want %q; findings: %.600s", got, c.want, findings)
			}
		})
	}
}

func TestAPathThatWasNeverReadIsUnknown(t *testing.T) {
	elsewhere := t.TempDir()
	store := startOn(t, func() {
		must(t, os.Symlink(elsewhere+"/policies", "sub"))
		must(t, os.Symlink("nowhere", "notes.txt"))
		write(t, "empty.yaml", "")
	})
	awaitStore(t, store, unreadAnything, "sub: cannot read it: no such file or directory; it may hold a security rule")
	awaitStore(t, store, unreadAnything, "empty.yaml: the file is empty")
	// What the folder turns out to hold was there at the start.
	write(t, elsewhere+"/policies/a.yaml", denyYAML+syntaxFault)
	write(t, "route.yaml", routeYAML)
	awaitStore(t, store, unreadDeny+" route", "servers in namespace shop is withheld")
	// Neither emptying the file nor renaming it mends it.
	write(t, "sub/a.yaml", "")
	awaitStore(t, store, unreadDeny+" route", "a.yaml: the file is empty")
	write(t, "b.yaml", denyYAML+syntaxFault)
	must(t, os.Remove("sub/a.yaml"))
	awaitStore(t, store, unreadDeny+" route", "may have moved to b.yaml")
	write(t, "b.yaml", denyYAML)
	awaitStore(t, store, "deny route", "")
}

func TestAFaultAfterTheStartWidensAndStopsNothing(t *testing.T) {
	store := startOn(t, func() { write(t, "a.yaml", denyYAML) })
	allow := spoil(spoil(denyYAML, "DENY", "ALLOW"), "name: deny", "name: allow")
	for i, text := range []string{denyYAML + syntaxFault, spoil(denyYAML, "namespace:", "namespce:"), allow + spoil(denyYAML, "Policy", "Polcy")} {
		write(t, "a.yaml", text)
		awaitStore(t, store, "deny", []string{"invalid YAML", "namespce", "Polcy"}[i])
	}
	write(t, "new.yaml", allow+strictYAML+syntaxFault)
	awaitStore(t, store, "deny", "once pilotd starts or restarts with it, the policy of the servers in namespace bank is withheld")

	write(t, "moved.yaml", denyYAML+syntaxFault)
	must(t, os.Remove("a.yaml"))
	awaitStore(t, store, "deny", "may have moved to moved.yaml")
	must(t, os.Remove("moved.yaml"))
	awaitStore(t, store, "", "")
}

func TestADuplicateDoesNotReplaceARefusedPolicyAtTheStart(t *testing.T) {
	store := startOn(t, func() {
		write(t, "a.yaml", spoil(strictYAML, "STRICT", "STRCT"))
		write(t, "b.yaml", spoil(strictYAML, "STRICT", "DISABLE"))
	})
	if got := specText(store.Objects()[0]); got != "{mtls:{mode:STRICT}}" {
		t.Errorf("in force: %s", got)
	}
}

func TestAPolicyThatCannotBeDecodedFailsClosed(t *testing.T) {
	data := `{"spec": {"action": "DENY"}, "status": ` + strings.Repeat("[", 70) + strings.Repeat("]", 70) + "}"
	if got := specText(AuthorizationPolicy.Decode([]byte(data), model.ObjectRef{}).Fallback); got != "{rules:[{}],action:DENY}" {
		t.Errorf("the stand-in is %s", got)
	}
}

func TestAMeshConfigThatHidesItsSecurityIsRefused(t *testing.T) {
	for _, text := range []string{
		"rootNamespce: a", "trustdomain: a", "trustDomainAlias: [a]", "defaultConfig:\n  rootNamespace: a", "mesh: |\n  rootNamespace: a",
		"rootNamespace: a\nrootNamespace: b", "trustDomain: spiffe://a", "trustDomainAliases: ['a, b']",
	} {
		if result := ParseMeshConfig("m.yaml", "c", []byte(text)).Results[0]; result.Object != nil {
			t.Errorf("%q is taken, with %v", text, result.Findings)
		}
	}
}

func TestUnreadTextMayHoldServicesAndRoutes(t *testing.T) {
	for text, want := range map[string]bool{
		routeYAML + syntaxFault: true, spoil(routeYAML, "VirtualService", "VirtualServce"): true, "apiVers": true,
		routeYAML: false, denyYAML + syntaxFault: false, "apiVersion: v1\nkind: ConfigMap\ndata: [\n": false,
	} {
		store := startOn(t, func() { write(t, "a.yaml", text) })
		if got := slices.ContainsFunc(store.Objects(), func(o *Object) bool { return o.Unread && o.Ref.Kind == VirtualService.Name }); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
