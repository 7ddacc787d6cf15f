package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// writeLog notes the requests that change something, as "METHOD path".
type writeLog struct {
	mu     sync.Mutex
	writes []string
}

func logWrites(front *lab.Front) *writeLog {
	l := &writeLog{}
	front.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if r.Method != http.MethodGet {
			l.writes = append(l.writes, r.Method+" "+r.URL.Path)
		}
		return false
	})
	return l
}

func (l *writeLog) with(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.writes), func(write string) bool { return !strings.Contains(write, text) })
}

// expectConditions waits for an object's conditions, each as "type=status reason".
func expectConditions(t *testing.T, ns *lab.Namespace, kind string, want ...string) {
	t.Helper()
	const name = "rule"
	lab.Eventually(t, func() error {
		var object struct {
			Status struct {
				Conditions []struct{ Type, Status, Reason string }
			}
		}
		ns.Get(kind, name, &object)
		var got []string
		for _, c := range object.Status.Conditions {
			got = append(got, c.Type+"="+c.Status+" "+c.Reason)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s %s has the conditions %q, want %q", kind, name, got, want)
		}
		return nil
	})
}

// expectEvent looks as kubectl describe does, by the object's UID.
func expectEvent(t *testing.T, ns *lab.Namespace, kind, name, reason string) {
	t.Helper()
	var object metav1.PartialObjectMetadata
	ns.Get(kind, name, &object)
	lab.Eventually(t, func() error {
		events := ns.Events()
		if !slices.ContainsFunc(events, func(e corev1.Event) bool {
			return e.InvolvedObject.UID == object.UID && e.InvolvedObject.Kind == kind && e.Reason == reason && e.Type == corev1.EventTypeWarning
		}) {
			return fmt.Errorf("%s %s has no event %s among %v", kind, name, reason, events)
		}
		return nil
	})
}

