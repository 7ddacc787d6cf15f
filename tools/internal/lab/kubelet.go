package lab

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kubelet runs a cluster's pods as their specs say: each in a network namespace of its
// own, and each container as a process in a read-only root with the spec's mounts. It also
// does the little that tests need of controllers, kube-proxy and DNS. It enforces no
// limits, restarts nothing, and probes only until a pod is ready. It switches users only under
// [MainWithUsers]; otherwise it checks that each container's user could use the files in its volumes.
type Kubelet struct {
	// Images maps the last part of an image's name, without the tag, to the program that it holds in /usr/local/bin.
	Images map[string]string
	// APIAddr is the HOST:PORT at which pods reach the API server.
	APIAddr string

	t       T
	cluster *APIServer
	proxy   *serviceProxy
	dns     *clusterDNS
	// namespaces maps a namespace's name to its *podSet.
	namespaces sync.Map
}

// StartKubelet starts a kubelet for the cluster, with the images pilotd and etcd.
func (a *APIServer) StartKubelet(t T) *Kubelet {
	t.Helper()
	return &Kubelet{
		Images:  map[string]string{"pilotd": provided("pilotd"), "etcd": provided("etcd")},
		APIAddr: StartRelayAt(t, netip.AddrPortFrom(a.advertised, 443).String(), a.Addr).Addr,
		t:       t, cluster: a, proxy: startServiceProxy(t), dns: startClusterDNS(t, a),
	}
}

// RunWorkload makes one pod from the template of a stored Deployment, StatefulSet or Job, and runs it.
func (k *Kubelet) RunWorkload(ns *Namespace, kind, name string) *RunningPod {
	ns.t.Helper()
	var workload struct {
		Spec struct {
			Template             corev1.PodTemplateSpec
			VolumeClaimTemplates []corev1.PersistentVolumeClaim
		}
	}
	ns.Get(kind, name, &workload)
	pod := corev1.Pod{ObjectMeta: workload.Spec.Template.ObjectMeta, Spec: workload.Spec.Template.Spec}
	pod.GenerateName = name + "-"
	for _, claim := range workload.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name})
	}
	p := k.CreatePod(ns, pod)
	Must(ns.t, p.Start())
	return p
}

// CreatePod has the API server admit a pod, and gives it its volumes and an address in each family, by default in the main one.
// It starts no container.
func (k *Kubelet) CreatePod(ns *Namespace, pod corev1.Pod, families ...Family) *RunningPod {
	t := ns.t
	t.Helper()
	pod.TypeMeta, pod.Spec.ServiceAccountName = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, cmp.Or(pod.Spec.ServiceAccountName, "default")
	manifest, err := json.Marshal(pod)
	Must(t, err)
	p := &RunningPod{kubelet: k, ns: ns, network: newPodNetwork(t, families), containers: map[string]*process{}}
	// Until pilotd has written the caBundle, the API server refuses a pod that needs the webhook.
	Eventually(t, func() error {
		_, err := ns.Create(string(manifest), &p.Pod)
		return err
	})
	p.IP, p.IPs = p.network.ips[0], p.network.ips
	p.setStatus(corev1.PodPending, corev1.ConditionFalse)
	p.fillVolumes()
	return p
}
