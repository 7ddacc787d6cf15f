package migrate

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	meshv1 "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/server"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

// checkerOf has the namespaces bank, shop and web.
func checkerOf(mesh *meshv1.MeshConfig, found ...model.Finding) *checker {
	findings := model.NewFindings(slog.New(slog.DiscardHandler))
	findings.Set("test", found...)
	c := newChecker(server.Options{Namespace: "istio-system"}, server.Survey{
		Findings: findings.List(), WithSilenced: findings.ListWithSilenced(),
		Mesh: webhook.Mesh{Config: func() *meshv1.MeshConfig { return mesh }, PlaintextAddress: "pilotd:15010"},
	})
	for _, name := range []string{"bank", "shop", "web"} {
		c.namespace(name)
	}
	return c
}

func verdictsOf(r Report) string {
	var verdicts []string
	for _, n := range r.Namespaces {
		verdicts = append(verdicts, string(n.Verdict))
	}
	return strings.Join(verdicts, " ")
}

func TestSilenceLeavesTheVerdict(t *testing.T) {
	ref := model.ObjectRef{Kind: "Sidecar", Namespace: "shop", Name: "a"}
	for code, want := range map[model.Code]string{
		model.CodeTLSMismatch: "safe blocked safe", model.CodeUnsupportedKind: "safe blocked safe", model.CodeIgnored: "safe changes safe",
	} {
		silence := model.Silences(string(code))[0]
		silence.Object = ref
		r := checkerOf(nil, model.Finding{Severity: model.Warning, Code: code, Object: ref, Cause: "a cause"}, silence).conclude()
		if got := verdictsOf(r); got != want || len(r.Findings) > 0 || len(r.Namespaces[1].Blockers)+len(r.Namespaces[1].Changes) != 1 {
			t.Errorf("with %s silenced: %q, want %q, in %+v", code, got, want, r)
		}
	}
}

func TestALostObjectChangesWhoeverSeesIt(t *testing.T) {
	const all, none = "changes blocked changes", "safe blocked safe"
	private := &meshv1.MeshConfig{DefaultVirtualServiceExportTo: []string{"."}}
	for _, tc := range []struct {
		kind   *config.Kind
		object string
		usable bool
		mesh   *meshv1.MeshConfig
		want   string
	}{
		{kind: config.VirtualService, object: `{}`, want: all},
		{kind: config.DestinationRule, object: `{"spec": {"exportTo": ["*"]}}`, want: all},
		{kind: config.ServiceEntry, object: `{"spec": {"workloadSelector": {}}}`, mesh: private, want: all},
		{kind: config.ServiceEntry, object: `{"spec": {"exportTo": [".", "web", "gone"]}}`, want: "safe blocked changes"},
		{kind: config.VirtualService, object: `{"spec": {"exportTo": ["."]}}`, want: none},
		{kind: config.VirtualService, object: `{}`, mesh: private, want: none},
		{kind: config.VirtualService, object: `{"spec": {"exportTo": ["*"]}}`, mesh: private, want: all},
		{kind: config.DestinationRule, object: `{"spec": {"workloadSelector": {}}}`, want: none},
		{kind: config.AuthorizationPolicy, object: `{}`, want: none},
		{kind: config.VirtualService, object: `{"metadata": {"labels": {"istio.io/rev": "old"}}}`, usable: true, want: all},
		{kind: config.VirtualService, object: `{}`, usable: true, want: "safe safe safe"},
	} {
		ref := model.ObjectRef{Kind: tc.kind.Name, Namespace: "shop", Name: "a"}
		c := checkerOf(tc.mesh, model.Finding{Severity: model.Error, Object: ref})
		if tc.usable {
			c = checkerOf(tc.mesh)
		}
		var object meshObject
		if err := json.Unmarshal([]byte(tc.object), &object); err != nil {
			t.Fatal(err)
		}
		c.judgeObject(kubeclient.ServedKind{Name: tc.kind.Name, Resource: kubeclient.Resource{Group: tc.kind.Group, Plural: tc.kind.Plural}}, ref, object)
		if got := verdictsOf(c.conclude()); got != tc.want {
			t.Errorf("%s %s gives %q, want %q", tc.kind.Name, tc.object, got, tc.want)
		}
	}
}

func TestAPodWithoutAnAgentIsProxylessToo(t *testing.T) {
	c := checkerOf(nil, model.Finding{
		Severity: model.Warning, Code: model.CodeUnsupportedByGRPC, Object: model.ObjectRef{Kind: "VirtualService", Namespace: "shop", Name: "a"},
	})
	plain := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
	simple := plain.DeepCopy()
	simple.Annotations = map[string]string{"inject.istio.io/templates": "grpc-simple"}
	simple.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "GRPC_XDS_BOOTSTRAP"}}
	c.countPods(map[kubeclient.Key]podVerdict{{Namespace: "bank", Name: "a"}: c.judgePod(&plain), {Namespace: "web", Name: "a"}: c.judgePod(simple)})
	r := c.conclude()
	if diff := cmp.Diff([]int{0, 1}, []int{r.Namespaces[0].Proxyless, r.Namespaces[2].Proxyless}); diff != "" || verdictsOf(r) != "safe changes changes" {
		t.Errorf("proxyless pods (-want +got):\n%s\nin %+v", diff, r)
	}
}
