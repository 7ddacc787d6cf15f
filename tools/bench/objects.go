package main

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func nodeName(zone int) string { return fmt.Sprint("node-", zone) }
func zoneName(zone int) string { return fmt.Sprint("zone-", zone) }

func objectMeta(namespace, name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: labels, CreationTimestamp: metav1.Now()}
}

func nodeObject(zone int) *corev1.Node {
	return &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: objectMeta("", nodeName(zone), map[string]string{corev1.LabelTopologyRegion: "region", corev1.LabelTopologyZone: zoneName(zone)}),
	}
}

// clusterIP is in the API server's range, which is on the lab's loopback, unless calls to it are to be captured.
func clusterIP(index int, captured bool) string {
	return fmt.Sprintf("10.%d.%d.%d", map[bool]int{false: 96, true: 97}[captured], 1+index/250, 1+index%250)
}

func serviceObject(svc *service, ip string) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: objectMeta(svc.namespace, svc.name, nil),
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": svc.name}, ClusterIP: ip, ClusterIPs: []string{ip},
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports:      []corev1.ServicePort{{Name: "grpc", Port: int32(svc.port), TargetPort: intstr.FromInt(svc.port)}},
		},
	}
}

func (s *service) podLabels() map[string]string {
	labels := map[string]string{"app": s.name, "version": "v1", "pod-template-hash": "5d8f7c9b6d"}
	if s.injected {
		labels["security.istio.io/tlsMode"] = "istio"
	}
	return labels
}

func podObject(svc *service, p pod) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: objectMeta(svc.namespace, p.name, svc.podLabels()),
		Spec: corev1.PodSpec{
			NodeName: nodeName(p.zone), ServiceAccountName: "default",
			Containers: []corev1.Container{{Name: "app", Image: "app", Ports: []corev1.ContainerPort{{ContainerPort: int32(svc.port)}}}},
		},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: p.ip.String(), PodIPs: []corev1.PodIP{{IP: p.ip.String()}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

// sliceObjects returns a service's EndpointSlices. Pod i is in slice i/sliceSize.
func sliceObjects(svc *service) (objects []*discoveryv1.EndpointSlice) {
	for pods := range slices.Chunk(svc.pods, sliceSize) {
		slice := &discoveryv1.EndpointSlice{
			TypeMeta:    metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
			ObjectMeta:  objectMeta(svc.namespace, fmt.Sprint(svc.name, "-slice-", len(objects)), map[string]string{discoveryv1.LabelServiceName: svc.name}),
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new("grpc"), Port: new(int32(svc.port))}},
		}
		for _, p := range pods {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{p.ip.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
				NodeName: new(nodeName(p.zone)), Zone: new(zoneName(p.zone)),
				TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: svc.namespace, Name: p.name, UID: types.UID(p.name)},
			})
		}
		objects = append(objects, slice)
	}
	return objects
}
