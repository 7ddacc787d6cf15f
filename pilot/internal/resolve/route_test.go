package resolve_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

func vs(namespace, name, spec string) string {
	return rule(config.VirtualService, namespace, name, spec)
}

// routesOf dials a target and writes each rule as "NAME PATH HEADERS>TARGETS".
func routesOf(r resolve.Resolver, target string) string {
	listener, ok := r.Resolve(xds.Listener, target).(resolve.Listener)
	if !ok {
		return "no listener"
	}
	var lines []string
	for rule := range r.Resolve(xds.Route, listener.Route.String()).(resolve.RouteConfig).Rules.All() {
		line := rule.Name + rule.Match.Path.Value
		for h := range rule.Match.Headers.All() {
			line += map[bool]string{false: " ", true: " !"}[h.Invert] + h.Name + "=" + h.Value
		}
		if rule.Timeout.Get() > 0 {
			line += " " + rule.Timeout.Get().String()
		}
		for t := range rule.Targets.All() {
			host, _, _ := strings.Cut(t.Cluster.Host, ".")
			line += fmt.Sprintf(">%s:%d%s*%d", host, t.Cluster.Port, t.Cluster.Subset, t.Weight)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func TestRoutes(t *testing.T) {
	const toPay = "route: [{destination: {host: pay}}]"
	services := catalog{kubeService("echo", "shop", 80, 81), kubeService("pay", "shop", 90), kubeService("pay", "bank", 91)}
	subsets := rule(config.DestinationRule, "shop", "echo", "host: echo, subsets: [{name: v1}]")
	echo := func(http string) []string { return []string{vs("shop", "echo", "hosts: [echo], http: ["+http+"]")} }
	for name, c := range map[string]struct {
		rules []string
		dial  string
		want  string
	}{
		"weights, and missing destinations": {
			rules: echo(`{route: [{destination: {host: echo, subset: v1}, weight: 5}, {destination: {host: pay}, weight: 0},
				{destination: {host: echo, subset: v2}, weight: 3}, {destination: {host: gone}, weight: 2}]}`),
			want: ">echo:80v1*5>BlackHoleCluster:0*5",
		},
		"conditions on the client": {
			rules: echo(`{name: a, match: [{port: 81}, {sourceNamespace: bank}, {sourceLabels: {app: db}}, {gateways: [edge]}], ` + toPay + `},
				{name: b, match: [{port: 80, sourceNamespace: shop, sourceLabels: {app: web}}], ` + toPay + `}`),
			want: "b>pay:90*1",
		},
		"nothing for this client leaves the default": {rules: echo("{match: [{port: 81}], " + toPay + "}"), want: "default>echo:80*1"},
		"withoutHeaders matches an absent header too": {
			rules: echo("{match: [{headers: {A: {exact: x}}, withoutHeaders: {b: {prefix: y}, c: {}}}], " + toPay + "}"),
			want:  " a=x !b= !c=>pay:90*1;  a=x !b=y !c=>pay:90*1",
		},
		"what no call can meet is left out": {
			rules: echo(`{match: [{queryParams: {q: {exact: x}}}, {method: {exact: GET}}, {method: {regex: "P.*"}, uri: {exact: /p}}], ` + toPay + "}"),
			want:  "/p>pay:90*1",
		},
		"a delegate narrows, inherits, and resolves names at home": {
			rules: append(echo(`{match: [{uri: {prefix: /a}, headers: {h: {exact: v}}}], timeout: 1s, delegate: {name: d, namespace: bank}},
				{match: [{uri: {prefix: /z}}], delegate: {name: gone}}`),
				vs("bank", "d", `http: [{match: [{uri: {prefix: /a/b}}, {uri: {prefix: /c}}], timeout: 2s, `+toPay+`}, {`+toPay+`}]`)),
			want: "/a/b h=v 2s>pay:91*1; /a h=v 1s>pay:91*1; /z>BlackHoleCluster:0*1",
		},
		"a host without a service": {
			rules: []string{vs("shop", "v", `hosts: ["*.example.com"], http: [{`+toPay+`}]`)}, dial: "api.example.com", want: ">pay:90*1",
		},
		"a gateway's rule is not the mesh's": {
			rules: []string{vs("shop", "v", "hosts: [echo], gateways: [edge], http: [{"+toPay+"}]")}, want: "default>echo:80*1",
		},
		"a Sidecar hides a service": {
			rules: []string{rule(config.Sidecar, "istio-system", "s", `egress: [{hosts: ["./*"]}]`)}, dial: "pay.bank", want: "no listener",
		},
	} {
		client := model.Proxy{Proxyless: true, Namespace: "shop", Workload: model.Workload{Labels: model.NewLabels(map[string]string{"app": "web"})}}
		if c.dial == "" {
			c.dial = "echo:80"
		}
		if got := routesOf(services.withRules(t, "", append(c.rules, subsets)...).as(client), c.dial); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestWhichVirtualServiceAClientGets(t *testing.T) {
	named := func(namespace, name, host, exportTo string) string {
		return vs(namespace, name, fmt.Sprintf("hosts: [%q], exportTo: [%s], http: [{route: [{destination: {host: x}}]}]", host, exportTo))
	}
	host := kubeService("echo", "shop").Host
	mesh := catalog{}.withRules(t, "",
		named("a", "1-oldest", host, ""), named("b", "2-own", host, ""), named("c", "3-private", host, "., d"),
		named("d", "4-own", host, ""), named("e", "0-wildcard", "*.local", "."),
	)
	for from, want := range map[string]string{"any": "1-oldest", "b": "2-own", "c": "3-private", "d": "3-private", "e": "1-oldest"} {
		if got, _ := mesh.as(model.Proxy{Namespace: from}).RouteSetFor(mesh.HostConfig(host)); got.Ref.Name != want {
			t.Errorf("from %s: got %s, want %s", from, got.Ref.Name, want)
		}
	}
}

func TestSubsetAndPortPolicies(t *testing.T) {
	r := catalog{kubeService("echo", "shop", 80, 81)}.withRules(t, "", rule(config.DestinationRule, "shop", "echo", `host: echo,
		trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST}, outlierDetection: {}, portLevelSettings: [{port: {number: 81}, loadBalancer: {simple: RANDOM}}]},
		subsets: [{name: v1, trafficPolicy: {loadBalancer: {consistentHash: {httpHeaderName: k, maglev: {}}}}}]`)).as(model.Proxy{})
	names := r.WildcardNames(xds.Cluster, "echo.shop.svc.cluster.local")
	var got []string
	for _, name := range names {
		policy := r.Resolve(xds.Cluster, name).(resolve.Cluster).Policy
		got = append(got, fmt.Sprint(gen.LoweringFor(true).Policy(policy).Algorithm(), policy.Algorithm(), policy.Outlier.IsSet()))
	}
	want := []string{
		fmt.Sprint(ir.LeastRequest, ir.LeastRequest, true), fmt.Sprint(ir.RingHash, ir.Maglev, true),
		fmt.Sprint(ir.RoundRobin, ir.Random, false), fmt.Sprint(ir.RingHash, ir.Maglev, false),
	}
	if !slices.Equal(got, want) {
		t.Errorf("%v have %q, want %q", names, got, want)
	}
}
