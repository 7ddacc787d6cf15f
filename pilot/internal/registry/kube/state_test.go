package kube

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func echoObjects() []metav1.Object {
	return []metav1.Object{newService("echo"), newSlice("echo-1", newEndpoint("10.0.0.1", "a")), newPod("a", "v1", "n1"), newNode("n1", "z1")}
}

func permutations(items []int) [][]int {
	if len(items) <= 1 {
		return [][]int{items}
	}
	var all [][]int
	for i, first := range items {
		for _, rest := range permutations(slices.Concat(items[:i], items[i+1:])) {
			all = append(all, append([]int{first}, rest...))
		}
	}
	return all
}

func TestArrivalOrderDoesNotMatter(t *testing.T) {
	const want = "7070 10.0.0.1:8080 ready version=v1 @eu/z1"
	objects := echoObjects()
	for _, order := range permutations([]int{0, 1, 2, 3}) {
		t.Run(fmt.Sprint("events", order), func(t *testing.T) {
			c := newCluster()
			for _, i := range order {
				c.set(objects[i])
			}
			c.expect(t, want)
		})
		t.Run(fmt.Sprint("listings", order), func(t *testing.T) {
			c := newUnsyncedCluster()
			c.state.applyNamespaces(updateOf(listing, slimNamespace, objects))
			list := []func(){
				func() { c.state.applyServices(updateOf(listing, slimService, objects)) },
				func() { c.state.applySlices(updateOf(listing, slimSlice, objects)) },
				func() { c.state.applyPods(updateOf(listing, slimPod, objects)) },
				func() { c.state.applyNodes(updateOf(listing, slimNode, objects)) },
			}
			for step, i := range order {
				list[i]()
				changed, last := c.flush(), step == len(order)-1
				if changed.complete != last || (len(changed.shards) > 0) != last || (len(changed.pods) > 0) != last {
					t.Fatalf("after %d of 4 listings, published %+v", step+1, changed)
				}
			}
			c.expect(t, want)
		})
	}
}

func TestEmptyClusterSyncsOnce(t *testing.T) {
	c := newUnsyncedCluster()
	for _, want := range []bool{true, false} {
		c.apply(listing)
		if c.flush().complete != want {
			t.Errorf("complete is not %t", want)
		}
	}
}

func TestDeletingOneSliceKeepsTheOthers(t *testing.T) {
	second := newSlice("echo-2", newEndpoint("10.0.0.2", ""))
	c := newCluster(newService("echo"), newSlice("echo-1", newEndpoint("10.0.0.1", "")), second)
	c.remove(second)
	c.expect(t, "7070 10.0.0.1:8080 ready")
}

func TestReusedIP(t *testing.T) {
	x, y := newPod("x", "v1", ""), newPod("y", "v2", "")
	c := newCluster(newService("echo"), x, newSlice("echo-1", newEndpoint("10.0.0.1", "x")))
	c.set(y, newSlice("echo-1", newEndpoint("10.0.0.2", "x"), newEndpoint("10.0.0.1", "y")))
	c.expect(t, "7070 10.0.0.1:8080 ready version=v2", "7070 10.0.0.2:8080 ready version=v1")
	c.set(newSlice("echo-1", newEndpoint("10.0.0.1", "y")))
	c.remove(x)
	c.expect(t, "7070 10.0.0.1:8080 ready version=v2")
}

func TestIrrelevantChangesCostNothing(t *testing.T) {
	c := newCluster(echoObjects()...)
	c.apply(listing, echoObjects()...)
	c.apply(upsert,
		with(newNode("n1", "z1"), func(n *corev1.Node) { n.Status.Conditions = []corev1.NodeCondition{{LastHeartbeatTime: metav1.Now()}} }),
		with(newPod("a", "v1", "n1"), func(p *corev1.Pod) { p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 3}} }),
		with(newService("echo"), func(s *corev1.Service) { s.Annotations = map[string]string{"owner": "payments"} }),
		newNode("n2", "z2"),
	)
	if c.state.pending() {
		t.Errorf("work is pending: %v, %+v", c.state.stale, c.state.next)
	}
	c.apply(upsert, with(newPod("a", "v1", "n1"), markReady))
	if len(c.state.stale) > 0 {
		t.Error("a pod's readiness, which the slice decides, made its service stale")
	}
}

func TestOnlyTouchedServicesAreRebuilt(t *testing.T) {
	c := newCluster(append(echoObjects(), newService("other"), newSlice("other-1", newEndpoint("10.0.0.2", "b")), newPod("b", "v1", "n2"))...)
	for _, change := range []metav1.Object{newNode("n1", "z9"), newPod("a", "v2", "n1"), newSlice("echo-1")} {
		c.apply(upsert, change)
		stale := len(c.state.stale)
		if got := slices.Collect(maps.Keys(c.flush().shards)); stale != 1 || !slices.Equal(got, []model.ServiceKey{echoKey}) {
			t.Errorf("a change of %T rebuilt %d services and published %v", change, stale, got)
		}
	}
}

func TestEndpointsShareTheirPodsWorkload(t *testing.T) {
	c := newCluster(echoObjects()...)
	c.set(with(newPod("a", "v1", "n1"), markReady))
	if c.shards[echoKey].Endpoints[0].Workload != c.pods[model.PodKey{Namespace: namespace, Name: "a"}].Workload {
		t.Error("the endpoint has its own copy")
	}
}

// BenchmarkSliceChange flips one of a service's ten endpoints.
func BenchmarkSliceChange(b *testing.B) {
	workloads := func(service string, pods int) (objects []metav1.Object, slice *discoveryv1.EndpointSlice) {
		slice = newSlice(service + "-1")
		for i := range pods {
			pod := newPod(fmt.Sprint(service, "-", i), "v1", "n1")
			endpoint := newEndpoint(fmt.Sprint("10.0.0.", i+1), pod.Name)
			endpoint.NodeName = &pod.Spec.NodeName
			objects, slice.Endpoints = append(objects, pod), append(slice.Endpoints, *endpoint)
		}
		return append(objects, newService(service), slice), slice
	}
	for _, unrelated := range []int{100, 10_000} {
		b.Run(fmt.Sprint("unrelated=", unrelated), func(b *testing.B) {
			objects, slice := workloads("echo", 10)
			for i := range unrelated {
				more, _ := workloads(fmt.Sprint("other", i), 3)
				objects = append(objects, more...)
			}
			c := newCluster(append(objects, newNode("n1", "z1"))...)
			ready := true
			slice.Endpoints[0].Conditions.Ready = &ready
			b.ReportAllocs()
			for b.Loop() {
				ready = !ready
				c.state.applySlices(updateOf(upsert, slimSlice, []metav1.Object{slice}))
				if changed := c.state.flush(); len(changed.shards) != 1 {
					b.Fatalf("published %d shards", len(changed.shards))
				}
			}
		})
	}
}