func TestFindingsAreWrittenWherePeopleLook(t *testing.T) {
	t.Parallel()
	const passed = "pilotd.io/PassedAnalysis"
	cluster := lab.StartAPIServer(t)
	cluster.InstallIstioCRDs(t)
	s, system := shop{cluster.Namespace(t, "shop")}, cluster.Namespace(t, "istio-system")
	s.pod("cart", "app: cart, version: v1", "sidecar")
	s.service("cart", "app: cart", "name: http, port: 80", "cart")
	s.service("typo", "app: crat", "name: http, port: 80", "")
	s.rule("DestinationRule", cartSubsets)
	s.apply("{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: rule}, spec: {" + toCart("canary") + `},
		status: {conditions: [{type: Theirs, status: "True", reason: Kept}]}}`)
	lock := func(renewed time.Time) {
		system.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-leader,
			annotations: {control-plane.alpha.kubernetes.io/leader: '{"holderIdentity": "istiod", "renewTime": %q}'}}}`, renewed.Format(time.RFC3339)))
	}
	lock(time.Now().Add(time.Hour))
	front := cluster.StartFront(t)
	writes := logWrites(front)
	replicas := []*lab.Pilot{s.NewPilot(front.Addr, "--writeFindings"), s.NewPilot(front.Addr, "--writeFindings")}
	replicas[0].Start()

	// Beside istiod there are only events.
	expectEvent(t, s.Namespace, "VirtualService", "rule", "NoEndpoints")
	expectEvent(t, s.Namespace, "Service", "typo", "SelectorMatchesNothing")
	replicas[1].Start()
	if got := replicas[1].Metric("pilotd_findings_by_code", "code=TLSMismatch"); len(writes.with("/status")) > 0 || got != 0 {
		t.Errorf("beside istiod, pilotd wrote %q; and it counts %v mismatches", writes.with("/status"), got)
	}
	lock(time.Now().Add(-time.Hour))
	s.rule("Sidecar", "workloadSelector: {labels: {app: none}}")
	expectConditions(t, s.Namespace, "Sidecar", passed+"=False SelectorMatchesNothing")
	expectConditions(t, s.Namespace, "VirtualService", "Theirs=True Kept", passed+"=False NoEndpoints")
	replicas[1].ExpectBody("/metrics", `pilotd_findings_by_code{code="NoEndpoints"} 1`)

	// The next leader repeats nothing, and takes back what is mended or silenced.
	replicas[0].Stop()
	s.apply("{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: rule, annotations: {pilotd.io/silence: SelectorMatchesNothing}}, spec: {workloadSelector: {labels: {app: none}}}}")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: typo, annotations: {pilotd.io/silence: 'NoEndpoints, SelectorMatchesNothing'}}, spec: {selector: {app: crat}, ports: [{name: http, port: 80}]}}")
	expectConditions(t, s.Namespace, "Sidecar")
	replicas[1].ExpectBody("/metrics", `pilotd_findings_by_code{code="SelectorMatchesNothing"} 0`)
	if got := writes.with("virtualservices/rule/status"); len(got) != 1 || len(s.Events()) != 3 {
		t.Errorf("one change took the writes %q, and there are %d events", got, len(s.Events()))
	}
	s.pod("cart", "app: cart, version: v2", "sidecar")
	expectConditions(t, s.Namespace, "VirtualService", "Theirs=True Kept")
}

func TestAConditionOutlastsAnUnreadSource(t *testing.T) {
	t.Parallel()
	const passed = "pilotd.io/PassedAnalysis"
	cluster := lab.StartAPIServer(t)
	cluster.InstallIstioCRDs(t)
	s := shop{cluster.Namespace(t, "shop")}
	s.pod("cart", "app: cart", "sidecar")
	// The last leader wrote this, and the pod has come since.
	s.apply(`{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: rule}, spec: {workloadSelector: {labels: {app: cart}}},
		status: {conditions: [{type: ` + passed + `, status: "False", reason: SelectorMatchesNothing, observedGeneration: 1}]}}`)
	etcd := lab.StartRelay(t, strings.TrimPrefix(lab.StartEtcd(t).URL, "http://"))
	etcd.Cut()
	s.StartPilot("--writeFindings", "--etcdEndpoints", "http://"+etcd.Addr, "--remoteClusterTimeout", "1s")

	// What needs no workload to tell is written meanwhile. The second write shows that a whole pass has ended.
	s.rule("DestinationRule", "host: nowhere")
	expectConditions(t, s.Namespace, "DestinationRule", passed+"=True UnknownReference")
	s.rule("VirtualService", "http: [{route: [{destination: {host: cart}}]}]")
	expectConditions(t, s.Namespace, "VirtualService", passed+"=True UnknownReference")
	expectConditions(t, s.Namespace, "Sidecar", passed+"=False SelectorMatchesNothing")
	etcd.Restore()
	expectConditions(t, s.Namespace, "Sidecar")
}

func TestCheckSaysWhichNamespacesCanMove(t *testing.T) {
	t.Parallel()
	cluster := lab.StartAPIServer(t)
	cluster.InstallIstioCRDs(t)
	in := func(name, template string) shop {
		s := shop{cluster.Namespace(t, name)}
		s.pod("cart", "app: cart", template)
		s.service("cart", "app: cart", "name: grpc, port: 80", "cart")
		return s
	}
	cluster.Namespace(t, "istio-system").Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio}, data: {mesh: %q}}", "trustDomain: example.org"))
	in("safe", "sidecar").rule("PeerAuthentication", "mtls: {mode: STRICT}")
	in("changes", "grpc-agent").rule("VirtualService", "hosts: [cart], http: [{timeout: 1s, mirror: {host: cart}, route: [{destination: {host: cart}}]}]")
	in("mutual", "grpc-agent").rule("DestinationRule", "host: cart, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}")
	in("silenced", "grpc-agent").apply(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: rule, annotations: {pilotd.io/silence: TLSMismatch}},
		spec: {host: cart, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}}`)
	in("exports", "sidecar").rule("VirtualService", "exportTo: [imports], hosts: [cart], http: [{match: [{uri: {regex: '('}}], route: [{destination: {host: cart}}]}]")
	in("imports", "sidecar")
	cluster.Namespace(t, "simple").Apply(`{apiVersion: v1, kind: Pod, metadata: {name: app, annotations: {inject.istio.io/templates: grpc-simple}},
		spec: {initContainers: [{name: grpc-bootstrap-init, image: proxy}], containers: [{name: app, image: app, env: [{name: GRPC_XDS_BOOTSTRAP, value: /b}]}]}}`)
	in("filter", "sidecar").apply("{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: lua}, spec: {}}")
	in("unread", "sidecar").apply("{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: threads}, spec: {concurrency: 2}}")
	in("revised", "sidecar").apply("{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: old, labels: {istio.io/rev: 1-20}}, spec: {}}")
	in("tproxy", "sidecar").apply(`{apiVersion: v1, kind: Pod, metadata: {name: raw, annotations: {sidecar.istio.io/interceptionMode: TPROXY}},
		spec: {containers: [{name: app, image: app}, {name: istio-proxy, image: proxy}]}}`)
	cluster.Namespace(t, "ambient").Apply("{apiVersion: v1, kind: Namespace, metadata: {name: ambient, labels: {istio.io/dataplane-mode: ambient}}}")

	front := cluster.StartFront(t)
	writes, kubeconfig := logWrites(front), cluster.Kubeconfig(t, lab.Access{Addr: front.Addr})
	result := lab.RunPilotd(t, "check", "--kubeconfig", kubeconfig)
	expectLines(t, func() lab.Result { return result },
		"Namespace safe: safe to move (1 object, 1 sidecar, 0 proxyless)",
		"Namespace changes: moves with changes", "changes…changes/rule…gRPC cannot mirror", "changes…changes/rule…with pilotd they apply",
		"Namespace mutual: blocked", "blocked by…mutual/rule…ISTIO_MUTUAL needs STRICT",
		"Namespace silenced: blocked", "Namespace exports: blocked", "Namespace imports: moves with changes", "changes…exports/rule…it is exported",
		"Namespace simple: moves with changes…1 proxyless",
		"blocked by…EnvoyFilter filter/lua", "blocked by…ProxyConfig unread/threads", `blocked by…Sidecar revised/old…revision "1-20"`,
		"blocked by…Pod tproxy/raw…TPROXY", "Namespace ambient: blocked")
	if result.ExitCode != 1 || len(writes.with("")) > 0 {
		t.Errorf("the check exits with %d, and wrote %q", result.ExitCode, writes.with(""))
	}

	var checked struct{ Findings []map[string]any }
	lab.Must(t, json.Unmarshal([]byte(lab.RunPilotd(t, "check", "--kubeconfig", kubeconfig, "-o", "json").Stdout), &checked))
	file := filepath.Join(t.TempDir(), "mesh.yaml")
	lab.Must(t, os.WriteFile(file, []byte("trustDomain: example.org"), 0o600))
	pilot := cluster.Namespace(t, "safe").StartPilot("--meshConfig", file)
	lab.Eventually(t, func() error {
		var served []map[string]any
		if pilot.GetJSON("/debug/findings", &served); len(served) < 3 || !reflect.DeepEqual(served, checked.Findings) {
			return fmt.Errorf("the server finds %v, and the check %v", served, checked.Findings)
		}
		return nil
	})

	denied := lab.RunPilotd(t, "check", "--kubeconfig", cluster.Kubeconfig(t, lab.Access{Token: "wrong"}))
	if denied.ExitCode != 1 || !strings.Contains(denied.Stderr, "cannot read the cluster") || denied.Stdout != "" {
		t.Errorf("with a bad credential: %+v", denied)
	}
}

