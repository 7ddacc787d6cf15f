package lab

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// RunningPod is a pod that a [Kubelet] has taken.
type RunningPod struct {
	// Pod is the pod as the API server stored it, after admission.
	corev1.Pod
	// IP is the first of IPs.
	IP  netip.Addr
	IPs []netip.Addr

	kubelet     *Kubelet
	ns          *Namespace
	network     podNetwork
	volumes     map[string]string
	projections map[string]projection
	containers  map[string]*process
}

// Start runs the containers in a kubelet's order, waits until they pass their probes, and adds the pod to its Services.
// If an init container fails, the pod's status says so too.
func (p *RunningPod) Start() error {
	p.ns.t.Helper()
	for _, c := range p.Spec.InitContainers {
		p.start(c)
		if c.RestartPolicy == nil {
			if code := p.ExitCode(c.Name); code != 0 {
				ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), Reason: "Error"}}
				p.setStatus(corev1.PodPending, corev1.ConditionFalse, corev1.ContainerStatus{
					Name: c.Name, Image: c.Image, RestartCount: 1, LastTerminationState: ended,
					State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
				})
				return fmt.Errorf("init container %s of %s exited with %d:\n%s", c.Name, p.Name, code, p.containers[c.Name].logTail())
			}
		}
		if err := p.awaitProbes(c, c.StartupProbe); err != nil {
			return err
		}
	}
	for _, c := range p.Spec.Containers {
		p.start(c)
	}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if err := p.awaitProbes(c, c.StartupProbe, c.ReadinessProbe, c.LivenessProbe); err != nil {
			return err
		}
	}
	p.setStatus(corev1.PodRunning, corev1.ConditionTrue)
	p.setStanding(serving)
	return nil
}

func (p *RunningPod) path() string { return "/api/v1/namespaces/" + p.Namespace + "/pods/" + p.Name }

func (p *RunningPod) setStatus(phase corev1.PodPhase, ready corev1.ConditionStatus, initContainers ...corev1.ContainerStatus) {
	p.ns.t.Helper()
	var pod corev1.Pod
	p.ns.Get("Pod", p.Name, &pod)
	pod.Status.Phase, pod.Status.Conditions = phase, []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	pod.Status.InitContainerStatuses, pod.Status.PodIP, pod.Status.PodIPs = initContainers, p.IP.String(), nil
	for _, ip := range p.IPs {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip.String()})
	}
	Must(p.ns.t, p.ns.Cluster.do(http.MethodPut, p.path()+"/status", pod, nil))
	p.Status = pod.Status
}

// BeginDeletion does what the control plane does when a pod is deleted: it marks the pod and its endpoints as terminating.
func (p *RunningPod) BeginDeletion() {
	p.ns.t.Helper()
	// The API server removes a pod without a node at once.
	if p.Spec.NodeName != "" {
		Must(p.ns.t, p.ns.Cluster.do(http.MethodDelete, p.path(), nil, nil))
	}
	p.setStanding(terminating)
}

// Delete ends the pod as a kubelet does, and removes it. Every preStop hook begins at once. Each container gets SIGTERM after
// its hook, and a native sidecar only once those after it have ended. The error tells of failed hooks and exit codes other than 0.
func (p *RunningPod) Delete() error {
	p.ns.t.Helper()
	p.BeginDeletion()
	all := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
	errs, ended := make([]error, len(all)), make([]sync.WaitGroup, len(all))
	for i, c := range slices.Backward(all) {
		ended[i].Go(func() {
			proc := p.containers[c.Name]
			if proc == nil || !proc.running() {
				return
			}
			errs[i] = p.PreStop(c.Name)
			for later := i + 1; i < len(p.Spec.InitContainers) && later < len(all); later++ {
				ended[later].Wait()
			}
			if err := proc.stop(syscall.SIGTERM); err != nil {
				errs[i] = errors.Join(errs[i], fmt.Errorf("container %s of %s: %w\n%s", c.Name, p.Name, err, proc.logTail()))
			}
		})
	}
	for i := range ended {
		ended[i].Wait()
	}
	p.setStanding(gone)
	p.ns.Delete("Pod", p.Name)
	return errors.Join(errs...)
}

// PreStop runs a container's preStop hook, if it has one.
func (p *RunningPod) PreStop(container string) error {
	c := p.container(container)
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
		return nil
	}
	hook := c.Lifecycle.PreStop
	if hook.Sleep != nil {
		time.Sleep(time.Duration(hook.Sleep.Seconds) * time.Second)
		return nil
	}
	return p.check(c, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet})
}

// Addr returns the pod's address with a port.
func (p *RunningPod) Addr(port int32) string {
	return net.JoinHostPort(p.IP.String(), strconv.Itoa(int(port)))
}

// Pilot returns a view of a pod of the chart, for reading its metrics and dialling its plaintext port.
func (p *RunningPod) Pilot() *Pilot {
	return &Pilot{GRPCAddr: p.Addr(15010), SecureAddr: p.Addr(15012), HTTPAddr: p.Addr(8080), MonitoringAddr: p.Addr(15014), t: p.ns.t}
}
