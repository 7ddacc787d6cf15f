package resolve_test

import (
	"fmt"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// ruledMesh is a catalog with rules.
type ruledMesh struct {
	services catalog
	rules    *resolve.ConfigIndex
}

func (m ruledMesh) HostConfig(host string) resolve.HostConfig {
	return m.rules.HostConfig(host, m.services.HostConfig(host).Services)
}

func (m ruledMesh) as(client model.Proxy) resolve.Resolver {
	return resolve.Resolver{Catalog: m.services.under(m.rules), Client: client.Track(), Lowering: gen.LoweringFor(client.Proxyless)}
}

// withRules takes a MeshConfig and objects made by rule.
func (c catalog) withRules(t *testing.T, meshConfig string, documents ...string) ruledMesh {
	t.Helper()
	results := config.ParseMeshConfig("mesh", "east", []byte(meshConfig)).Results
	for _, document := range documents {
		file := config.ParseFile("rules.yaml", "east", []byte(document))
		if len(file.Results) != 1 {
			t.Fatalf("%s: %v", document, file.Findings)
		}
		results = append(results, file.Results...)
	}
	var objects []*config.Object
	for _, result := range results {
		if result.Object == nil {
			t.Fatal(result.Findings)
		}
		objects = append(objects, result.Object)
	}
	return ruledMesh{c, indexOf(objects)}
}

func rule(kind *config.Kind, namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}", kind.Group, kind.Name, namespace, name, spec)
}

const echoCluster = "outbound|80||echo.shop.svc.cluster.local"

func TestWhichPreferenceApplies(t *testing.T) {
	byZone := model.ListOf(resolve.Label{model.RegionLabel, "r"}, resolve.Label{model.ZoneLabel, "z"})
	here := model.ParseLocality("r/z/s")
	for name, c := range map[string]struct {
		distribution model.Distribution
		mesh, policy string
		want         resolve.Preference
	}{
		"none by default":               {},
		"outlier detection turns it on": {policy: "outlierDetection: {}", want: resolve.Preference{From: here}},
		"unless the mesh says no":       {mesh: "localityLbSetting: {enabled: false}", policy: "outlierDetection: {}"},
		"the mesh's":                    {mesh: "localityLbSetting: {failover: [{from: r, to: q}]}", want: resolve.Preference{From: here, FailoverRegion: "q"}},
		"the service's before the mesh's": {
			distribution: model.PreferSameZone, mesh: "localityLbSetting: {enabled: true}", want: resolve.Preference{Labels: byZone},
		},
		"the rule's before the service's": {
			distribution: model.PreferSameZone, policy: "loadBalancer: {localityLbSetting: {failoverPriority: [tier, a=b]}}",
			want: resolve.Preference{Labels: model.ListOf(resolve.Label{"tier", "gold"}, resolve.Label{"a", "b"})},
		},
		"a rule turns it off":          {distribution: model.PreferSameZone, policy: "loadBalancer: {localityLbSetting: {enabled: false}}"},
		"a distribution for elsewhere": {policy: "loadBalancer: {localityLbSetting: {distribute: [{from: q, to: {q: 100}}]}}"},
	} {
		echo := kubeService("echo", "shop", 80)
		echo.Distribution = c.distribution
		mesh := catalog{echo}.withRules(t, c.mesh, rule(config.DestinationRule, "shop", "echo", "host: echo, trafficPolicy: {"+c.policy+"}"))
		client := model.Proxy{Namespace: "shop", Workload: model.Workload{Locality: here, Labels: model.NewLabels(map[string]string{"tier": "gold"})}}
		if got := mesh.as(client).Resolve(xds.Endpoint, echoCluster).(resolve.Assignment).Preference.Get(); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhichDestinationRuleAClientGets(t *testing.T) {
	dr := func(namespace, name, spec string) string { return rule(config.DestinationRule, namespace, name, spec) }
	mesh := catalog{}.withRules(t, "",
		dr("istio-system", "mesh-wide", `host: "*.local"`),
		dr("shop", "wide", `host: "*.shop.svc.cluster.local"`),
		dr("shop", "b-echo", "host: echo"), dr("shop", "a-echo", "host: echo.shop.svc.cluster.local"),
		dr("shop", "private", "host: pay, exportTo: [.]"),
		dr("own", "short", "host: echo"), dr("own", "all", `host: "*"`),
		dr("picky", "canary", "host: echo.shop.svc.cluster.local, workloadSelector: {matchLabels: {track: canary}}"),
		dr("stranger", "meddles", "host: echo.shop.svc.cluster.local"),
	)
	for _, c := range []struct{ from, track, service, namespace, want string }{
		{"any", "", "echo", "shop", "[a-echo b-echo]"},
		{"istio-system", "", "echo", "shop", "[a-echo b-echo]"},
		{"own", "", "echo", "shop", "[all]"},
		{"picky", "canary", "echo", "shop", "[canary]"},
		{"picky", "stable", "echo", "shop", "[a-echo b-echo]"},
		{"any", "", "pay", "shop", "[wide]"},
		{"shop", "", "pay", "shop", "[private]"},
		{"any", "", "echo", "bank", "[mesh-wide]"},
	} {
		client := &model.Proxy{Namespace: c.from, Workload: model.Workload{Labels: model.NewLabels(map[string]string{"track": c.track})}}
		var names []string
		for _, rule := range mesh.HostConfig(kubeService(c.service, c.namespace).Host).BackendPoliciesFor(client.Track(), c.namespace) {
			names = append(names, rule.Ref.Name)
		}
		if got := fmt.Sprint(names); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestClusterLocalHosts(t *testing.T) {
	m := catalog{}.withRules(t, `serviceSettings:
- {settings: {clusterLocal: true}, hosts: ["*.shop.svc.cluster.local"]}
- {settings: {clusterLocal: false}, hosts: ["*", echo.shop.svc.cluster.local, shared.kube-system.svc.cluster.local]}`).rules.Mesh
	for host, want := range map[string]bool{
		"pay.shop": true, "echo.shop": false, "echo.bank": false, "kube-dns.kube-system": true, "shared.kube-system": false,
		"kubernetes.default": true, "istiod.istio-system": true,
	} {
		if got := m.ClusterLocal(host + ".svc.cluster.local"); got != want {
			t.Errorf("%s: cluster-local is %v", host, got)
		}
	}
}
