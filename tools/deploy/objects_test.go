package deploy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// rendered maps KIND/NAME to the YAML of each of the chart's objects.
type rendered map[string]string

func render(t *testing.T, values string) rendered {
	t.Helper()
	manifest, err := lab.RenderChart(t, "mesh", "--set=crds.install=false,"+values)
	lab.Must(t, err)
	objects := rendered{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var object metav1.PartialObjectMetadata
		lab.Must(t, yaml.Unmarshal([]byte(document), &object))
		objects[object.Kind+"/"+object.Name] = document
	}
	return objects
}

func decode[T any](t *testing.T, objects rendered, id string) (object T) {
	t.Helper()
	if objects[id] == "" {
		t.Fatalf("there is no %s among %q", id, slices.Sorted(maps.Keys(objects)))
	}
	lab.Must(t, yaml.Unmarshal([]byte(objects[id]), &object))
	return object
}

// An upgrade would replace a renamed object, and fail on a changed selector.
func TestARevisionAloneRenamesNothing(t *testing.T) {
	t.Parallel()
	objects := render(t, "revision=blue,etcd.bundled.enabled=true")
	want := []string{
		"ClusterRole/pilotd-mesh", "ClusterRoleBinding/pilotd-mesh", "ConfigMap/pilotd", "Deployment/istiod-pilotd", "HorizontalPodAutoscaler/pilotd",
		"MutatingWebhookConfiguration/pilotd-mesh", "NetworkPolicy/pilotd-etcd", "PodDisruptionBudget/pilotd", "Role/pilotd", "RoleBinding/pilotd",
		"Service/pilotd", "Service/pilotd-etcd", "ServiceAccount/pilotd", "StatefulSet/pilotd-etcd", "ValidatingWebhookConfiguration/pilotd-mesh",
	}
	if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, want) {
		t.Errorf("got the objects %q, want %q", got, want)
	}
	selector := metav1.FormatLabelSelector(decode[appsv1.Deployment](t, objects, "Deployment/istiod-pilotd").Spec.Selector)
	if want := "app.kubernetes.io/component=discovery,app.kubernetes.io/name=pilotd"; selector != want {
		t.Errorf("got the selector %s, want %s", selector, want)
	}
}

func TestRevisionsShareNoObjectAndNoPod(t *testing.T) {
	t.Parallel()
	const all = "etcd.bundled.enabled=true,serviceMonitor.enabled=true,gateways.ingress.enabled=true,gateways.eastWest.enabled=true,gateways.eastWest.network=east"
	releases := map[string]rendered{"": render(t, all), "-next": render(t, all+",revision=next,revisionedNames=true")}
	for id := range releases["-next"] {
		if !strings.HasSuffix(id, "-next") {
			t.Errorf("the name of %s lacks the revision", id)
		}
	}
	type selecting struct {
		Spec struct{ Selector metav1.LabelSelector }
	}
	for own, objects := range releases {
		for other, others := range releases {
			expect := func(id string, selector, of map[string]string) {
				if got := labels.SelectorFromSet(selector).Matches(labels.Set(of)); got != (own == other) {
					t.Errorf("%s selects %v: %t", id, of, got)
				}
			}
			for service, deployment := range map[string]string{"pilotd": "istiod-pilotd", "pilotd-ingressgateway": "pilotd-ingressgateway", "pilotd-eastwestgateway": "pilotd-eastwestgateway"} {
				pod := decode[appsv1.Deployment](t, others, "Deployment/"+deployment+other).Spec.Template.Labels
				expect("Service/"+service+own, decode[corev1.Service](t, objects, "Service/"+service+own).Spec.Selector, pod)
				expect("Deployment/"+deployment+own, decode[selecting](t, objects, "Deployment/"+deployment+own).Spec.Selector.MatchLabels, pod)
			}
			for id, of := range map[string]map[string]string{
				"PodDisruptionBudget/pilotd" + own: decode[appsv1.Deployment](t, others, "Deployment/istiod-pilotd"+other).Spec.Template.Labels,
				"ServiceMonitor/pilotd" + own:      decode[corev1.Service](t, others, "Service/pilotd"+other).Labels,
			} {
				expect(id, decode[selecting](t, objects, id).Spec.Selector.MatchLabels, of)
			}
		}
	}
}

func TestServiceMonitorScrapesTheMonitoringPort(t *testing.T) {
	t.Parallel()
	objects := render(t, "serviceMonitor.enabled=true,serviceMonitor.interval=15s,serviceMonitor.labels.release=prometheus")
	type endpoint struct{ Port, Path, Interval string }
	monitor := decode[struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Endpoints []endpoint }
	}](t, objects, "ServiceMonitor/pilotd")
	ports := decode[corev1.Service](t, objects, "Service/pilotd").Spec.Ports
	monitoring := ports[slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Port == 15014 })]
	if !slices.Equal(monitor.Spec.Endpoints, []endpoint{{monitoring.Name, "/metrics", "15s"}}) || monitor.Metadata.Labels["release"] != "prometheus" {
		t.Errorf("got %s", objects["ServiceMonitor/pilotd"])
	}
}

func TestRightsFollowTheValues(t *testing.T) {
	t.Parallel()
	// A right is VERB RESOURCE, with a name if it is wanted for that one only.
	signing := []string{"get secrets", "create secrets", "update secrets istio-ca-secret", "update secrets pilotd-ca-secret", "create configmaps", "update configmaps istio-ca-root-cert"}
	registering := []string{"create workloadentries", "update workloadentries", "delete workloadentries", "watch workloadgroups", "watch leases", "patch leases", "delete leases"}
	for values, tc := range map[string]struct{ has, lacks []string }{
		"autoRegister=false": {has: signing, lacks: append([]string{"update secrets cacerts"}, registering...)},
		"autoRegister=true":  {has: registering},
		"externalCA.address=ca:443,externalCA.tlsSecret=own": {has: []string{"list secrets", "watch secrets"}, lacks: signing},
	} {
		objects := render(t, values)
		rules := slices.Concat(decode[rbacv1.Role](t, objects, "Role/pilotd").Rules, decode[rbacv1.ClusterRole](t, objects, "ClusterRole/pilotd-mesh").Rules)
		for _, right := range slices.Concat(tc.has, tc.lacks) {
			words := append(strings.Fields(right), "")
			granted := slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool {
				return slices.Contains(r.Verbs, words[0]) && slices.Contains(r.Resources, words[1]) && (r.ResourceNames == nil || slices.Contains(r.ResourceNames, words[2]))
			})
			if granted != slices.Contains(tc.has, right) {
				t.Errorf("with %s, pilotd may %s: %t", values, right, granted)
			}
		}
	}
}
