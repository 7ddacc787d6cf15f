package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestInjectedPods(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t)
	release.RunPilotd()
	shop := release.ApplySample()
	lab.Eventually(t, func() error { return refusal(shop, pod("grpc-simple", "", ""), "plaintext") })

	t.Run("canonical labels", func(t *testing.T) {
		owner := func(kind, name string) string {
			return fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: %s, name: %s, uid: u, controller: true}]", kind, name)
		}
		long := strings.Repeat("a", 62)
		for metadata, want := range map[string]string{
			"name: bare":                       "bare latest",
			"labels: {app: a, version: v1}":    "a v1",
			owner("StatefulSet", "db"):         "db latest",
			owner("Job", "report-29000000"):    "report latest",
			owner("StatefulSet", long+"-more"): long + " latest",
			"labels: {pod-template-hash: 5d}, " + owner("ReplicaSet", "web-5d"):                                   "web latest",
			"labels: {app: a, app.kubernetes.io/name: b, version: v1, app.kubernetes.io/version: v2}":             "b v2",
			"labels: {app: a, service.istio.io/canonical-name: own, service.istio.io/canonical-revision: stable}": "own stable",
		} {
			stored, _ := admit(t, shop, strings.Replace(pod("grpc-agent", "", ""), "metadata: {", "metadata: {"+metadata+", ", 1))
			if got := stored.Labels["service.istio.io/canonical-name"] + " " + stored.Labels["service.istio.io/canonical-revision"]; got != want {
				t.Errorf("%s: got %q, want %q", metadata, got, want)
			}
			if mode, set := stored.Labels["security.istio.io/tlsMode"]; set {
				t.Errorf("%s: got the tlsMode %q, which only the application can promise", metadata, mode)
			}
		}
	})

	t.Run("proxyless", func(t *testing.T) { testProxylessPods(t, release) })

	// The kubelet fails the test if an application could not use its key or its socket, or an agent its token.
	for name, podSecurity := range map[string]string{"no-group": "", "group": "fsGroup: 2000", "one-user": "runAsUser: 1000", "root": "runAsUser: 0"} {
		shop.Apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {
			metadata: {annotations: {inject.istio.io/templates: grpc-agent}},
			spec: {restartPolicy: Never, securityContext: {%s}, containers: [{name: app, image: pilotd, securityContext: {runAsUser: 1000},
			args: [probe, bootstrap, /etc/istio/proxy/grpc-bootstrap.json]}]}}}}`, name, podSecurity))
		release.RunWorkload(shop, "Job", name).Wait("app")
	}
}
