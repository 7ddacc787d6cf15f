package kube

import (
	"cmp"
	"hash/maphash"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// podFacts is what matters of a Pod. Any other change to it leaves these ==.
type podFacts struct {
	uid                  uidHash
	address              model.Address
	labels               model.Labels
	serviceAccount, node unique.Handle[string]
	health               model.Health
	dataplane            model.Dataplane
	ports                model.List[model.ContainerPort]
}

func slimPod(object *corev1.Pod) podFacts {
	facts := podFacts{
		uid:            hashOfUID(object.UID),
		address:        model.Address{IP: parseIP(object.Status.PodIP)},
		labels:         model.NewLabels(object.Labels),
		serviceAccount: unique.Make(object.Spec.ServiceAccountName),
		node:           unique.Make(object.Spec.NodeName),
		health:         podHealth(object),
		dataplane:      DataplaneOf(object),
		ports:          namedPorts(&object.Spec),
	}
	for _, listed := range object.Status.PodIPs {
		if ip := parseIP(listed.IP); !facts.address.IP.IsValid() {
			facts.address.IP = ip
		} else if ip.IsValid() && ip.Is4() != facts.address.IP.Is4() {
			facts.address.SecondIP = ip
		}
	}
	return facts
}

// facts returns those that the view was made from.
func (p *pod) facts() podFacts {
	view, workload := p.view, p.view.Workload
	return podFacts{p.uid, view.Address, workload.Labels, unique.Make(workload.ServiceAccount), unique.Make(workload.Node), view.Health, workload.Dataplane, view.Ports}
}

// keyHash is a quarter the size of an object's key. Two objects with the same one cost only needless work.
type keyHash uint64

var keyHashSeed = maphash.MakeSeed()

func hashOf(key kubeclient.Key) keyHash { return keyHash(maphash.Comparable(keyHashSeed, key)) }

// uidHash takes an eighth of a UID's memory. It is zero for none.
type uidHash uint64

func hashOfUID(uid types.UID) uidHash {
	if uid == "" {
		return 0
	}
	return uidHash(maphash.String(keyHashSeed, string(uid)) | 1)
}

// namedPorts lists those of the containers, and then those of the init containers that keep running.
func namedPorts(spec *corev1.PodSpec) model.List[model.ContainerPort] {
	var ports []model.ContainerPort
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if number, valid := portNumber(port.ContainerPort); valid && port.Name != "" && isTCP(port.Protocol) {
				ports = append(ports, model.ContainerPort{Name: port.Name, Number: number})
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if container := &spec.InitContainers[i]; ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(container)
		}
	}
	return model.ListOf(ports...)
}

func podHealth(object *corev1.Pod) model.Health {
	ready := slices.ContainsFunc(object.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	switch {
	case !ready:
		return model.Unready
	case object.DeletionTimestamp != nil:
		return model.Terminating
	default:
		return model.Ready
	}
}

// workload describes the pod, given the locality of its node and the network of its cluster.
func (p podFacts) workload(name string, locality model.Locality, network string) model.Workload {
	if own := model.LabelledLocality(p.labels); own != "" {
		locality = model.ParseLocality(own)
	}
	return model.Workload{
		Name:           name,
		Labels:         p.labels,
		ServiceAccount: p.serviceAccount.Value(),
		Locality:       locality,
		Network:        cmp.Or(p.labels.Get(model.NetworkLabel), network),
		Node:           p.node.Value(),
		Dataplane:      p.dataplane,
	}
}

// slimNode keeps the locality, which is all that matters of a Node.
func slimNode(object *corev1.Node) model.Locality {
	labels := object.Labels
	return model.Locality{
		Region:  cmp.Or(labels[model.RegionLabel], labels[corev1.LabelFailureDomainBetaRegion]),
		Zone:    cmp.Or(labels[model.ZoneLabel], labels[corev1.LabelFailureDomainBetaZone]),
		SubZone: labels[model.SubZoneLabel],
	}
}
