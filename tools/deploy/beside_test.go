package deploy

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const unreachable = "failed calling webhook"

func labelledNamespace(t *testing.T, cluster *lab.APIServer, name, labels string) *lab.Namespace {
	t.Helper()
	ns := cluster.Namespace(t, name)
	ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, labels))
	return ns
}

// startIstiodsInjector stands in for istiod's webhook: it has its name, and adds its container. It returns its root.
func startIstiodsInjector(t *testing.T, system *lab.Namespace) []byte {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "istio-proxy", "image": "proxyv2"}}]`),
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server reports a failure.
	}))
	t.Cleanup(server.Close)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	bundle, err := json.Marshal(root)
	lab.Must(t, err)
	system.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: istio-sidecar-injector},
		webhooks: [{name: namespace.sidecar-injector.istio.io, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
		namespaceSelector: {matchLabels: {istio-injection: enabled}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`,
		server.URL, bundle))
	return root
}

func admitted(ns *lab.Namespace, manifest string) error {
	_, err := ns.Create(manifest, nil)
	return err
}

// goodRoute is a valid object with a new name each time.
func goodRoute(metadata string) string {
	return strings.Replace(route("good", metadata, "route: [{destination: {host: echo}}]"), "name: good", "generateName: good-", 1)
}

// TestBesideIstiod shares one cluster among its parts, which run in order.
func TestBesideIstiod(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t, "--set=validation.failurePolicy=Fail")
	cluster := release.System.Cluster
	istiods, moved := labelledNamespace(t, cluster, "istiods", "istio-injection: enabled"), labelledNamespace(t, cluster, "moved", "istio.io/rev: pilotd")
	lab.Eventually(t, func() error { return refusal(moved, pod("grpc-agent", "", ""), unreachable) })
	lab.Eventually(t, func() error { return refusal(moved, goodRoute(""), unreachable) })
	foreignRoot := startIstiodsInjector(t, release.System)

	t.Run("pods that are not pilotd's do not wait for it", func(t *testing.T) {
		lab.Eventually(t, func() error { return admitted(istiods, pod("grpc-agent", "", "")) })
		lab.Must(t, admitted(istiods, pod("grpc-simple", "", "")))
		lab.Must(t, admitted(moved, pod("grpc-agent", `sidecar.istio.io/inject: "false"`, "")))
	})
	t.Run("nor does the config of another revision", func(t *testing.T) {
		lab.Must(t, admitted(moved, goodRoute("labels: {istio.io/rev: canary}")))
		lab.Must(t, refusal(moved, goodRoute("labels: {istio.io/rev: default}"), unreachable))
	})
	t.Run("istioctl does not take its pods for istiod's", func(t *testing.T) {
		var deployment appsv1.Deployment
		var service corev1.Service
		release.System.Get("Deployment", "istiod-pilotd", &deployment)
		release.System.Get("Service", "pilotd", &service)
		if deployment.Spec.Template.Labels["app"] == "istiod" || service.Labels["app"] == "istiod" {
			t.Error("pilotd has the label app=istiod")
		}
	})
	t.Run("a pod that would mount a foreign root is refused", func(t *testing.T) {
		moved.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert}, data: {root-cert.pem: %q}}", foreignRoot))
		release.RunPilotd()
		lab.Eventually(t, func() error { return refusal(moved, pod("grpc-agent", "", ""), "another CA's root") })
		moved.Delete("ConfigMap", "istio-ca-root-cert")
		lab.Eventually(t, func() error { return admitted(moved, pod("grpc-agent", "", "")) })
	})
}

func TestANamedRevisionTakesOnlyWhatNamesIt(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t, "--set=revision=grpc,validation.failurePolicy=Fail")
	cluster := release.System.Cluster
	istiods, plain := labelledNamespace(t, cluster, "istiods", "istio-injection: enabled"), labelledNamespace(t, cluster, "plain", "")
	moved, asking := labelledNamespace(t, cluster, "moved", "istio.io/rev: grpc"), pod("grpc-agent", "", "")
	own := goodRoute("labels: {istio.io/rev: grpc}")
	lab.Eventually(t, func() error { return refusal(moved, asking, unreachable) })
	lab.Eventually(t, func() error { return refusal(plain, own, unreachable) })
	lab.Must(t, refusal(plain, labelled(asking, "istio.io/rev: grpc"), unreachable))

	lab.Must(t, admitted(istiods, asking))
	lab.Must(t, admitted(plain, labelled(asking, `sidecar.istio.io/inject: "true"`)))
	lab.Must(t, admitted(plain, goodRoute("")))
	lab.Must(t, admitted(plain, goodRoute("labels: {istio.io/rev: default}")))

	release.RunPilotd()
	lab.Eventually(t, func() error { return admitted(plain, own) })
	lab.Eventually(t, func() error { return admitted(moved, asking) })
	lab.Must(t, refusal(plain, route("bad", "labels: {istio.io/rev: grpc}", badRoute), "denied the request"))
	if stored, _ := admit(t, moved, asking); len(stored.Spec.InitContainers) != 1 {
		t.Error("a pod of pilotd's revision got no agent")
	}
}
