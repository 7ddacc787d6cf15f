package lab

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Object is the short form of a Kubernetes object, for [Namespace.Put]. For
// what the short forms cannot say, use [Namespace.Apply].
type Object interface {
	kubernetes(namespace string) runtime.Object
}

// Ports maps port names to numbers; "" is the unnamed port. Nil means {"grpc": Port}.
type Ports map[string]int32

func (p Ports) each(visit func(name string, number int32)) {
	if p == nil {
		p = Ports{"grpc": Port}
	}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		visit(name, p[name])
	}
}

// Node is a Node. All tests on a cluster share its Nodes, so put the namespace in the name.
type Node struct {
	Name, Region, Zone string
}

func (n Node) kubernetes(string) runtime.Object {
	labels := map[string]string{corev1.LabelTopologyRegion: n.Region, corev1.LabelTopologyZone: n.Zone}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
	}
}

// Pod is a running Pod with its status.
type Pod struct {
	Name           string
	IPs            []netip.Addr
	Labels         map[string]string
	Node           string
	ServiceAccount string
	Unready        bool
}

func (p Pod) kubernetes(string) runtime.Object {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	if p.Unready {
		ready.Status = corev1.ConditionFalse
	}
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: p.Name, Labels: p.Labels},
		Spec: corev1.PodSpec{
			NodeName:           p.Node,
			ServiceAccountName: p.ServiceAccount,
			Containers:         []corev1.Container{{Name: "app", Image: "echo"}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{ready}},
	}
	for _, ip := range p.IPs {
		pod.Status.PodIP = p.IPs[0].String()
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip.String()})
	}
	return pod
}

// Service is a ClusterIP Service whose target ports equal its ports.
type Service struct {
	Name     string
	Ports    Ports
	Selector map[string]string
	// Families is IPv4 if empty.
	Families []Family
	Headless bool
}

func (s Service) kubernetes(string) runtime.Object {
	spec := corev1.ServiceSpec{Selector: s.Selector}
	s.Ports.each(func(name string, number int32) {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: name, Port: number, TargetPort: intstr.FromInt32(number), Protocol: corev1.ProtocolTCP,
		})
	})
	for _, family := range s.Families {
		spec.IPFamilies = append(spec.IPFamilies, corev1.IPFamily(family))
	}
	if len(s.Families) > 1 {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	if s.Headless {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec:       spec,
	}
}

// EndpointSlice is an EndpointSlice of the named Service.
type EndpointSlice struct {
	Name, Service string
	// Family is that of the first endpoint if empty, or IPv4 if there is none.
	Family    Family
	Ports     Ports
	Endpoints []Endpoint
}

// Endpoint is one entry of an [EndpointSlice]. It is ready unless it says otherwise.
type Endpoint struct {
	IP        netip.Addr
	Pod, Node string
	// Hostname is its name under a headless Service.
	Hostname string
	// Unready means that it is not serving.
	Unready bool
	// Terminating means not ready, but still serving unless Unready is set too.
	Terminating bool
}

func (s EndpointSlice) kubernetes(namespace string) runtime.Object {
	if s.Family == "" && len(s.Endpoints) > 0 {
		s.Family = familyOf(s.Endpoints[0].IP)
	}
	slice := &discoveryv1.EndpointSlice{
		TypeMeta:    metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
		ObjectMeta:  metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{discoveryv1.LabelServiceName: s.Service}},
		AddressType: discoveryv1.AddressType(cmp.Or(s.Family, IPv4)),
		Endpoints:   []discoveryv1.Endpoint{},
	}
	s.Ports.each(func(name string, number int32) {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &name, Port: &number})
	})
	for _, e := range s.Endpoints {
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{e.IP.String()},
			Conditions: discoveryv1.EndpointConditions{
				Ready: new(!e.Unready && !e.Terminating), Serving: new(!e.Unready), Terminating: &e.Terminating,
			},
		}
		if e.Pod != "" {
			endpoint.TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: e.Pod}
		}
		if e.Hostname != "" {
			endpoint.Hostname = &e.Hostname
		}
		if e.Node != "" {
			endpoint.NodeName = &e.Node
		}
		slice.Endpoints = append(slice.Endpoints, endpoint)
	}
	return slice
}
