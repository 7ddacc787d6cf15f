package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// pod returns a manifest with more annotations, and more of the spec, which may replace the containers.
func pod(templates, annotations, spec string) string {
	if templates != "" {
		annotations = fmt.Sprintf("inject.istio.io/templates: %q, %s", templates, annotations)
	}
	if !strings.Contains(spec, "containers:") {
		spec = "containers: [{name: app, image: app}], " + spec
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {generateName: app-, annotations: {%s}}, spec: {serviceAccountName: default, %s}}", annotations, spec)
}

func labelled(manifest, label string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {labels: {"+label+"}, ", 1)
}

// refusal says how the outcome of creating an object differs from a refusal with that text.
func refusal(ns *lab.Namespace, manifest, want string) error {
	if _, err := ns.Create(manifest, nil); err == nil || !strings.Contains(err.Error(), want) {
		return fmt.Errorf("creating %s: want %q, got %s", manifest, want, fmt.Sprint(err))
	}
	return nil
}

func admit(t *testing.T, ns *lab.Namespace, manifest string) (stored corev1.Pod, warnings string) {
	t.Helper()
	all, err := ns.Create(manifest, &stored)
	lab.Must(t, err)
	return stored, strings.Join(all, "\n")
}

func testInjection(t *testing.T, cluster *lab.APIServer) {
	namespace := func(name, labels string) *lab.Namespace { return labelledNamespace(t, cluster, name, labels) }
	plain, moved, istiods := namespace("plain", ""), namespace("moved", "istio.io/rev: pilotd"), namespace("istiods", "istio.io/rev: stable")
	strict := namespace("strict", "istio-injection: enabled, pod-security.kubernetes.io/enforce: restricted")
	shop := namespace("enabled", "istio-injection: enabled")
	// The API server's cache of namespaces is in order, so it has them all once it has the last.
	lab.Eventually(t, func() error { return refusal(shop, pod("grpc-simple", "", ""), "plaintext") })

	for _, tc := range []struct {
		ns       *lab.Namespace
		manifest string
		injected bool
	}{
		{shop, pod("grpc-agent", "", ""), true},
		{plain, labelled(pod("grpc-agent", "", ""), `sidecar.istio.io/inject: "true"`), true},
		{strict, pod("grpc-agent", "", `containers: [{name: app, image: app, securityContext: {runAsNonRoot: true,
			allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]`), true},
		{moved, pod("grpc-agent", "", ""), true},
		{istiods, labelled(pod("grpc-agent", "", ""), `sidecar.istio.io/inject: "true"`), false},
		{shop, pod("", "", ""), false},
		{shop, pod("sidecar", "", ""), true},
		{shop, pod("gateway", "", ""), true},
		{shop, pod("custom", "", ""), false},
		{plain, pod("sidecar", "", ""), false},
		{plain, pod("grpc-agent", "", ""), false},
		{shop, labelled(pod("grpc-agent", "", ""), `sidecar.istio.io/inject: "false"`), false},
		{shop, pod("grpc-agent", `sidecar.istio.io/inject: "false"`, ""), false},
		{shop, pod("grpc-agent", "", "containers: [{name: app, image: app}, {name: istio-proxy, image: proxyv2}]"), false},
	} {
		stored, warnings := admit(t, tc.ns, tc.manifest)
		spec := stored.Spec
		if touched := len(spec.InitContainers)+len(spec.Volumes)+len(spec.Containers[0].Env) > 0; touched != tc.injected || warnings != "" {
			t.Errorf("in %s, %s: injected is %t, with the warnings %q", tc.ns.Name, tc.manifest, touched, warnings)
		}
	}

	stored, warnings := admit(t, shop, pod(" custom , grpc-agent", `sidecar.istio.io/proxyImage: mine, sidecar.istio.io/proxyMemory: 1Gi,
		sidecar.istio.io/proxyCPULimit: 5m, proxy.istio.io/config: "proxyMetadata: {ISTIO_META_XDS_SNI: true}"`,
		`securityContext: {runAsUser: 0}, volumes: [{name: own, emptyDir: {}}], initContainers: [{name: first, image: app}],
		containers: [{name: a, image: app, env: [{name: GRPC_XDS_BOOTSTRAP, value: /own}], volumeMounts: [{name: own, mountPath: /own}]}, {name: b, image: app}]`))
	agent, a, b := stored.Spec.InitContainers[1], stored.Spec.Containers[0], stored.Spec.Containers[1]
	got := fmt.Sprintf("%s %d %s %s %s=%s; %s %s; %d %d", agent.Image, *agent.SecurityContext.RunAsUser, agent.Resources.Limits.Memory(), agent.Resources.Requests.Cpu(),
		agent.Env[0].Name, agent.Env[0].Value, a.Env[0].Value, b.Env[0].Value, len(a.VolumeMounts), len(b.VolumeMounts))
	if want := "mine 65532 1Gi 5m ISTIO_META_XDS_SNI=true; /own /etc/istio/proxy/grpc-bootstrap.json; 3 2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !strings.Contains(warnings, "custom") || !strings.Contains(warnings, "container a keeps its own GRPC_XDS_BOOTSTRAP") {
		t.Errorf("warnings: %s", warnings)
	}
	if slices.ContainsFunc(b.VolumeMounts, func(m corev1.VolumeMount) bool { return !m.ReadOnly || m.Name == "istio-token" }) {
		t.Errorf("the application can write the agent's files, or read its token: %v", b.VolumeMounts)
	}

	for manifest, want := range map[string]string{
		pod("grpc-simple", "", ""):                                                "plaintext=true",
		pod("grpc-agent,grpc-simple", "", ""):                                     "choose one",
		pod("grpc-agent", "", "hostNetwork: true"):                                "hostNetwork",
		pod("grpc-agent", "sidecar.istio.io/proxyCPU: lots", ""):                  "proxyCPU is",
		pod("grpc-agent", `proxy.istio.io/config: "proxyMetadata: ["`, ""):        "proxy.istio.io/config",
		pod("grpc-agent", "", "containers: [{name: istio-proxy, image: 'auto'}]"): "image: auto",
	} {
		if err := refusal(shop, manifest, want); err != nil {
			t.Error(err)
		}
	}
	t.Run("sidecar", func(t *testing.T) { testSidecarTemplate(t, shop) })
}

