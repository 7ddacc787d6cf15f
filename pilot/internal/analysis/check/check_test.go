package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func object(kind, id, spec string) string {
	namespace, name, _ := strings.Cut(id, "/")
	version := "networking.istio.io/v1"
	if kind == "Service" {
		version = "v1"
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", version, kind, name, namespace, spec)
}

func vs(id, spec string) string { return object("VirtualService", id, spec) }
func dr(id, spec string) string { return object("DestinationRule", id, spec) }

func routeTo(destination string) string {
	return vs("shop/r", "hosts: [echo], http: [{route: [{destination: {"+destination+"}}]}]")
}

// matches gives each match a route of its own.
func matches(all ...string) string {
	var routes string
	for _, match := range all {
		routes += "{match: [{" + match + "}], " + toEcho + "},"
	}
	return vs("shop/r", "hosts: [echo], http: ["+routes+"]")
}

const (
	toEcho = "route: [{destination: {host: " + echo + "}}]"
	echo   = "echo.shop.svc.cluster.local"
	routes = "hosts: [" + echo + "], http: [{" + toEcho + "}]"
)

var (
	services = object("Service", "shop/echo", "ports: [{name: grpc, port: 7070}]") +
		object("Service", "shop/multi", "ports: [{name: grpc-a, port: 1}, {name: b, appProtocol: grpc, port: 2}]")
	subsets = dr("shop/d", "host: echo, subsets: [{name: stable}]")
)

func run(text string) Report {
	return Run(Options{Settings: resolve.Settings{Domain: "cluster.local", Namespace: "istio-system"}, Paths: []string{"-"}, Stdin: strings.NewReader(text)})
}

// expect wants a line for each pattern, in which "…" stands for any text.
func expect(t *testing.T, text string, patterns ...string) {
	t.Helper()
	var out strings.Builder
	report := run(text)
	if err := report.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	ok := len(report.Findings) == len(patterns)
	for _, pattern := range patterns {
		ok = ok && slices.ContainsFunc(strings.Split(out.String(), "\n"), func(line string) (found bool) {
			for part := range strings.SplitSeq(pattern, "…") {
				_, line, found = strings.Cut(line, part)
				if !found {
					break
				}
			}
			return found
		})
	}
	if !ok {
		t.Errorf("got\n%swant %q", &out, patterns)
	}
}

func TestDestinations(t *testing.T) {
	expect(t, services+subsets+routeTo("host: echo, subset: stable"))
	expect(t, services+subsets+routeTo("host: echo, subset: stabel"), `:20: error…destination.subset…did you mean "stable"…fail at once`)
	expect(t, services+routeTo("host: ecko"), `error…no service ecko.shop.svc.cluster.local (did you mean "echo"?)`)
	expect(t, services+routeTo("host: echo.shop"), `error…did you mean "`+echo)
	expect(t, services+routeTo("host: echo, port: {number: 80}"), "error…no port 80 (it has 7070)")
	expect(t, services+routeTo("host: multi"), "error…dialled port…no port 7070 (it has 1, 2)")
	expect(t, services+vs("shop/r", "hosts: [multi], http: [{route: [{destination: {host: multi}}]}]"))
	expect(t, services+vs("shop/r", "hosts: [api.example.com], http: [{route: [{destination: {host: multi}}]}]"), "warning…may be none")
	private := dr("shop/d", "host: echo, exportTo: [.], subsets: [{name: stable}]")
	expect(t, services+private+routeTo("host: echo, subset: stable"), "warning…DestinationRule shop/d…all clients but those in namespace shop")
	expect(t, services+private+vs("shop/r", "hosts: [echo], exportTo: [.], http: [{route: [{destination: {host: echo, subset: stable}}]}]"))
	expect(t, services+vs("shop/r", "hosts: [echo], http: [{route: [{weight: 1, destination: {host: echo}}, {destination: {host: next}}]}]"),
		"warning…once it has a weight")
}

func TestWithoutServicesHostsAreMentionedOnce(t *testing.T) {
	const once = "warning: these hosts…could not be checked: " + echo
	expect(t, subsets+routeTo("host: other"), once+", other.shop")
	expect(t, subsets+routeTo("host: echo, subset: v2"), once, "error…subset")
	expect(t, routeTo("host: echo, subset: v2"), once, "warning…subset")
	expect(t, services+routeTo("host: pay.bank.svc.cluster.local"), "could not be checked: pay.bank")
}

func TestDelegates(t *testing.T) {
	root := vs("shop/root", "hosts: [echo], http: [{match: [{uri: {prefix: /a}}, {uri: {prefix: /b}}], delegate: {name: leaf, namespace: team}}]")
	leaf := func(path, more string) string {
		return vs("team/leaf", more+"http: [{match: [{uri: {prefix: "+path+"}}], "+toEcho+"}]")
	}
	expect(t, services+root+leaf("/b/x", ""))
	expect(t, services+root, "error…no VirtualService \"team/leaf\"")
	expect(t, services+root+leaf("/a", "exportTo: [.], "), "error…not exported to namespace shop")
	expect(t, services+root+leaf("/c", ""), "warning: VirtualService team/leaf: spec.http[0].match[0]: its path is not within")
	expect(t, services+leaf("/a", ""), "warning…delegates to it")
}

func TestMatches(t *testing.T) {
	for _, pair := range [][2]string{
		{"uri: {prefix: /}", "uri: {regex: a.*}"},
		{"uri: {prefix: /A}, ignoreUriCase: true", "uri: {exact: /ab}"},
		{"headers: {a: {prefix: x}}", "headers: {A: {exact: xy}, b: {}}"},
		{"withoutHeaders: {a: {exact: x}}", "withoutHeaders: {a: {}}"},
		{"sourceLabels: {a: b}", "sourceLabels: {a: b}, port: 7070, sourceNamespace: x"},
	} {
		expect(t, services+matches(pair[0], pair[1]), "warning…spec.http[1].match[0]: spec.http[0].match[0] comes first")
		expect(t, services+matches(pair[1], pair[0]))
	}
	expect(t, services+matches("uri: {prefix: /a}", "uri: {prefix: /a}, ignoreUriCase: true"))
	expect(t, services+matches("method: {exact: GET}", "queryParams: {a: {}}", "headers: {a-bin: {}}", "method: {exact: POST}"),
		"method…no call matches", "queryParams…no call matches", "a-bin…no call matches")
}

func TestRivals(t *testing.T) {
	expect(t, services+vs("shop/a", routes)+vs("shop/b", routes), "VirtualService shop/b…shop/a also routes…for all clients")
	expect(t, services+vs("shop/a", routes)+vs("web/b", routes),
		"warning: VirtualService shop/a…for clients in namespace web", "warning: VirtualService web/b…all clients but those in namespace web")
	expect(t, services+vs("shop/a", routes)+vs("web/b", "exportTo: [.], "+routes))
	policy := "host: " + echo + ", trafficPolicy: {}, subsets: [{name: v1}]"
	expect(t, services+dr("shop/a", policy)+dr("shop/b", policy), "shop/b: spec.trafficPolicy…shop/a", "shop/b: spec.subsets[0]…shop/a")
	expect(t, services+dr("shop/a", policy)+dr("web/b", policy)+dr("shop/c", policy+", workloadSelector: {matchLabels: {a: b}}"))
	expect(t, services+dr("shop/a", policy)+dr("istio-system/b", policy), "istio-system/b…shop/a also covers…no effect")
	expect(t, services+dr("web/a", "host: nosuch.example.com"), "warning…no service nosuch.example.com")
	sidecar := func(name, spec string) string { return object("Sidecar", "shop/"+name, spec) }
	expect(t, sidecar("a", "")+sidecar("b", "")+sidecar("c", "workloadSelector: {labels: {a: b}}")+sidecar("d", "workloadSelector: {labels: {a: b, c: d}}"),
		"Sidecar shop/b…shop/a", "Sidecar shop/d…shop/c")
}

func TestServices(t *testing.T) {
	expect(t, object("Service", "shop/a", "ports: [{name: dns, port: 53, protocol: UDP},\n {name: api, port: 80}]"), ":6: warning: Service shop/a: spec.ports[1]: port 80")
	expect(t, object("Service", "shop/a", "ports: [{port: eighty}]"), "error: Service shop/a: spec.ports…port")
	labelled := func(label string) string {
		return strings.Replace(services, "name: echo", "labels: {"+label+"}, name: echo", 1)
	}
	expect(t, labelled("istio.io/persistent-session: id"))
	expect(t, labelled("istio.io/persistent-session: a b"), "not a cookie name")
	expect(t, labelled("istio.io/persistent-session-header: id"), "only by cookie")
	expect(t, object("ServiceEntry", "shop/e", "hosts: [a.example], resolution: DNS, ports: [{number: 1}], endpoints: [{address: b.example}, {address: c.example}]"),
		"warning…fail over")
}

func TestOutputHasNoControlCharacters(t *testing.T) {
	const name = "a\x1b[2J\u009b\u202e\x7f\n\U000e0001.yaml"
	report := Report{Findings: []model.Finding{{Object: model.ObjectRef{File: name}}}}
	var text, encoded strings.Builder
	if report.WriteText(&text) != nil || report.WriteJSON(&encoded) != nil {
		t.Fatal("cannot write")
	}
	if all := text.String() + encoded.String(); strings.ContainsFunc(all, func(c rune) bool { return c > '~' || c < ' ' && c != '\n' }) || strings.Count(text.String(), "\n") != 2 {
		t.Errorf("got %q", all)
	}
	var decoded []model.Finding
	if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || !slices.Equal(decoded, report.Findings) {
		t.Errorf("the JSON reads back as %v, %v", decoded, err)
	}
}

func BenchmarkCheckOf10000Services(b *testing.B) {
	var text strings.Builder
	for i := range 10_000 {
		id, name := fmt.Sprintf("n%d/s%d", i%100, i), fmt.Sprintf("s%d", i)
		text.WriteString(object("Service", id, "ports: [{name: grpc, port: 80}]"))
		if i < 1000 {
			text.WriteString(dr(id, "host: "+name+", subsets: [{name: v1}]"))
			text.WriteString(vs(id, "hosts: ["+name+"], http: [{route: [{destination: {host: "+name+", subset: v1}}]}]"))
		}
	}
	for b.Loop() {
		if report := run(text.String()); len(report.Findings) > 0 {
			b.Fatal(report.Findings[0])
		}
	}
}

func TestARouteHasOneHashKey(t *testing.T) {
	hashing := func(name, header string) string {
		return "{name: " + name + ", trafficPolicy: {loadBalancer: {consistentHash: {httpHeaderName: " + header + "}}}}"
	}
	split := vs("shop/r", "hosts: [echo], http: [{route: [{destination: {host: echo, subset: a}, weight: 1}, {destination: {host: echo, subset: b}, weight: 1}]}]")
	expect(t, services+split+dr("shop/d", "host: echo, subsets: ["+hashing("a", "x")+", "+hashing("b", "x")+"]"))
	expect(t, services+split+dr("shop/d", "host: echo, subsets: ["+hashing("a", "x")+", "+hashing("b", "y")+"]"), "warning…route[1]…one hash key")
}
