package deploy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// outline names a pod's init containers in order.
func outline(stored corev1.Pod) string {
	var names []string
	for _, c := range stored.Spec.InitContainers {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func expectIn[T corev1.Pod | corev1.Container](t *testing.T, object T, texts ...string) {
	t.Helper()
	data, err := json.Marshal(object)
	lab.Must(t, err)
	all := strings.ReplaceAll(string(data), `\"`, `'`) // JSON in a variable
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%s is not in %s", text, all)
		}
	}
}

func testSidecarTemplate(t *testing.T, shop *lab.Namespace) {
	stored, warnings := admit(t, shop, labelled(pod("sidecar", `traffic.sidecar.istio.io/excludeOutboundPorts: "5432", traffic.sidecar.istio.io/includeInboundPorts: "",
		sidecar.istio.io/proxyCPULimit: 2500m, sidecar.istio.io/logLevel: debug, sidecar.istio.io/statsInclusionPrefixes: "cluster.outbound",
		sidecar.istio.io/userVolume: '{"certs": {"secret": {"secretName": "db"}}}', sidecar.istio.io/userVolumeMount: '{"certs": {"mountPath": "/db"}}',
		prometheus.io/scrape: "true", prometheus.io/port: "9090", proxy.istio.io/config: "{terminationDrainDuration: 1m, proxyMetadata: {SECRET_TTL: 1h}}"`,
		`initContainers: [{name: migrate, image: app}, {name: helper, image: app, restartPolicy: Always, startupProbe: {grpc: {port: 7070}}}],
		containers: [{name: app, image: app, ports: [{name: web, containerPort: 8080}], readinessProbe: {httpGet: {path: /$(POD_NAME), port: web}},
		livenessProbe: {tcpSocket: {host: db, port: 5432}}, startupProbe: {tcpSocket: {port: 8080}, timeoutSeconds: 4}, lifecycle: {preStop: {httpGet: {path: /stop, port: web}}}}]`), "app: web"))
	if got, want := outline(stored), "istio-init istio-proxy migrate helper"; got != want || warnings != "" {
		t.Fatalf("got the init containers %q and the warnings %q, want %q", got, warnings, want)
	}
	inits := stored.Spec.InitContainers
	expectIn(t, stored, `"security.istio.io/tlsMode":"istio"`, `"service.istio.io/canonical-name":"web"`, `"sidecar.istio.io/status":"{'initContainers':['istio-init','istio-proxy']`,
		`"prometheus.io/port":"15020"`, `"prometheus.io/path":"/stats/prometheus"`, `"secretName":"db"`)
	expectIn(t, inits[0], `"image":"pilotd:`, `"--excludeOutboundPorts=5432"`, `"--includeInboundPorts="`, `"add":["NET_ADMIN"]`)
	expectIn(t, inits[1], `"image":"envoyproxy/envoy:`, `"restartPolicy":"Always"`, `"runAsUser":1337`, `"--proxyLogLevel=debug"`, `"mountPath":"/db"`,
		`{"name":"SECRET_TTL","value":"1h"}`, `'concurrency':3,'terminationDrainDuration':'1m0s'`, `'inclusionPrefixes':['cluster.outbound']`, `{'port':'9090'}`,
		`'path':'/\\u0024(POD_NAME)','port':8080`, `'/app-health/app/startupz':{'tcpSocket':{'port':8080},'timeoutSeconds':4}`, `'/app-health/helper/startupz':{'grpc':{'port':7070`)
	expectIn(t, inits[3], `"startupProbe":{"httpGet":{"path":"/app-health/helper/startupz","port":15020`)
	expectIn(t, stored.Spec.Containers[0], `"path":"/app-health/app/readyz"`, `"tcpSocket":{"port":5432,"host":"db"}`, `"path":"/app-lifecycle/app/prestopz/`)

	stored, warnings = admit(t, shop, labelled(pod("sidecar", `sidecar.istio.io/rewriteAppHTTPProbers: "false", prometheus.istio.io/merge-metrics: "false", prometheus.io/port: "9090",
		sidecar.istio.io/bootstrapOverride: mine, proxy.istio.io/config: "statusPort: 1"`,
		"containers: [{name: app, image: app, securityContext: {runAsUser: 1337}, readinessProbe: {httpGet: {path: /own, port: 80}}}]"), "security.istio.io/tlsMode: disabled"))
	expectIn(t, stored, `"path":"/own"`, `"prometheus.io/port":"9090"`, `"security.istio.io/tlsMode":"disabled"`)
	for _, want := range []string{"bootstrapOverride", "statusPort", "user 1337"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("no warning of %s among: %s", want, warnings)
		}
	}
	if stored, warnings = admit(t, shop, pod("sidecar,grpc-agent", "", "")); outline(stored) != "istio-proxy" || !strings.Contains(warnings, "sidecar is ignored") {
		t.Errorf("a proxyless pod that names sidecar too got %q, and the warnings %q", outline(stored), warnings)
	}

	stored, warnings = admit(t, shop, pod("sidecar", "", `containers: [{name: istio-proxy, image: auto, env: [{name: OWN, value: x}], args: [proxy],
		resources: {requests: {memory: 2Gi}, limits: {cpu: 50m}}}, {name: app, image: app, readinessProbe: {tcpSocket: {port: 80}}}]`))
	if len(stored.Spec.Containers) != 1 || !strings.Contains(warnings, "only resources, env") {
		t.Fatalf("with image: auto, got the containers %v, and the warnings %q", stored.Spec.Containers, warnings)
	}
	expectIn(t, stored.Spec.Containers[0], `"path":"/app-health/app/readyz"`)
	expectIn(t, stored.Spec.InitContainers[1], `"name":"OWN"`, `"limits":{"cpu":"50m","memory":"2Gi"},"requests":{"cpu":"50m","memory":"2Gi"}`, `'concurrency':1`)

	for annotation, want := range map[string]string{
		"traffic.sidecar.istio.io/excludeInboundPorts: http":           "the annotation traffic.sidecar.istio.io/excludeInboundPorts: ",
		"traffic.sidecar.istio.io/excludeOutboundIPRanges: 10.0.0.0/x": "excludeOutboundIPRanges",
		"sidecar.istio.io/interceptionMode: TPROXY":                    "only REDIRECT",
		"sidecar.istio.io/logLevel: loud":                              "sidecar.istio.io/logLevel",
		"sidecar.istio.io/statsInclusionRegexps: (":                    "statsInclusionRegexps",
		"sidecar.istio.io/rewriteAppHTTPProbers: maybe":                "true or false",
		"sidecar.istio.io/userVolume: certs":                           "userVolume",
		`proxy.istio.io/config: "drainDuration: soon"`:                 "proxy.istio.io/config",
		`prometheus.io/port: "15000"`:                                  "the sidecar's own",
	} {
		lab.Must(t, refusal(shop, pod("sidecar", annotation, ""), want))
	}
	lab.Must(t, refusal(shop, pod("sidecar", "", "hostNetwork: true"), "hostNetwork"))
	lab.Must(t, refusal(shop, pod("sidecar", "", "volumes: [{name: istio-envoy, emptyDir: {}}]"), "its own volume"))
}