func TestGRPCSimpleUnderIstiodsName(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t, "--set=service.name=istiod,plaintext=true,clusterID=east")
	release.RunPilotd()
	ns := release.System.Cluster.Namespace(t, "simple")
	backend := lab.StartBackend(t, "a")
	ns.Deploy("echo", backend)
	ns.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: app}, spec: {template: {
		metadata: {labels: {sidecar.istio.io/inject: "true"}, annotations: {inject.istio.io/templates: grpc-simple}},
		spec: {restartPolicy: Never, containers: [{name: app, image: pilotd, args: [probe, bootstrap, /var/lib/grpc/data/bootstrap.json]}]}}}}`)
	app := release.RunWorkload(ns, "Job", "app")
	app.Wait("app")

	data, err := os.ReadFile(filepath.Join(app.Volume("grpc-io-proxyless-bootstrap"), "bootstrap.json"))
	lab.Must(t, err)
	// The test has no cluster DNS.
	resolved := strings.Replace(string(data), `"istiod.istio-system.svc:15010"`, `"`+release.System.ServiceAddr("istiod", 15010)+`"`, 1)
	for _, want := range []string{fmt.Sprintf(`"id": "sidecar~%s~%s.simple~simple.svc.cluster.local"`, app.IP, app.Name), `"CLUSTER_ID": "east"`} {
		if !strings.Contains(resolved, want) {
			t.Errorf("the bootstrap lacks %s:\n%s", want, resolved)
		}
	}
	lab.Dial(t, "echo", bootstrap.Config(resolved)).Expect(backend)
}
