package webhook

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// gatewayTemplate is the name that Istio's gateway chart asks for.
const gatewayTemplate = "gateway"

// lowPorts lets Envoy bind ports such as 80 with no privilege. Kubernetes counts it as safe.
var lowPorts = corev1.Sysctl{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}

// gateway makes Envoy the pod's main container. Nothing is captured.
func gateway(mesh Mesh, pod *corev1.Pod) (p parts, err error) {
	program, err := p.addEnvoy(gatewayTemplate, mesh, pod)
	if err != nil {
		return p, err
	}
	c := &p.container
	c.Args, c.RestartPolicy = append(c.Args, "--gateway"), nil
	// It keeps serving until load balancers have heard that the pod is going.
	c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3}}}
	p.isMain, p.before = true, []corev1.Container{{
		Name: captureContainer, Image: mesh.AgentImage, Args: []string{"agent", "copy", path.Dir(agentProgram)}, VolumeMounts: []corev1.VolumeMount{program},
		Resources: c.Resources, SecurityContext: c.SecurityContext.DeepCopy(),
	}}
	for _, own := range pod.Spec.Containers {
		if isOverride(own) {
			c.Ports = append(slices.DeleteFunc(c.Ports, func(port corev1.ContainerPort) bool {
				return slices.ContainsFunc(own.Ports, func(other corev1.ContainerPort) bool { return other.ContainerPort == port.ContainerPort })
			}), own.Ports...)
		}
	}
	removal := p.takeOverride(pod)
	for _, step := range []func(Mesh, *corev1.Pod) error{p.configureProxy, p.applySidecarAnnotations, p.mergeMetrics} {
		if err := step(mesh, pod); err != nil {
			return p, err
		}
	}
	p.edits = append(p.edits, removal...)
	if shared := pod.Spec.SecurityContext; shared == nil {
		put(&p.edits, "/spec/securityContext", corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{lowPorts}})
	} else if !slices.ContainsFunc(shared.Sysctls, func(s corev1.Sysctl) bool { return s.Name == lowPorts.Name }) {
		appendTo(&p.edits, "/spec/securityContext/sysctls", shared.Sysctls, lowPorts)
	}
	return p, p.checkNames(pod)
}

// MakeGateway gives a pod that has no container those of the template gateway, so that it needs no webhook.
func (m Mesh) MakeGateway(pod *corev1.Pod) error {
	p, err := gateway(m, pod)
	if err != nil {
		return err
	}
	maps.Copy(pod.Labels, p.labels)
	maps.Copy(pod.Annotations, p.annotations)
	spec := &pod.Spec
	spec.InitContainers, spec.Containers, spec.Volumes = p.before, []corev1.Container{p.container}, p.volumes
	spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{lowPorts}}
	return nil
}
