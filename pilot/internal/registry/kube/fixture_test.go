package kube

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const namespace, systemNamespace = "shop", "istio-system"

var echoKey = model.KubeServiceKey("echo", namespace, "cluster.local")

// cluster feeds API objects to a state, and keeps what a sink would hold.
type cluster struct {
	state    *state
	shards   map[model.ServiceKey]*model.Shard
	pods     map[model.PodKey]*model.Pod
	findings map[model.ObjectRef][]model.Finding
}

func newUnsyncedCluster() *cluster {
	held := newChanges()
	return &cluster{newState("east", "cluster.local", systemNamespace), held.shards, held.pods, held.findings}
}

// newCluster returns a cluster that has listed the given objects.
func newCluster(objects ...metav1.Object) *cluster {
	c := newUnsyncedCluster()
	c.apply(listing, objects...)
	c.flush()
	return c
}

type verb int

const (
	upsert verb = iota
	deletion
	listing
)

func (c *cluster) apply(verb verb, objects ...metav1.Object) {
	c.state.applyServices(updateOf(verb, slimService, objects))
	c.state.applySlices(updateOf(verb, slimSlice, objects))
	c.state.applyPods(updateOf(verb, slimPod, objects))
	c.state.applyNodes(updateOf(verb, slimNode, objects))
	c.state.applyNamespaces(updateOf(verb, slimNamespace, objects))
}

func updateOf[O metav1.Object, T any](verb verb, slim func(O) T, objects []metav1.Object) kubeclient.Update[T] {
	update := kubeclient.Update[T]{Objects: map[kubeclient.Key]T{}, Complete: verb == listing}
	for _, object := range objects {
		key := kubeclient.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
		if typed, ok := object.(O); ok && verb == deletion {
			update.Deleted = append(update.Deleted, key)
		} else if ok {
			update.Objects[key] = slim(typed)
		}
	}
	return update
}

func (c *cluster) flush() changes {
	changed := c.state.flush()
	merge(c.shards, changed.shards, func(shard *model.Shard) bool { return shard == nil })
	merge(c.pods, changed.pods, func(pod *model.Pod) bool { return pod == nil })
	merge(c.findings, changed.findings, func(findings []model.Finding) bool { return len(findings) == 0 })
	return changed
}

func merge[K comparable, V any](held, changed map[K]V, isRemoval func(V) bool) {
	maps.Copy(held, changed)
	for key, value := range changed {
		if isRemoval(value) {
			delete(held, key)
		}
	}
}

func (c *cluster) set(objects ...metav1.Object) {
	c.apply(upsert, objects...)
	c.flush()
}

func (c *cluster) remove(objects ...metav1.Object) {
	c.apply(deletion, objects...)
	c.flush()
}

// expect compares echo's endpoints, each written as "servicePort address:port[+second] health[ labels][ @locality]".
func (c *cluster) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, e := range c.shards[echoKey].Endpoints {
		text := fmt.Sprintf("%d %s:%d", e.ServicePort, e.IP, e.Port)
		if e.SecondIP.IsValid() {
			text += "+" + e.SecondIP.String()
		}
		text = strings.TrimSpace(fmt.Sprint(text, " ", e.Health, " ", e.Workload.Labels))
		if locality := e.Workload.Locality.String(); locality != "" {
			text += " @" + locality
		}
		got = append(got, text)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("endpoints (-want +got):\n%s", diff)
	}
}

func with[T any](value T, edit func(T)) T {
	edit(value)
	return value
}

func newService(name string, families ...corev1.IPFamily) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.ServiceSpec{
			Selector:   map[string]string{"app": name},
			Ports:      []corev1.ServicePort{{Name: "grpc", Port: 7070}},
			IPFamilies: families,
		},
	}
}

// newSlice returns a slice named "<service>-<anything>", in the family of its first endpoint.
func newSlice(name string, endpoints ...*discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	service, _, _ := strings.Cut(name, "-")
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("grpc"), Port: new(int32(8080))}},
	}
	for i, endpoint := range endpoints {
		if i == 0 && strings.Contains(endpoint.Addresses[0], ":") {
			slice.AddressType = discoveryv1.AddressTypeIPv6
		}
		slice.Endpoints = append(slice.Endpoints, *endpoint)
	}
	return slice
}

func newEndpoint(address, pod string) *discoveryv1.Endpoint {
	endpoint := &discoveryv1.Endpoint{Addresses: []string{address}}
	if pod != "" {
		endpoint.TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod, UID: types.UID(pod)}
	}
	return endpoint
}

func unready(endpoint *discoveryv1.Endpoint) { endpoint.Conditions.Ready = new(false) }

func newPod(name, version, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"version": version}},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

func markReady(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func newNode(name, zone string) *corev1.Node {
	labels := map[string]string{corev1.LabelTopologyRegion: "eu", corev1.LabelTopologyZone: zone}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}
