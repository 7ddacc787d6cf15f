package kube

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// slice is what matters of an EndpointSlice.
type slice struct {
	service kubeclient.Key
	family  corev1.IPFamily
	ports   []slicePort
	members []member
	// findings have no Object: the state, which knows the cluster, adds it.
	findings []model.Finding
}

type slicePort struct {
	name   string
	number uint16
}

// member is one of a slice's endpoints.
type member struct {
	ip     netip.Addr
	pod    podRef
	place  unique.Handle[place]
	health model.Health
}

// place is shared by all members on a node, but for the few that have a hostname.
type place struct{ node, zone, hostname string }

// podRef names a pod in the slice's namespace. It is zero if no such pod is named, and uid is optional.
type podRef struct {
	name string
	uid  uidHash
}

func slimSlice(object *discoveryv1.EndpointSlice) *slice {
	slim := &slice{
		service: kubeclient.Key{Namespace: object.Namespace, Name: object.Labels[discoveryv1.LabelServiceName]},
		family:  corev1.IPFamily(object.AddressType),
	}
	if slim.family != corev1.IPv4Protocol && slim.family != corev1.IPv6Protocol {
		slim.skip("addressType", fmt.Sprintf("%q is not IPv4 or IPv6", object.AddressType),
			"the slice is ignored; use an ExternalName Service or a DNS ServiceEntry for host names")
		return slim
	}
	for i, port := range object.Ports {
		if !isTCP(ptr.Deref(port.Protocol, "")) {
			continue
		}
		if number, valid := portNumber(ptr.Deref(port.Port, 0)); valid {
			slim.ports = append(slim.ports, slicePort{name: ptr.Deref(port.Name, ""), number: number})
		} else {
			slim.skip(fmt.Sprintf("ports[%d].port", i), "a number from 1 to 65535 is needed", "the port is ignored")
		}
	}
	slim.members = make([]member, 0, len(object.Endpoints))
	for i, endpoint := range object.Endpoints {
		// Kubernetes gives no meaning to addresses after the first.
		var address string
		if len(endpoint.Addresses) > 0 {
			address = endpoint.Addresses[0]
		}
		ip := parseIP(address)
		if !ip.IsValid() || ip.Is4() != (slim.family == corev1.IPv4Protocol) {
			slim.skip(fmt.Sprintf("endpoints[%d].addresses[0]", i),
				fmt.Sprintf("%q is not a usable %s address", address, slim.family), "the endpoint is ignored")
			continue
		}
		slim.members = append(slim.members, member{
			ip:     ip,
			pod:    referencedPod(endpoint.TargetRef, object.Namespace),
			place:  unique.Make(place{ptr.Deref(endpoint.NodeName, ""), ptr.Deref(endpoint.Zone, ""), ptr.Deref(endpoint.Hostname, "")}),
			health: memberHealth(endpoint.Conditions),
		})
	}
	return slim
}

func (s *slice) skip(field, cause, effect string) {
	s.findings = append(s.findings, model.Finding{Severity: model.Warning, Field: field, Cause: cause, Effect: effect})
}

func (s *slice) equal(other *slice) bool {
	return s.service == other.service && s.family == other.family && slices.Equal(s.ports, other.ports) &&
		slices.Equal(s.members, other.members) && slices.Equal(s.findings, other.findings)
}

// linksLike reports whether two slices stand under the same keys of the indexes, as they do when only health changes.
func (s *slice) linksLike(other *slice) bool {
	return s.service == other.service && slices.EqualFunc(s.members, other.members, func(a, b member) bool {
		return a.pod.name == b.pod.name && a.place == b.place
	})
}

func (s *slice) podKey(m member) kubeclient.Key {
	return kubeclient.Key{Namespace: s.service.Namespace, Name: m.pod.name}
}

// referencedPod ignores other namespaces: a slice must not borrow their pods' labels and identity.
func referencedPod(target *corev1.ObjectReference, namespace string) podRef {
	if target == nil || target.Kind != "Pod" || target.Name == "" || cmp.Or(target.Namespace, namespace) != namespace {
		return podRef{}
	}
	return podRef{name: target.Name, uid: hashOfUID(target.UID)}
}

// memberHealth reads unset conditions as the API defines them.
func memberHealth(conditions discoveryv1.EndpointConditions) model.Health {
	switch {
	case ptr.Deref(conditions.Ready, true):
		return model.Ready
	case ptr.Deref(conditions.Serving, true) && ptr.Deref(conditions.Terminating, false):
		return model.Terminating
	default:
		return model.Unready
	}
}

// parseIP returns the zero Addr for anything that a client could not dial.
func parseIP(text string) netip.Addr {
	ip, err := netip.ParseAddr(text)
	if err != nil || ip.Zone() != "" || ip.Unmap().IsUnspecified() {
		return netip.Addr{}
	}
	return ip.Unmap()
}
