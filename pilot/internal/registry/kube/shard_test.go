package kube

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestEndpoints(t *testing.T) {
	type objects = []metav1.Object
	const v4, v6 = corev1.IPv4Protocol, corev1.IPv6Protocol
	echo, podA, node := newService("echo"), newPod("a", "v1", "n1"), newNode("n1", "z1")
	a4, a6 := newSlice("echo-4", newEndpoint("10.0.0.1", "a")), newSlice("echo-6", newEndpoint("fd00::1", "a"))
	port := func(name string, number int32) func(*discoveryv1.EndpointSlice) {
		return func(s *discoveryv1.EndpointSlice) { s.Ports[0] = discoveryv1.EndpointPort{Name: &name, Port: &number} }
	}
	conditions := func(address string, ready, serving, terminating bool) *discoveryv1.Endpoint {
		return with(newEndpoint(address, ""), func(e *discoveryv1.Endpoint) {
			e.Conditions = discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating}
		})
	}
	placed := newSlice("echo-1", with(newEndpoint("10.0.0.1", "a"), func(e *discoveryv1.Endpoint) { e.NodeName, e.Zone = new("n1"), new("hint") }))

	for name, test := range map[string]struct {
		objects objects
		want    []string
	}{
		"no slice": {objects{echo}, nil},
		"each slice keeps its own port": {
			objects{echo, a4, with(newSlice("echo-2", newEndpoint("10.0.0.2", "")), port("grpc", 9090))},
			[]string{"7070 10.0.0.1:8080 ready", "7070 10.0.0.2:9090 ready"},
		},
		"unnamed port": {
			objects{with(echo.DeepCopy(), func(s *corev1.Service) { s.Spec.Ports[0].Name = "" }), with(a4.DeepCopy(), port("", 81))},
			[]string{"7070 10.0.0.1:81 ready"},
		},
		"port that the Service lacks": {objects{echo, with(a4.DeepCopy(), port("admin", 81))}, nil},
		"UDP": {
			objects{echo, with(a4.DeepCopy(), func(s *discoveryv1.EndpointSlice) { s.Ports[0].Protocol = new(corev1.ProtocolUDP) })}, nil,
		},
		"ExternalName ignores slices": {
			objects{with(echo.DeepCopy(), func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeExternalName }), a4}, nil,
		},
		"conditions": {
			objects{echo, newSlice("echo-1", conditions("10.0.0.1", true, true, false), conditions("10.0.0.2", false, true, true),
				conditions("10.0.0.3", false, false, true), conditions("10.0.0.4", false, false, false))},
			[]string{"7070 10.0.0.1:8080 ready", "7070 10.0.0.2:8080 terminating", "7070 10.0.0.3:8080 unready", "7070 10.0.0.4:8080 unready"},
		},
		"publishNotReadyAddresses": {
			objects{
				with(echo.DeepCopy(), func(s *corev1.Service) { s.Spec.PublishNotReadyAddresses = true }),
				newSlice("echo-1", conditions("10.0.0.1", false, false, false)),
			},
			[]string{"7070 10.0.0.1:8080 ready"},
		},
		"pod in two slices": {
			objects{echo, a4, newSlice("echo-2", with(newEndpoint("10.0.0.1", "a"), unready))}, []string{"7070 10.0.0.1:8080 ready"},
		},
		"dual stack":             {objects{newService("echo", v4, v6), a4, a6}, []string{"7070 10.0.0.1:8080+fd00::1 ready"}},
		"dual stack, IPv6 first": {objects{newService("echo", v6, v4), a4, a6}, []string{"7070 fd00::1:8080+10.0.0.1 ready"}},
		"dual stack, one slice":  {objects{newService("echo", v4, v6), a6}, []string{"7070 fd00::1:8080 ready"}},
		"dual stack without pods": {
			objects{newService("echo", v4, v6), newSlice("echo-4", newEndpoint("10.0.0.1", "")), newSlice("echo-6", newEndpoint("fd00::1", ""))},
			[]string{"7070 10.0.0.1:8080 ready", "7070 fd00::1:8080 ready"},
		},
		"single stack": {objects{newService("echo", v6), a4, a6}, []string{"7070 fd00::1:8080 ready"}},
		"no selector, any family": {
			objects{with(newService("echo", v4), func(s *corev1.Service) { s.Spec.Selector = nil }), a6}, []string{"7070 fd00::1:8080 ready"},
		},
		"known pod":            {objects{echo, placed, podA, node}, []string{"7070 10.0.0.1:8080 ready version=v1 @eu/z1"}},
		"unknown node":         {objects{echo, placed, podA}, []string{"7070 10.0.0.1:8080 ready version=v1 @/hint"}},
		"unknown pod":          {objects{echo, placed, node}, []string{"7070 10.0.0.1:8080 ready @eu/z1"}},
		"unknown pod and node": {objects{echo, placed}, []string{"7070 10.0.0.1:8080 ready @/hint"}},
		"namesake with another UID": {
			objects{echo, placed, node, with(podA.DeepCopy(), func(p *corev1.Pod) { p.UID = "other" })}, []string{"7070 10.0.0.1:8080 ready @eu/z1"},
		},
		"pod in another namespace": {
			objects{echo, podA, with(a4.DeepCopy(), func(s *discoveryv1.EndpointSlice) { s.Endpoints[0].TargetRef.Namespace = "bank" })},
			[]string{"7070 10.0.0.1:8080 ready"},
		},
		"locality label": {
			objects{echo, a4, node, with(podA.DeepCopy(), func(p *corev1.Pod) { p.Labels = map[string]string{"istio-locality": "us.a.r1"} })},
			[]string{"7070 10.0.0.1:8080 ready istio-locality=us.a.r1 @us/a/r1"},
		},
		"beta node labels": {
			objects{echo, a4, podA, with(node.DeepCopy(), func(n *corev1.Node) {
				n.Labels = map[string]string{corev1.LabelFailureDomainBetaRegion: "us", corev1.LabelFailureDomainBetaZone: "b", model.SubZoneLabel: "r2"}
			})},
			[]string{"7070 10.0.0.1:8080 ready version=v1 @us/b/r2"},
		},
	} {
		t.Run(name, func(t *testing.T) { newCluster(test.objects...).expect(t, test.want...) })
	}
}

