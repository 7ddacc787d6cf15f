package kubeclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// benchKind is a kind as the benchmarks serve and read it. Each reader slims an object to the same bytes.
type benchKind struct {
	resource        Resource
	name, mediaType string
	count           int
	encode          func(i int) []byte
	// empty is the type that client-go decodes into.
	empty runtime.Object
	slim  func(runtime.Object) []byte
	watch func(context.Context, *Client, Resource, func(Update[[]byte]))
}

var benchKinds = []benchKind{
	builtinKind(Resource{Version: "v1", Plural: "pods"}, "Pod", 10_000, benchPod, func(pod *corev1.Pod) []byte {
		return []byte(string(pod.UID) + pod.Status.PodIP + pod.Spec.NodeName)
	}),
	builtinKind(Resource{Group: "discovery.k8s.io", Version: "v1", Plural: "endpointslices"}, "EndpointSlice", 5000, benchSlice,
		func(slice *discoveryv1.EndpointSlice) (addresses []byte) {
			for _, endpoint := range slice.Endpoints {
				addresses = append(addresses, endpoint.Addresses[0]...)
			}
			return addresses
		}),
	{
		resource: Resource{Group: "networking.istio.io", Version: "v1", Plural: "virtualservices"},
		name:     "VirtualService", mediaType: runtime.ContentTypeJSON, count: 2000, encode: benchRoute,
		empty: &unstructured.Unstructured{}, slim: mustJSON[runtime.Object],
		watch: func(ctx context.Context, c *Client, r Resource, apply func(Update[[]byte])) {
			WatchCustom(ctx, c, CustomResource{Group: r.Group, Plural: r.Plural, Versions: []string{r.Version}}, apply)
		},
	},
}

func builtinKind[A any, P interface {
	Object[A]
	runtime.Object
	marshaler
}](r Resource, name string, count int, build func(int) P, slim func(P) []byte) benchKind {
	return benchKind{
		resource: r, name: name, mediaType: runtime.ContentTypeProtobuf, count: count, empty: P(new(A)),
		encode: func(i int) []byte { return marshal(build(i)) },
		slim:   func(object runtime.Object) []byte { return slim(object.(P)) },
		watch: func(ctx context.Context, c *Client, r Resource, apply func(Update[[]byte])) {
			Watch(ctx, c, r, slim, apply)
		},
	}
}

func (k benchKind) groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: k.resource.Group, Version: k.resource.Version}
}

func (k benchKind) typeMeta(suffix string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: k.groupVersion().String(), Kind: k.name + suffix}
}

func (k benchKind) isJSON() bool { return k.mediaType == runtime.ContentTypeJSON }

func (k benchKind) marshal(object marshaler) []byte {
	if k.isJSON() {
		return mustJSON(object)
	}
	return marshal(object)
}

func (k benchKind) wrap(suffix string, message []byte) []byte {
	kind := runtime.TypeMeta{APIVersion: k.groupVersion().String(), Kind: k.name + suffix}
	return append([]byte("k8s\x00"), marshal(&runtime.Unknown{TypeMeta: kind, Raw: message})...)
}

func (k benchKind) list(objects [][]byte, next string) []byte {
	meta := k.marshal(&metav1.ListMeta{ResourceVersion: benchVersion, Continue: next})
	if k.isJSON() {
		return fmt.Appendf(nil, `{"apiVersion":"%s","kind":"%sList","metadata":%s,"items":[%s]}`, k.groupVersion(), k.name, meta, bytes.Join(objects, []byte(",")))
	}
	list := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), meta)
	for _, object := range objects {
		list = protowire.AppendBytes(protowire.AppendTag(list, 2, protowire.BytesType), object)
	}
	return k.wrap("List", list)
}

func (k benchKind) event(eventType watch.EventType, object []byte) []byte {
	if k.isJSON() {
		return fmt.Appendf(nil, `{"type":%q,"object":%s}`+"\n", eventType, object)
	}
	frame := marshal(&metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: k.wrap("", object)}})
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

func benchUID(i int) types.UID { return types.UID(fmt.Sprintf("%036d", i)) }

func benchIP(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&0xff, i&0xff) }

// benchMeta has managed fields of about that many bytes.
func benchMeta(i, managed int) metav1.ObjectMeta {
	const field = `"f:field":{},`
	return metav1.ObjectMeta{
		Namespace: fmt.Sprint("team-", i%20), Name: fmt.Sprint("checkout-7d9c6b5f4-", i), UID: benchUID(i), ResourceVersion: benchVersion,
		CreationTimestamp: metav1.Unix(1.7e9, 0),
		Labels:            map[string]string{"app": "checkout", "version": "v1", "pod-template-hash": "7d9c6b5f4"},
		OwnerReferences:   []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "checkout-7d9c6b5f4", UID: benchUID(0)}},
		ManagedFields: []metav1.ManagedFieldsEntry{{
			Manager: "controller", Operation: metav1.ManagedFieldsOperationUpdate, FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1("{" + strings.Repeat(field, managed/len(field)) + `".":{}}`),
		}},
	}
}

// benchPod is a Deployment's pod with two containers, of about 4 KiB.
func benchPod(i int) *corev1.Pod {
	const image = "registry.example/shop/checkout:1.2.3"
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	container := corev1.Container{
		Name: "server", Image: image, Ports: []corev1.ContainerPort{{Name: "grpc", ContainerPort: 7070}},
		Env:            slices.Repeat([]corev1.EnvVar{{Name: "SOME_SETTING", Value: "the value of that setting"}}, 8),
		Resources:      corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
		VolumeMounts:   []corev1.VolumeMount{{Name: "token", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 7070}}},
	}
	return &corev1.Pod{
		ObjectMeta: benchMeta(i, 2000),
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container, container}, NodeName: fmt.Sprint("node-", i%100), ServiceAccountName: "checkout"},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: benchIP(i), PodIPs: []corev1.PodIP{{IP: benchIP(i)}},
			Conditions:        slices.Repeat([]corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}, 5),
			ContainerStatuses: slices.Repeat([]corev1.ContainerStatus{{Name: "server", Ready: true, Image: image, ContainerID: strings.Repeat("c", 77)}}, 2),
		},
	}
}

// benchSlice has ten endpoints.
func benchSlice(i int) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: benchMeta(i, 400), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Name: new("grpc"), Port: new(int32(7070))}},
	}
	for pod := 10 * i; pod < 10*(i+1); pod++ {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{benchIP(pod)}, NodeName: new(fmt.Sprint("node-", pod%100)), Zone: new("zone-a"),
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: slice.Namespace, Name: fmt.Sprint("checkout-7d9c6b5f4-", pod), UID: benchUID(pod)},
		})
	}
	return slice
}

// benchRoute has five routes.
func benchRoute(i int) []byte {
	const route = `{"match":[{"uri":{"prefix":"/shop.Checkout/"},"headers":{"x-user":{"exact":"tester"}}}],"timeout":"5s","route":[` +
		`{"destination":{"host":"checkout","subset":"v1"},"weight":90},{"destination":{"host":"checkout","subset":"v2"},"weight":10}]}`
	return fmt.Appendf(nil, `{"apiVersion":"networking.istio.io/v1","kind":"VirtualService","metadata":%s,"spec":{"hosts":["checkout"],"http":[%s]}}`,
		mustJSON(benchMeta(i, 0)), strings.Join(slices.Repeat([]string{route}, 5), ","))
}