func TestSidecarAsTheDefaultWithCNI(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t, "--set=injection.defaultTemplate=sidecar,injection.cni=true,injection.envoyImage=mine:1,repair=delete",
		"--set=meshConfig.enablePrometheusMerge=false,meshConfig.defaultConfig.concurrency=7,meshConfig.defaultConfig.drainDuration=9s")
	cluster := release.System.Cluster
	plain, other := labelledNamespace(t, cluster, "plain", ""), labelledNamespace(t, cluster, "other", "istio.io/rev: stable")
	off, system := labelledNamespace(t, cluster, "disabled", "istio-injection: disabled"), labelledNamespace(t, cluster, "kube-system", "istio-injection: enabled")
	strict := labelledNamespace(t, cluster, "strict", "istio.io/rev: pilotd, pod-security.kubernetes.io/enforce: restricted")
	shop := labelledNamespace(t, cluster, "shop", "istio-injection: enabled")
	bare, optIn := pod("", "", ""), `sidecar.istio.io/inject: "true"`
	lab.Eventually(t, func() error { return refusal(shop, bare, unreachable) })

	t.Run("pods that get no sidecar do not wait for pilotd", func(t *testing.T) {
		for _, ns := range []*lab.Namespace{plain, other, off, system} {
			lab.Must(t, admitted(ns, bare))
		}
		lab.Must(t, admitted(other, labelled(bare, optIn)))
		lab.Must(t, admitted(off, labelled(bare, optIn)))
		for _, manifest := range []string{labelled(bare, `sidecar.istio.io/inject: "false"`), pod("", `sidecar.istio.io/inject: "false"`, ""), pod("", "", "hostNetwork: true"), pod("custom", "", "")} {
			lab.Must(t, admitted(shop, manifest))
		}
	})
	pilot := release.RunPilotd().Pilot()
	lab.Eventually(t, func() error { return admitted(shop, bare) })

	t.Run("Istio's labels choose the pods", func(t *testing.T) {
		for ns, manifest := range map[*lab.Namespace]string{
			shop: bare, plain: labelled(bare, optIn),
			strict: pod("", "", `containers: [{name: app, image: app, securityContext: {runAsNonRoot: true,
				allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]`),
		} {
			if stored, _ := admit(t, ns, manifest); outline(stored) != "istio-validation istio-proxy" || !slices.Contains(stored.Spec.InitContainers[0].Args, "--validate") {
				t.Errorf("in %s: got %v", ns.Name, stored.Spec.InitContainers)
			}
		}
		if stored, _ := admit(t, shop, pod("grpc-agent", "", "")); outline(stored) != "istio-proxy" {
			t.Errorf("a proxyless pod got %q", outline(stored))
		}
	})
	t.Run("a pod's config goes over the mesh's", func(t *testing.T) {
		stored, _ := admit(t, shop, pod("", `proxy.istio.io/config: "concurrency: 1"`, ""))
		expectIn(t, stored, `"image":"mine:1"`, `{'concurrency':1,'drainDuration':'9s'}`)
		if port := stored.Annotations["prometheus.io/port"]; port != "" {
			t.Errorf("the mesh has merging off, and the pod got the port %s", port)
		}
	})
	t.Run("repair has the rights that it needs", func(t *testing.T) {
		stored, _ := admit(t, shop, bare)
		setValidation(t, shop, stored.Name, failing)
		expectRepairs(t, 1, pilot)
		expectEvent(t, shop, stored, "DeleteBrokenPod")
	})
	t.Run("an istiod beside it keeps its pods", func(t *testing.T) {
		startIstiodsInjector(t, release.System)
		lab.Eventually(t, func() error {
			if stored, _ := admit(t, shop, bare); outline(stored) != "" || len(stored.Spec.Containers) != 2 {
				return fmt.Errorf("got the init containers %q, and %d others", outline(stored), len(stored.Spec.Containers))
			}
			return nil
		})
	})
}