func TestServiceDefinition(t *testing.T) {
	c := newCluster(with(newService("echo"), func(s *corev1.Service) {
		s.Annotations = map[string]string{exportToAnnotation: "bank, ."}
		s.Spec.ClusterIP = corev1.ClusterIPNone
		s.Spec.Ports = []corev1.ServicePort{
			{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP},
			{Name: "grpc-web-ui", Port: 86},
			{Name: "grpc-api", Port: 85, TargetPort: intstr.FromString("api")},
			{Name: "http2", Port: 84, TargetPort: intstr.FromInt32(8084)},
			{Name: "httpish", Port: 83},
			{Name: "tcp", Port: 82, AppProtocol: new("grpc")},
			{Name: "h2c", Port: 81, AppProtocol: new("kubernetes.io/h2c")},
		}
	}))
	want := &model.Service{
		ServiceKey: model.ServiceKey{Host: "echo.shop.svc.cluster.local", Namespace: namespace},
		Origin:     model.ObjectRef{Kind: "Service", Namespace: namespace, Name: "echo", Cluster: "east"},
		Selector:   model.NewLabels(map[string]string{"app": "echo"}),
		ExportTo:   model.ExportTo{".", "bank"},
		Headless:   true,
		Ports: []model.Port{
			{Number: 81, Name: "h2c", Protocol: "HTTP2"},
			{Number: 82, Name: "tcp", Protocol: "GRPC"},
			{Number: 83, Name: "httpish"},
			{Number: 84, Name: "http2", Protocol: "HTTP2", TargetNumber: 8084},
			{Number: 85, Name: "grpc-api", Protocol: "GRPC", TargetName: "api"},
			{Number: 86, Name: "grpc-web-ui", Protocol: "GRPC-WEB"},
		},
	}
	if diff := cmp.Diff(want, c.shards[echoKey].Service); diff != "" {
		t.Errorf("service (-want +got):\n%s", diff)
	}

	c.set(with(newService("echo"), func(s *corev1.Service) {
		s.Spec.Type, s.Spec.ExternalName = corev1.ServiceTypeExternalName, "DB.Example.com."
	}))
	if got := c.shards[echoKey].Service; got.Resolution != model.Alias || got.AliasFor != "db.example.com" || !got.Selector.Empty() {
		t.Errorf("ExternalName gave %+v", got)
	}
}

func TestBadInputIsReportedAndSkipped(t *testing.T) {
	names := with(newSlice("echo-names", newEndpoint("db.example.com", "")), func(s *discoveryv1.EndpointSlice) {
		s.AddressType = discoveryv1.AddressTypeFQDN
	})
	mixed := newSlice("echo-mixed", newEndpoint("10.0.0.1", ""), newEndpoint("010.0.0.2", ""), newEndpoint("fd00::1", ""), &discoveryv1.Endpoint{})
	mixed.Ports = append(mixed.Ports, discoveryv1.EndpointPort{Name: new("all")})
	c := newCluster(newService("echo"), names, mixed)
	c.expect(t, "7070 10.0.0.1:8080 ready")

	var report string
	for _, findings := range c.findings {
		for _, finding := range findings {
			report += finding.String() + "\n"
		}
	}
	for _, want := range []string{
		`EndpointSlice shop/echo-names in cluster east: addressType: "FQDN"`,
		`endpoints[1].addresses[0]: "010.0.0.2"`, `endpoints[2].addresses[0]: "fd00::1"`, `endpoints[3].addresses[0]: ""`, "ports[1].port",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("no %s in the findings:\n%s", want, report)
		}
	}

	c.remove(names)
	c.set(newSlice("echo-mixed"))
	if len(c.findings) > 0 {
		t.Errorf("findings outlived their cause: %v", c.findings)
	}
}

func TestPods(t *testing.T) {
	pod := with(newPod("a", "v1", "n1"), func(p *corev1.Pod) { p.Labels[model.NetworkLabel], p.Spec.ServiceAccountName = "net1", "cart" })
	c := newCluster(pod, newNode("n1", "z1"))
	want := model.Pod{Health: model.Unready, Workload: &model.Workload{
		Dataplane: model.NoDataplane,
		Name:      "a", Labels: model.NewLabels(pod.Labels), ServiceAccount: "cart", Network: "net1", Node: "n1",
		Locality: model.Locality{Region: "eu", Zone: "z1"},
	}}
	check := func() {
		t.Helper()
		c.set(pod)
		if got := c.pods[model.PodKey{Namespace: namespace, Name: "a"}]; got.Address != want.Address || got.Health != want.Health || *got.Workload != *want.Workload {
			t.Errorf("got %+v %+v, want %+v %+v", got, got.Workload, want, want.Workload)
		}
	}
	check()

	markReady(pod)
	pod.Status.PodIP, pod.Status.PodIPs = "fd00::1", []corev1.PodIP{{IP: "fd00::1"}, {IP: "10.0.0.1"}}
	want.Health, want.IP, want.SecondIP = model.Ready, netip.MustParseAddr("fd00::1"), netip.MustParseAddr("10.0.0.1")
	check()

	pod.DeletionTimestamp, want.Health = new(metav1.Now()), model.Terminating
	check()
}
