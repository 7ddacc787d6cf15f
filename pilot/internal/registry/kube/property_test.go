package kube

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

// randomObject draws from few names and addresses, so that objects collide often.
func randomObject(r *rand.Rand) metav1.Object {
	const v4, v6 = corev1.IPv4Protocol, corev1.IPv6Protocol
	service, node := pick(r, "echo", "cart"), pick(r, "n1", "n2")
	switch r.IntN(7) {
	case 0:
		return with(newService(service, pick(r, []corev1.IPFamily{v4}, []corev1.IPFamily{v4, v6}, []corev1.IPFamily{v6, v4})...), func(s *corev1.Service) {
			s.Spec.Ports[0].Port, s.Spec.PublishNotReadyAddresses = pick[int32](r, 80, 7070), r.IntN(5) == 0
			distributed(s, pick(r, "", "", "PreferClose"), pick(r, "", "", "PreferSameNode", "bad"))
		})
	case 1:
		return newNode(node, pick(r, "z1", "z2"))
	case 4:
		return newNamespace(pick(r, namespace, systemNamespace), pick(r, "", "net1", "net2"), pick(r, "", "PreferClose", "bad"))
	case 2, 3:
		return with(newPod(pick(r, "a", "b", "c"), pick(r, "v1", "v2"), pick(r, node, "")), func(p *corev1.Pod) {
			p.UID, p.Status.PodIP = pick(r, p.UID, p.UID, "other"), pick(r, "", "10.0.0.1")
			if r.IntN(2) == 0 {
				markReady(p)
			}
		})
	default:
		var endpoints []*discoveryv1.Endpoint
		prefix := pick(r, "10.0.0.", "fd00::")
		for range r.IntN(4) {
			e := newEndpoint(prefix+pick(r, "1", "2", "3", "bad.ip"), pick(r, "a", "b", "c", ""))
			e.NodeName, e.Zone = pick(r, nil, new("n1"), new("n2")), pick(r, nil, new("hint"))
			e.Conditions = discoveryv1.EndpointConditions{Ready: new(r.IntN(2) == 0), Terminating: new(r.IntN(2) == 0)}
			if e.TargetRef != nil {
				e.TargetRef.UID = pick[types.UID](r, e.TargetRef.UID, e.TargetRef.UID, "")
			}
			endpoints = append(endpoints, e)
		}
		// The name is drawn apart from the service, so that slices change owners.
		return with(newSlice(service, endpoints...), func(s *discoveryv1.EndpointSlice) { s.Name = pick(r, "s1", "s2", "s3", "s4") })
	}
}

func TestAnyHistoryEndsLikeAFreshStart(t *testing.T) {
	samePod := func(a, b *model.Pod) bool {
		return a.Address == b.Address && a.Health == b.Health && *a.Workload == *b.Workload
	}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		c, live := newCluster(), map[string]metav1.Object{}
		current := func() []metav1.Object { return slices.Collect(maps.Values(live)) }
		mutate := func() (verb, metav1.Object) {
			object := randomObject(r)
			id := fmt.Sprintf("%T/%s", object, object.GetName())
			if r.IntN(4) == 0 {
				delete(live, id)
				return deletion, object
			}
			live[id] = object
			return upsert, object
		}
		for step := range 60 {
			if r.IntN(10) == 0 { // Events are missed, and a listing makes up for them.
				mutate()
				mutate()
				c.apply(listing, current()...)
			}
			for range r.IntN(3) {
				c.apply(mutate())
			}
			c.flush()
			fresh := newCluster(current()...)
			if !maps.EqualFunc(c.shards, fresh.shards, (*model.Shard).Equal) || !maps.EqualFunc(c.pods, fresh.pods, samePod) ||
				!maps.EqualFunc(c.findings, fresh.findings, slices.Equal) {
				t.Fatalf("seed %d, step %d: the state differs from a fresh one", seed, step)
			}
		}
		c.remove(current()...)
		s := c.state
		if left := len(s.slicesByService) + len(s.slicesByPod) + len(s.slicesByNode) + len(s.podsByNode) + s.shards.Len() + len(s.namespaces) + len(c.findings); left > 0 {
			t.Fatalf("seed %d: %d index entries outlived their objects", seed, left)
		}
	}
}