func TestCheckIsNotSilentAboutWhatItPassesOver(t *testing.T) {
	t.Parallel()
	const service = "---\n{apiVersion: v1, kind: Service, metadata: {name: echo, namespace: shop}, spec: {selector: {app: echo}, ports: [{name: grpc, port: 7070}]}}\n"
	for text, want := range map[string]string{
		service + echoPolicy("tls: {mode: ISTIO_MUTUAL}"):                                                                                  "ISTIO_MUTUAL needs STRICT…[TLSMismatch]",
		guardRule("AuthorizationPolicy", "get", "rules: [{to: [{operation: {methods: [GET]}}]}]"):                                          "every gRPC call is a POST",
		strings.Replace(service, "Service", "Servcie", 1) + service:                                                                        `looks like a Service, but has kind "Servcie"`,
		strings.Replace(service, "v1", "apps/v1", 1) + service:                                                                             `apiVersion "apps/v1"`,
		"{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: a}, spec: {}}":                                      "does not act on kind…[UnsupportedKind]",
		"{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: a, labels: {istio.io/rev: b}}, spec: {}}":                    `it is for revision "b"`,
		"{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: a, annotations: {pilotd.io/silence: NoEndpoint}}, spec: {}}": `"NoEndpoint" is no code`,
	} {
		file := filepath.Join(t.TempDir(), "mesh.yaml")
		saveFile(t, file, text)
		expectLines(t, func() lab.Result { return lab.RunPilotd(t, "check", file) }, want)
	}
	for _, empty := range []string{"", "\n", "# nothing yet\n", "---\n"} {
		file := filepath.Join(t.TempDir(), "mesh")
		lab.Must(t, os.WriteFile(file, []byte(empty), 0o600))
		expectLines(t, func() lab.Result { return lab.RunPilotd(t, "check", "--meshConfig", file) }, "0 errors, 1 warning")
	}
}

