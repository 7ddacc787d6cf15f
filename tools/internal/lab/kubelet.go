package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Kubelet runs a cluster's pods as their specs say: each in a network namespace of its
// own, and each container as a process in a read-only root with the spec's mounts. It also
// does the little that tests need of controllers, kube-proxy and DNS. It enforces no
// limits, restarts nothing, and fills a volume only once. It switches no users, but
// checks that each container's user could use the files in its volumes.
type Kubelet struct {
	// Images maps the last part of an image's name, without the tag, to the program that it holds.
	Images map[string]string
	// APIAddr is the HOST:PORT at which pods reach the API server.
	APIAddr string

	t       T
	cluster *APIServer
	// proxied holds the cluster addresses that already lead to a pod.
	proxied map[string]bool
}

func (a *APIServer) startKubelet(t T) *Kubelet {
	t.Helper()
	return &Kubelet{
		Images:  map[string]string{"pilotd": provided("pilotd"), "etcd": provided("etcd")},
		APIAddr: StartRelayAt(t, netip.AddrPortFrom(a.advertised, 443).String(), a.Addr).Addr,
		t:       t, cluster: a, proxied: map[string]bool{},
	}
}

// RunningPod is a pod whose containers have passed their probes.
type RunningPod struct {
	// Spec is the pod as the API server stored it, after admission.
	corev1.Pod
	IP netip.Addr

	kubelet     *Kubelet
	ns          *Namespace
	network     podNetwork
	volumes     map[string]string
	projections map[string]projection
	containers  map[string]*process
}

// RunWorkload makes one pod from the template of a stored Deployment, StatefulSet or Job, and runs it.
func (k *Kubelet) RunWorkload(ns *Namespace, kind, name string) *RunningPod {
	k.t.Helper()
	var workload struct {
		Spec struct {
			Template             corev1.PodTemplateSpec
			VolumeClaimTemplates []corev1.PersistentVolumeClaim
		}
	}
	ns.Get(kind, name, &workload)
	pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: workload.Spec.Template.ObjectMeta, Spec: workload.Spec.Template.Spec}
	pod.GenerateName, pod.Spec.ServiceAccountName = name+"-", cmp.Or(pod.Spec.ServiceAccountName, "default")
	for _, claim := range workload.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name})
	}
	manifest, err := json.Marshal(pod)
	Must(k.t, err)
	p := &RunningPod{kubelet: k, ns: ns, network: newPodNetwork(k.t), containers: map[string]*process{}}
	// Until pilotd has written the caBundle, the API server refuses a pod that needs the webhook.
	Eventually(k.t, func() error {
		_, err := ns.Create(string(manifest), &p.Pod)
		return err
	})
	p.IP = p.network.ip
	p.setStatus(corev1.ConditionFalse)
	p.fillVolumes()
	for _, c := range p.Spec.InitContainers {
		if p.start(c); c.RestartPolicy == nil {
			p.Wait(c.Name)
		}
		p.probe(c, c.StartupProbe)
	}
	for _, c := range p.Spec.Containers {
		p.start(c)
	}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		p.probe(c, c.StartupProbe, c.ReadinessProbe, c.LivenessProbe)
	}
	p.setStatus(corev1.ConditionTrue)
	p.joinServices()
	return p
}

func (p *RunningPod) setStatus(ready corev1.ConditionStatus) {
	p.ns.Get("Pod", p.Name, &p.Pod)
	p.Status.Phase, p.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	p.Status.PodIP, p.Status.PodIPs = p.IP.String(), []corev1.PodIP{{IP: p.IP.String()}}
	Must(p.ns.t, p.ns.Cluster.do(http.MethodPut, "/api/v1/namespaces/"+p.Namespace+"/pods/"+p.Name+"/status", p.Pod, nil))
}

// Addr returns the pod's address with a port.
func (p *RunningPod) Addr(port int32) string {
	return net.JoinHostPort(p.IP.String(), strconv.Itoa(int(port)))
}

// Pilot returns a view of a pod of the chart, for reading its metrics and dialling its plaintext port.
func (p *RunningPod) Pilot() *Pilot {
	return &Pilot{GRPCAddr: p.Addr(15010), SecureAddr: p.Addr(15012), HTTPAddr: p.Addr(8080), MonitoringAddr: p.Addr(15014), t: p.ns.t}
}

// ServiceAddr returns a Service's cluster address with a port.
func (n *Namespace) ServiceAddr(name string, port int) string {
	n.t.Helper()
	var service corev1.Service
	n.Get("Service", name, &service)
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(port))
}

func (k *Kubelet) services() []corev1.Service {
	var list corev1.ServiceList
	Must(k.t, k.cluster.do(http.MethodGet, "/api/v1/services", nil, &list))
	return list.Items
}

// joinServices gives the pod an EndpointSlice in each Service that selects it. A cluster address leads to its first pod.
func (p *RunningPod) joinServices() {
	k := p.kubelet
	for _, service := range k.services() {
		selector := service.Spec.Selector
		if service.Namespace != p.Namespace || len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(p.Labels)) {
			continue
		}
		slice := EndpointSlice{Name: service.Name + "-" + p.Name, Service: service.Name, Ports: Ports{}, Endpoints: []Endpoint{{IP: p.IP, Pod: p.Name}}}
		for _, port := range service.Spec.Ports {
			slice.Ports[port.Name] = p.port(port.TargetPort)
			if addr := p.ns.ServiceAddr(service.Name, int(port.Port)); !k.proxied[addr] {
				k.proxied[addr] = true
				StartRelayAt(k.t, addr, p.Addr(slice.Ports[port.Name]))
			}
		}
		p.ns.Put(slice)
	}
}

// hostsFile stands in for the cluster's DNS.
func (k *Kubelet) hostsFile() string {
	var hosts strings.Builder
	hosts.WriteString("::1 localhost\n")
	for _, service := range k.services() {
		fmt.Fprintf(&hosts, "%s %s.%s.svc\n", service.Spec.ClusterIP, service.Name, service.Namespace)
	}
	return hosts.String()
}
