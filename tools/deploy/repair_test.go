package deploy

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// States of the container istio-validation, as a kubelet reports them.
const (
	failing   = `"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 126}}`
	recovered = `"state": {"terminated": {"exitCode": 0}}, "lastState": {"terminated": {"exitCode": 126}}`
	crashing  = `"state": {"terminated": {"exitCode": 1}}`
)

const (
	repairedMetric = "istio_cni_repair_pods_repaired_total"
	brokenLabel    = "cni.istio.io/uninitialized"
)

func core(t *testing.T, ns *lab.Namespace, plural string) dynamic.ResourceInterface {
	config, err := clientcmd.BuildConfigFromFlags("", ns.Cluster.Kubeconfig(t, lab.Access{}))
	lab.Must(t, err)
	return dynamic.NewForConfigOrDie(config).Resource(corev1.SchemeGroupVersion.WithResource(plural)).Namespace(ns.Name)
}

func setValidation(t *testing.T, ns *lab.Namespace, name, state string) {
	t.Helper()
	status := `{"status": {"initContainerStatuses": [{"name": "istio-validation", ` + state + `}]}}`
	_, err := core(t, ns, "pods").Patch(t.Context(), name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	lab.Must(t, err)
}

const validatingPod = `{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {sidecar.istio.io/status: "{}"}},
	spec: {serviceAccountName: default, initContainers: [{name: istio-validation, image: pilotd}], containers: [{name: app, image: app}]}}`

func putValidating(t *testing.T, ns *lab.Namespace, name, state string) corev1.Pod {
	t.Helper()
	stored, _ := admit(t, ns, fmt.Sprintf(validatingPod, name))
	setValidation(t, ns, name, state)
	return stored
}

func expectMetric(t *testing.T, want float64, pilots []*lab.Pilot, name string, labels ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		var sum float64
		for _, pilot := range pilots {
			sum += pilot.Metric(name, labels...)
		}
		if sum != want {
			return fmt.Errorf("%s%s is %v, want %v", name, labels, sum, want)
		}
		return nil
	})
}

func expectRepairs(t *testing.T, want float64, pilots ...*lab.Pilot) {
	t.Helper()
	expectMetric(t, want, pilots, repairedMetric, "result=success")
}

func expectEvent(t *testing.T, ns *lab.Namespace, pod corev1.Pod, reason string) {
	t.Helper()
	events := core(t, ns, "events")
	lab.Eventually(t, func() error {
		list, err := events.List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID) + ",reason=" + reason})
		if err == nil && len(list.Items) == 0 {
			err = fmt.Errorf("%s has no event %s", pod.Name, reason)
		}
		return err
	})
}

// expectPods takes each pod's name, and "!" after it if it is labelled as broken.
func expectPods(t *testing.T, ns *lab.Namespace, want string) {
	t.Helper()
	list, err := core(t, ns, "pods").List(t.Context(), metav1.ListOptions{})
	lab.Must(t, err)
	var names []string
	for _, pod := range list.Items {
		names = append(names, pod.GetName()+map[string]string{"true": "!"}[pod.GetLabels()[brokenLabel]])
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("got the pods %q, want %q", got, want)
	}
}

// TestRepair shares one cluster among its parts, which run in order.
func TestRepair(t *testing.T) {
	t.Parallel()
	cluster := lab.StartAPIServer(t)
	front, system, shop := cluster.StartFront(t), cluster.Namespace(t, "istio-system"), cluster.Namespace(t, "shop")
	grant := func(mode string) {
		rbac, err := lab.RenderChart(t, system.Name, "--set=crds.install=false,repair="+mode, "--show-only=templates/rbac.yaml")
		lab.Must(t, err)
		system.Apply(rbac)
	}
	grant("")
	kubeconfig := cluster.Kubeconfig(t, lab.Access{Addr: front.Addr, Token: system.Token("pilotd")})
	start := func(mode string) *lab.Pilot { return lab.StartPilot(t, "--kubeconfig", kubeconfig, "--repair="+mode) }
	// replaceOnTouch puts a new pod in the place of a stuck one, just before pilotd's request for it arrives.
	replaceOnTouch := func(name string, pilots ...*lab.Pilot) {
		arrived, replaced := make(chan struct{}), make(chan struct{})
		announce := sync.OnceFunc(func() { close(arrived) })
		front.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, "/pods/"+name) {
				announce()
				select {
				case <-replaced:
				case <-r.Context().Done():
				}
			}
			return false
		})
		putValidating(t, shop, name, failing)
		lab.Eventually(t, func() error {
			select {
			case <-arrived:
				return nil
			default:
				return fmt.Errorf("pilotd has not touched %s", name)
			}
		})
		shop.Delete("Pod", name)
		admit(t, shop, fmt.Sprintf(validatingPod, name))
		close(replaced)
		expectMetric(t, 1, pilots, repairedMetric, "result=skip")
	}

	early := putValidating(t, shop, "early", failing)
	putValidating(t, shop, "crashing", crashing)
	putValidating(t, shop, "recovered", recovered)
	first := start("label")
	t.Log("without its rights, it says so")
	first.ExpectBody("/debug/findings", "pilotd-repair")
	expectPods(t, shop, "crashing early recovered")

	t.Log("one replica labels stuck pods, and spares one that has only the name")
	grant("label")
	expectRepairs(t, 1, first)
	expectEvent(t, shop, early, "LabelBrokenPod")
	second := start("label")
	replaceOnTouch("reborn", first, second)
	expectPods(t, shop, "crashing early! reborn recovered")
	expectMetric(t, 0, []*lab.Pilot{second}, "pilotd_repair_leader")
	expectMetric(t, 0, []*lab.Pilot{second}, repairedMetric)

	t.Log("the other takes over, and tries again after a failure")
	first.Stop()
	var refused atomic.Bool
	front.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPatch || refused.Swap(true) {
			return false
		}
		w.WriteHeader(http.StatusInternalServerError)
		return true
	})
	putValidating(t, shop, "late", failing)
	expectRepairs(t, 1, second)
	expectMetric(t, 1, []*lab.Pilot{second}, repairedMetric, "result=fail")
	expectPods(t, shop, "crashing early! late! reborn recovered")

	t.Log("a killed replica's Lease runs out, and the next deletes")
	second.Kill()
	grant("delete")
	third := start("delete")
	expectRepairs(t, 2, third)
	expectEvent(t, shop, early, "DeleteBrokenPod")
	replaceOnTouch("twin", third)
	expectPods(t, shop, "crashing reborn recovered twin")
}
