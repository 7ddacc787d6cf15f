package lab

import (
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// standing is what a pod is to its Services.
type standing int

const (
	gone standing = iota
	serving
	terminating
)

// podSet is the pods of a namespace, and the EndpointSlices that were written for them.
type podSet struct {
	mu     sync.Mutex
	pods   map[*RunningPod]standing
	slices map[string]EndpointSlice
}

func (k *Kubelet) podsOf(ns *Namespace) *podSet {
	set, _ := k.namespaces.LoadOrStore(ns.Name, &podSet{pods: map[*RunningPod]standing{}})
	return set.(*podSet)
}

func (p *RunningPod) setStanding(s standing) {
	p.ns.t.Helper()
	set := p.kubelet.podsOf(p.ns)
	set.mu.Lock()
	set.pods[p] = s
	set.mu.Unlock()
	p.kubelet.SyncServices(p.ns)
}

// SyncServices does the work of the EndpointSlice controller and kube-proxy for a namespace.
// Pods see to it when they start and end, so call it only after changing a Service.
func (k *Kubelet) SyncServices(ns *Namespace) {
	ns.t.Helper()
	set := k.podsOf(ns)
	set.mu.Lock()
	defer set.mu.Unlock()
	var services corev1.ServiceList
	Must(ns.t, k.cluster.do(http.MethodGet, "/api/v1/namespaces/"+ns.Name+"/services", nil, &services))
	current := map[string]EndpointSlice{}
	for _, service := range services.Items {
		if len(service.Spec.Selector) == 0 {
			k.routeByStoredSlices(ns, service)
			continue
		}
		for i, family := range service.Spec.IPFamilies {
			slices := set.slicesOf(service, Family(family))
			for _, slice := range slices {
				current[slice.Name] = slice
				if !reflect.DeepEqual(slice, set.slices[slice.Name]) {
					ns.Put(slice)
				}
			}
			if service.Spec.ClusterIP == corev1.ClusterIPNone {
				continue
			}
			for _, port := range service.Spec.Ports {
				Must(ns.t, k.proxy.route(netip.AddrPortFrom(netip.MustParseAddr(service.Spec.ClusterIPs[i]), uint16(port.Port)), readyAddrs(slices, port.Name)))
			}
		}
	}
	for name := range set.slices {
		if _, kept := current[name]; !kept {
			ns.Delete("EndpointSlice", name)
		}
	}
	set.slices = current
}

// routeByStoredSlices serves a Service whose EndpointSlices somebody else writes.
func (k *Kubelet) routeByStoredSlices(ns *Namespace, service corev1.Service) {
	ns.t.Helper()
	ip, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil { // It is headless, or an ExternalName.
		return
	}
	stored, err := k.cluster.storedSlices(service)
	Must(ns.t, err)
	for _, port := range service.Spec.Ports {
		var addrs []netip.AddrPort
		for _, slice := range stored {
			i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == port.Name })
			for _, e := range slice.Endpoints {
				if to := netip.MustParseAddr(e.Addresses[0]); i >= 0 && ptr.Deref(e.Conditions.Ready, true) && to.Is4() == ip.Is4() {
					addrs = append(addrs, netip.AddrPortFrom(to, uint16(*slice.Ports[i].Port)))
				}
			}
		}
		Must(ns.t, k.proxy.route(netip.AddrPortFrom(ip, uint16(port.Port)), addrs))
	}
}

func (a *APIServer) storedSlices(service corev1.Service) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	path := "/apis/discovery.k8s.io/v1/namespaces/" + service.Namespace + "/endpointslices?labelSelector=" + discoveryv1.LabelServiceName + "%3D" + service.Name
	err := a.do(http.MethodGet, path, nil, &list)
	return list.Items, err
}

// slicesOf returns an EndpointSlice for each pod that the Service selects, since a named port may differ from pod to pod.
func (s *podSet) slicesOf(service corev1.Service, family Family) (slices []EndpointSlice) {
	selector := labels.SelectorFromSet(service.Spec.Selector)
	for p, standing := range s.pods {
		for _, ip := range p.IPs {
			if standing == gone || familyOf(ip) != family || !selector.Matches(labels.Set(p.Labels)) {
				continue
			}
			endpoint := Endpoint{IP: ip, Pod: p.Name, Node: p.Spec.NodeName, Terminating: standing == terminating}
			if p.Spec.Subdomain == service.Name {
				endpoint.Hostname = p.Spec.Hostname
			}
			slice := EndpointSlice{
				Name: strings.ToLower(service.Name + "-" + p.Name + "-" + string(family)), Service: service.Name, Ports: Ports{}, Endpoints: []Endpoint{endpoint},
			}
			for _, port := range service.Spec.Ports {
				if target := p.port(port.TargetPort); target != 0 {
					slice.Ports[port.Name] = target
				}
			}
			slices = append(slices, slice)
		}
	}
	return slices
}

func readyAddrs(slices []EndpointSlice, port string) (addrs []netip.AddrPort) {
	for _, slice := range slices {
		if target, ok := slice.Ports[port]; ok && !slice.Endpoints[0].Terminating {
			addrs = append(addrs, netip.AddrPortFrom(slice.Endpoints[0].IP, uint16(target)))
		}
	}
	return addrs
}

// ServiceAddr returns a Service's cluster address with a port.
func (n *Namespace) ServiceAddr(name string, port int) string {
	n.t.Helper()
	var service corev1.Service
	n.Get("Service", name, &service)
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(port))
}
