package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func newNamespace(name, network, distribution string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{model.NetworkLabel: network},
		Annotations: map[string]string{model.DistributionAnnotation: distribution},
	}}
}

func distributed(service *corev1.Service, field, annotation string) *corev1.Service {
	service.Spec.TrafficDistribution = &field
	service.Annotations = map[string]string{model.DistributionAnnotation: annotation}
	return service
}

func TestDistributionComesFromTheFirstPlaceThatSetsIt(t *testing.T) {
	for _, tc := range []struct {
		field, annotation, inNamespace string
		want                           model.Distribution
		findings                       int
	}{
		{"", "", "", model.AnyEndpoint, 0},
		{"PreferClose", "PreferSameNode", "PreferSameNode", model.PreferSameZone, 0},
		{"", "PreferSameNode", "PreferSameZone", model.PreferSameNode, 0},
		{"", "", "PreferSameZone", model.PreferSameZone, 0},
		{"Near", "Nearer", "PreferSameNode", model.PreferSameNode, 2},
		{"", "", "Near", model.AnyEndpoint, 1},
	} {
		c := newCluster(distributed(newService("echo"), tc.field, tc.annotation), newNamespace("other", "", "PreferSameNode"))
		c.set(newNamespace(namespace, "", tc.inNamespace))
		findings := 0
		for _, ofObject := range c.findings {
			findings += len(ofObject)
		}
		if got := c.shards[echoKey].Service.Distribution; got != tc.want || findings != tc.findings {
			t.Errorf("%+v: got distribution %d and findings %v", tc, got, c.findings)
		}
	}
}

func TestNetworkDefaultsToThatOfTheSystemNamespace(t *testing.T) {
	c := newCluster(
		newService("echo"), newNamespace(namespace, "not-this", ""), newPod("a", "v1", ""),
		with(newPod("b", "v1", ""), func(p *corev1.Pod) { p.Labels[model.NetworkLabel] = "own" }),
		newSlice("echo-1", newEndpoint("10.0.0.1", "a"), newEndpoint("10.0.0.2", "b"), newEndpoint("10.0.0.3", "")),
	)
	expect := func(want ...string) {
		t.Helper()
		for i, network := range want {
			if e := c.shards[echoKey].Endpoints[i]; e.Workload.Network != network {
				t.Errorf("%s is on network %q, want %q", e.IP, e.Workload.Network, network)
			}
		}
	}
	expect("", "own", "")
	system := newNamespace(systemNamespace, "net1", "")
	c.set(system)
	expect("net1", "own", "net1")
	c.remove(system)
	expect("", "own", "")
}
