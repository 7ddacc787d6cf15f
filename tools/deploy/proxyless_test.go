package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pkg/probe"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func testProxylessPods(t *testing.T, release *lab.Release) {
	ns := labelledNamespace(t, release.System.Cluster, "probed", "istio-injection: enabled")
	lab.Eventually(t, func() error { return refusal(ns, pod("grpc-simple", "", ""), "plaintext") })
	testWhichProbesAreRewritten(t, ns)

	secure := func(kind, spec string) {
		ns.Apply(fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: %s, metadata: {name: default}, spec: {%s}}", kind, spec))
	}
	secure("PeerAuthentication", "mtls: {mode: STRICT}")
	ns.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: echo}, spec: {selector: {matchLabels: {app: echo}}, template: {
		metadata: {labels: {app: echo}, annotations: {inject.istio.io/templates: grpc-agent,
			proxy.istio.io/config: "proxyMetadata: {XDS_IGNORE_RESOURCE_DELETION: 'true'}"}},
		spec: {containers: [{name: app, image: smoke, args: [serve, ":7070", a], readinessProbe: {grpc: {port: 7070}, timeoutSeconds: 30}}]}}}}`)
	server := release.RunWorkload(ns, "Deployment", "echo")
	config, err := os.ReadFile(filepath.Join(server.Volume("istio-xds"), "grpc-bootstrap.json"))
	if err != nil || !strings.Contains(string(config), "ignore_resource_deletion") {
		t.Errorf("the bootstrap does not ignore deletions: %s, %v", config, err)
	}

	// The kubelet's own probe shows the server's mode. The rewritten one must pass all along.
	direct := probe.GRPC(server.Addr(7070), "")
	for _, mode := range []string{"STRICT", "DISABLE", "STRICT"} {
		secure("PeerAuthentication", "mtls: {mode: "+mode+"}")
		lab.Eventually(t, func() error {
			err := direct(t.Context())
			lab.Must(t, server.Probe("app"))
			if (err == nil) != (mode == "DISABLE") {
				return fmt.Errorf("under %s, a probe in plaintext gave %s", mode, fmt.Sprint(err))
			}
			return nil
		})
	}

	secure("AuthorizationPolicy", "rules: [{to: [{operation: {paths: [/shop.Echo/Say]}}]}]")
	lab.Eventually(t, func() error {
		if err := server.Probe("app"); err == nil || !strings.Contains(server.Log("istio-proxy"), "an AuthorizationPolicy must allow") {
			return fmt.Errorf("a probe that no policy allows gave %s, and the agent logged:\n%s", fmt.Sprint(err), server.Log("istio-proxy"))
		}
		return nil
	})
	secure("AuthorizationPolicy", "rules: [{to: [{operation: {paths: [/grpc.health.v1.Health/Check]}}]}]")
	lab.Eventually(t, func() error { return server.Probe("app") })
}

func testWhichProbesAreRewritten(t *testing.T, ns *lab.Namespace) {
	const spec = `initContainers: [{name: helper, image: app, restartPolicy: Always, startupProbe: {grpc: {port: 9000}}}],
		containers: [{name: app, image: app, startupProbe: {grpc: {port: 7070}}, readinessProbe: {httpGet: {path: /own, port: 80}}, livenessProbe: {grpc: {port: 7070}}}]`
	for annotation, want := range map[string]struct{ probes, warning string }{
		"": {probes: "grpc /app-health/app/startupz /own /app-health/app/livez"},
		`sidecar.istio.io/rewriteAppHTTPProbers: "false"`: {probes: "grpc grpc /own grpc"},
		"sidecar.istio.io/proxyImage: older":              {"grpc grpc /own grpc", "container app keeps its grpc probes"},
	} {
		stored, warnings := admit(t, ns, pod("grpc-agent", annotation, spec))
		app := stored.Spec.Containers[0]
		var got []string
		for _, p := range []*corev1.Probe{stored.Spec.InitContainers[0].StartupProbe, app.StartupProbe, app.ReadinessProbe, app.LivenessProbe} {
			if p.GRPC != nil {
				got = append(got, "grpc")
			} else {
				got = append(got, p.HTTPGet.Path)
			}
		}
		if strings.Join(got, " ") != want.probes || !strings.Contains(warnings, want.warning) || want.warning == "" && warnings != "" {
			t.Errorf("with {%s}: got %q and the warnings %q, want %+v", annotation, got, warnings, want)
		}
	}
	lab.Must(t, refusal(ns, pod("grpc-agent", "sidecar.istio.io/rewriteAppHTTPProbers: maybe", spec), "want true or false"))
}
