package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/agent"
	"github.com/pilotd/pilotd/pilot/internal/capture"
)

// DefaultEnvoyImage is the makers' own build.
const DefaultEnvoyImage = "envoyproxy/envoy:distroless-v1.40.0"

// These names are Istio's, and its CNI plugin goes by them.
const (
	// ValidationContainer checks capture rules that something else has set.
	ValidationContainer = "istio-validation"
	// StatusAnnotation marks a pod that has a sidecar.
	StatusAnnotation = annotationPrefix + "status"

	captureContainer = "istio-init"
	trafficPrefix    = "traffic." + annotationPrefix
	tlsModeLabel     = "security.istio.io/tlsMode"
	proxyUser        = 1337
)

const (
	envoyProgram = "/usr/local/bin/envoy"
	// agentProgram is where the init container leaves a copy of pilotd, which Envoy's image lacks.
	agentProgram = "/var/lib/istio/bin/pilotd"
)

var sidecarResources = resourceDefaults{cpu: "100m", cpuLimit: "2", memory: "128Mi", memoryLimit: "1Gi"}

// addEnvoy makes the container Envoy under the agent, and returns the mount that an init container must copy pilotd to.
func (p *parts) addEnvoy(template string, mesh Mesh, pod *corev1.Pod) (program corev1.VolumeMount, err error) {
	if err := p.addAgent(template, mesh, pod, sidecarResources, agent.ReadinessPort); err != nil {
		return program, err
	}
	p.annotations = map[string]string{}
	p.own("istio-envoy", path.Dir(agent.DefaultEnvoyBootstrapFile))
	p.own("istio-data", agent.DefaultCertDir)
	p.own("workload-socket", path.Dir(agent.DefaultSDSSocket))
	// On disk, since in memory the copy would count against the sidecar's limit.
	program = corev1.VolumeMount{Name: "istio-bin", MountPath: path.Dir(agentProgram)}
	p.project(program.Name, agentProgram, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})

	c := &p.container
	c.Image = cmp.Or(pod.Annotations[annotationPrefix+"proxyImage"], mesh.EnvoyImage)
	c.Command, c.Args = []string{agentProgram}, append(c.Args, "--envoy="+envoyProgram)
	c.SecurityContext.RunAsUser, c.SecurityContext.RunAsGroup = new(int64(proxyUser)), new(int64(proxyUser))
	c.Ports = []corev1.ContainerPort{{Name: "http-envoy-prom", ContainerPort: agent.EnvoyMetricsPort, Protocol: corev1.ProtocolTCP}}
	c.Env = append(c.Env, fromField("ISTIO_META_NODE_NAME", "spec.nodeName"))
	if name := cmp.Or(pod.Labels["service.istio.io/workload-name"], workloadName(pod), strings.TrimSuffix(pod.GenerateName, "-")); name != "" {
		c.Env = append(c.Env, corev1.EnvVar{Name: "ISTIO_META_WORKLOAD_NAME", Value: strings.ReplaceAll(name, "$", "$$")})
	}
	return program, nil
}

// sidecar puts its containers first, so that the pod's own init containers are in the mesh too.
func sidecar(mesh Mesh, pod *corev1.Pod) (p parts, err error) {
	program, err := p.addEnvoy(sidecarTemplate, mesh, pod)
	if err != nil {
		return p, err
	}
	p.first, p.labels[tlsModeLabel] = true, cmp.Or(pod.Labels[tlsModeLabel], "istio")
	p.container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{agentProgram, "agent", "drain"}}}}
	removal := p.takeOverride(pod)
	for _, step := range []func(Mesh, *corev1.Pod) error{p.configureProxy, p.chooseOnDemand, p.applySidecarAnnotations, p.rewriteProbes, p.mergeMetrics} {
		if err := step(mesh, pod); err != nil {
			return p, err
		}
	}
	if err := p.addCapture(mesh, pod, program); err != nil {
		return p, err
	}
	p.edits = append(p.edits, removal...) // It goes last, since it shifts the indexes.
	p.warnOfProxyUser(pod)
	p.annotations[StatusAnnotation] = p.status(mesh)
	return p, p.checkNames(pod)
}

// addCapture adds the init container that sets the capture rules, or checks those of a CNI plugin.
func (p *parts) addCapture(mesh Mesh, pod *corev1.Pod, program corev1.VolumeMount) error {
	c := corev1.Container{
		Name: captureContainer, Image: mesh.AgentImage, Args: []string{"capture"}, VolumeMounts: []corev1.VolumeMount{program},
		Resources: p.container.Resources, SecurityContext: p.container.SecurityContext.DeepCopy(),
	}
	options := capture.Options{IncludeInboundPorts: "*", IncludeOutboundIPRanges: "*"}
	lists := map[string]*string{
		"includeInboundPorts": &options.IncludeInboundPorts, "excludeInboundPorts": &options.ExcludeInboundPorts,
		"includeOutboundIPRanges": &options.IncludeOutboundIPRanges, "excludeOutboundIPRanges": &options.ExcludeOutboundIPRanges,
		"includeOutboundPorts": &options.IncludeOutboundPorts, "excludeOutboundPorts": &options.ExcludeOutboundPorts,
		"excludeInterfaces": &options.ExcludeInterfaces,
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		value, given := pod.Annotations[trafficPrefix+name]
		if !given {
			continue
		}
		*lists[name] = value
		if err := options.Check(); err != nil {
			return fmt.Errorf("the annotation %s%w", trafficPrefix, err)
		}
		c.Args = append(c.Args, "--"+name+"="+value)
	}
	if mesh.CNI {
		c.Name, c.Args = ValidationContainer, append(c.Args, "--validate")
	} else {
		security := c.SecurityContext
		security.RunAsNonRoot, security.RunAsUser, security.RunAsGroup = new(false), new(int64(0)), new(int64(0))
		security.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	}
	c.Args = append(c.Args, "--copyTo="+program.MountPath)
	p.before = []corev1.Container{c}
	return nil
}

func (p *parts) warnOfProxyUser(pod *corev1.Pod) {
	shared := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		if ptr.Deref(cmp.Or(own.RunAsUser, shared.RunAsUser), 0) == proxyUser && !isOverride(c) {
			p.warn("container %s runs as the sidecar's user %d, so its outbound traffic is not captured", c.Name, proxyUser)
		}
	}
}

// checkNames gives the cause, where the API server would only report a duplicate.
func (p *parts) checkNames(pod *corev1.Pod) error {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == captureContainer || c.Name == ValidationContainer {
			return errors.New("the pod has its own container " + c.Name + ", which the template adds; remove it")
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if slices.ContainsFunc(p.volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			return errors.New("the pod has its own volume " + strconv.Quote(volume.Name) + ", which the template adds; rename it")
		}
	}
	return nil
}

// status lists what was added, in Istio's format.
func (p *parts) status(mesh Mesh) string {
	status := struct {
		InitContainers []string `json:"initContainers"`
		Volumes        []string `json:"volumes"`
		Revision       string   `json:"revision"`
	}{InitContainers: []string{p.before[0].Name, p.container.Name}, Revision: cmp.Or(mesh.Revision, "default")}
	for _, volume := range p.volumes {
		status.Volumes = append(status.Volumes, volume.Name)
	}
	return string(encode(status))
}

// setJSON gives the agent a variable. Dollars are escaped, or the kubelet would expand $(NAME) in a user's text.
func setJSON[T any](c *corev1.Container, name string, value T) {
	c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(string(encode(value)), "$", `\u0024`)})
}