func TestStatusTellsOfRootsAndCredentials(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	p.local.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	for _, ns := range []*lab.Namespace{p.local, p.remote} {
		s := shop{ns}
		s.pod("cart", "app: cart", "sidecar")
		s.service("cart", "app: cart", "name: http, port: 80", "cart")
	}
	p.remote.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-brief},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: brief, namespace: %[1]s}]}`, p.remote.Name))
	p.putWest(p.remote.Token("brief")) // It lasts an hour.
	pilot, _ := p.start()
	p.local.MeshRoot()
	p.remote.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert}, data: {root-cert.pem: %q}}",
		"-----BEGIN CERTIFICATE-----\nb3RoZXI=\n-----END CERTIFICATE-----\n"))
	status := func() lab.Result { return askServer(t, pilot, "status") }
	expectLines(t, status, "east and west share no root…[RootMismatch]", "Kubernetes/west…its credential expires at", "valid only until…[CredentialExpiring]")
	expectLines(t, func() lab.Result { return askServer(t, pilot, "explain", "cart:80", "--as", p.local.Name+"/cart") }, "Warning…east and west share no root of trust")
	if left := time.Until(time.Unix(int64(pilot.Metric("pilotd_cluster_credential_expiry_timestamp_seconds", "cluster=west")), 0)); left < 0 || left > time.Hour {
		t.Errorf("by the metric, the token has %v left", left)
	}

	stuck := lab.StartRelay(t, p.remote.Cluster.Addr)
	stuck.Hang()
	p.putSecret("west", "west", p.kubeconfig(stuck, ""))
	expectLines(t, status, "Kubernetes/west…a new credential, which is not in use yet")
	pilot.ExpectBody("/metrics", `pilotd_cluster_rotating{cluster="west"} 1`)
}

func TestAStaleFolderHasAMetric(t *testing.T) {
	t.Parallel()
	pilot, file := pilotOnFiles(t, staticEntry("echo"))
	pilot.ExpectBody("/metrics", "\npilotd_config_dir_staleness_seconds 0\n")
	lab.Must(t, os.RemoveAll(filepath.Dir(file)))
	expectLines(t, func() lab.Result { return askServer(t, pilot, "status") }, "folder…stale for")
	if got := pilot.Metric("pilotd_config_dir_staleness_seconds"); got <= 0 {
		t.Errorf("the folder's staleness is %v", got)
	}
}
