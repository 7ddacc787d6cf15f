package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/agent"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// The names and paths are Istio's, on which applications and scripts rely.
const (
	agentContainer        = "istio-proxy"
	bootstrapContainer    = "grpc-bootstrap-init"
	simpleBootstrapFile   = "/var/lib/grpc/data/bootstrap.json"
	proxyConfigAnnotation = "proxy.istio.io/config"
	annotationPrefix      = "sidecar.istio.io/"

	imageUser    = 65532
	tokenSeconds = 12 * 60 * 60
)

// Mesh is what an injected pod is told.
type Mesh struct {
	ClusterID, Domain, AgentImage, EnvoyImage string
	// Revision is empty for the default one.
	Revision string
	// Network is for pods that name none. It is usually empty, since the registry knows.
	Network string
	// CAAddress is empty unless another CA than pilotd signs.
	CAAddress string
	// CNI says that something else sets the capture rules.
	CNI bool
	// Config returns the MeshConfig, which may be nil.
	Config func() *meshv1.MeshConfig
	// SecureAddress and PlaintextAddress are where pods reach pilotd. Each is empty if they cannot.
	SecureAddress, PlaintextAddress string
	// TrustedIn, unless it is nil, says why the root that a namespace's pods mount is not the mesh's.
	TrustedIn func(namespace string) error
	// LabelsOf, unless it is nil, returns those of a namespace.
	LabelsOf func(namespace string) (map[string]string, error)
}

// parts is what a template adds to a pod. Its container is an init container,
// so the application starts only once the bootstrap file is usable.
type parts struct {
	container corev1.Container
	// before run ahead of container. With first, all run ahead of the pod's own init containers.
	before []corev1.Container
	first  bool
	// isMain makes container an ordinary one.
	isMain bool

	volumes             []corev1.Volume
	labels, annotations map[string]string
	// env and mounts go into each of the application's containers.
	env    []corev1.EnvVar
	mounts []corev1.VolumeMount
	// edits change the pod's own containers.
	edits    patch
	warnings []string
}

const sidecarTemplate = "sidecar"

var templates = map[string]func(Mesh, *corev1.Pod) (parts, error){
	"grpc-agent": grpcAgent, "grpc-simple": grpcSimple, sidecarTemplate: sidecar, gatewayTemplate: gateway,
}

// Templates returns the names of the injection templates that can be the default.
func Templates() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(templates)), func(name string) bool { return name == gatewayTemplate })
}

// resourceDefaults are quantities.
type resourceDefaults struct{ cpu, cpuLimit, memory, memoryLimit string }

var proxylessResources = resourceDefaults{cpu: "10m", cpuLimit: "1", memory: "32Mi", memoryLimit: "256Mi"}

func grpcAgent(mesh Mesh, pod *corev1.Pod) (p parts, err error) {
	p.share("istio-xds", path.Dir(agent.DefaultBootstrapFile))
	p.share("istio-data", agent.DefaultCertDir)
	if err := p.addAgent("grpc-agent", mesh, pod, proxylessResources, agent.StatusPort); err != nil {
		return p, err
	}
	err = cmp.Or(p.configureProxyless(meshOutageSettings(mesh), pod), p.rewriteGRPCProbes(mesh, pod))
	p.env = []corev1.EnvVar{
		{Name: "GRPC_XDS_BOOTSTRAP", Value: agent.DefaultBootstrapFile},
		{Name: "GRPC_XDS_EXPERIMENTAL_SECURITY_SUPPORT", Value: "true"},
	}
	return p, err
}

// addAgent makes the container an agent that reaches the secure port. It keeps the mounts that it has.
func (p *parts) addAgent(template string, mesh Mesh, pod *corev1.Pod, resources resourceDefaults, readinessPort int32) error {
	switch {
	case mesh.SecureAddress == "":
		return fmt.Errorf("%s needs pilotd's secure port, and --secureGRPCAddr is off", template)
	case pod.Spec.HostNetwork:
		return fmt.Errorf("%s cannot serve a pod with hostNetwork, since the agent's port %d would be the node's", template, agent.StatusPort)
	}
	if mesh.TrustedIn != nil {
		if err := mesh.TrustedIn(pod.Namespace); err != nil {
			return err
		}
	}
	c, err := newContainer(agentContainer, mesh, pod, resources)
	if err != nil {
		return err
	}
	c.Args = []string{"agent", "--server=" + mesh.SecureAddress, "--clusterID=" + mesh.ClusterID, "--domain=" + mesh.Domain}
	c.Env = append(c.Env, fromField("SERVICE_ACCOUNT", "spec.serviceAccountName"))
	if mesh.Network != "" && pod.Labels[model.NetworkLabel] == "" {
		c.Args = append(c.Args, "--network="+mesh.Network)
	}
	if mesh.CAAddress != "" {
		c.Args = append(c.Args, "--caAddr="+mesh.CAAddress)
		c.Env = append(c.Env, corev1.EnvVar{Name: "TRUST_DOMAIN", Value: cmp.Or(mesh.Config().GetTrustDomain(), ir.DefaultTrustDomain)})
	}
	// This makes it a sidecar, which outlives the application and keeps no Job from ending.
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	ready := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: agent.ReadyPath, Port: intstr.FromInt32(readinessPort)}}
	c.StartupProbe = &corev1.Probe{ProbeHandler: ready, PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 600}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: ready, PeriodSeconds: 15, TimeoutSeconds: 3, FailureThreshold: 4}
	c.VolumeMounts = p.container.VolumeMounts
	p.container, p.labels = c, canonicalLabels(pod)

	p.project("istio-token", agent.DefaultTokenFile, corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
			Audience: authn.Audience, ExpirationSeconds: new(int64(tokenSeconds)), Path: path.Base(agent.DefaultTokenFile),
		}}},
	}})
	p.project("istiod-ca-cert", agent.DefaultRootFile, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: ca.RootConfigMap},
	}})
	p.project("istio-podinfo", agent.DefaultLabelsFile, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{{Path: path.Base(agent.DefaultLabelsFile), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels"}}},
	}})
	return nil
}

func grpcSimple(mesh Mesh, pod *corev1.Pod) (p parts, err error) {
	if mesh.PlaintextAddress == "" {
		return p, errors.New("grpc-simple needs pilotd's plaintext port, which is not open to pods; " +
			"use grpc-agent, or open it (the chart's plaintext=true, or --grpcAddr=:15010)")
	}
	if p.container, err = newContainer(bootstrapContainer, mesh, pod, proxylessResources); err != nil {
		return p, err
	}
	p.container.Args = []string{
		"bootstrap", "--server=" + mesh.PlaintextAddress, "--clusterID=" + mesh.ClusterID, "--domain=" + mesh.Domain, "--output=" + simpleBootstrapFile,
	}
	p.share("grpc-io-proxyless-bootstrap", path.Dir(simpleBootstrapFile))
	p.env = []corev1.EnvVar{{Name: "GRPC_XDS_BOOTSTRAP", Value: simpleBootstrapFile}}
	err = p.configureProxyless(nil, pod) // The mesh's fallback servers are secure ports.
	return p, err
}

// proxyMetadata returns the environment that a pod asks for its agent.
func proxyMetadata(pod *corev1.Pod) ([]corev1.EnvVar, error) {
	var config struct {
		ProxyMetadata map[string]string `json:"proxyMetadata"`
	}
	if err := yaml.Unmarshal([]byte(pod.Annotations[proxyConfigAnnotation]), &config); err != nil {
		return nil, fmt.Errorf("the annotation %s: %w", proxyConfigAnnotation, err)
	}
	return environment(config.ProxyMetadata), nil
}

func environment(variables map[string]string) (env []corev1.EnvVar) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, corev1.EnvVar{Name: name, Value: variables[name]})
	}
	return env
}

func (p *parts) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// share adds a folder in memory, which pilotd's container writes and the application reads.
func (p *parts) share(name, dir string) {
	p.own(name, dir)
	p.mounts = append(p.mounts, corev1.VolumeMount{Name: name, MountPath: dir, ReadOnly: true})
}

// own adds a folder in memory for pilotd's container.
func (p *parts) own(name, dir string) {
	p.volumes = append(p.volumes, corev1.Volume{
		Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}},
	})
	p.container.VolumeMounts = append(p.container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
}

// project adds a volume with a file that only pilotd's container sees.
func (p *parts) project(name, file string, source corev1.VolumeSource) {
	p.volumes = append(p.volumes, corev1.Volume{Name: name, VolumeSource: source})
	p.container.VolumeMounts = append(p.container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path.Dir(file), ReadOnly: true})
}

// newContainer returns a container of pilotd's image that the restricted Pod Security Standard admits.
func newContainer(name string, mesh Mesh, pod *corev1.Pod, defaults resourceDefaults) (corev1.Container, error) {
	security := &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// Any other user of the pod's will do, and some clusters allow no choice.
	if own := pod.Spec.SecurityContext; own != nil && own.RunAsUser != nil && *own.RunAsUser == 0 {
		security.RunAsUser = new(int64(imageUser))
	}
	resources, err := resourcesOf(pod.Annotations, defaults)
	return corev1.Container{
		Name: name, Image: cmp.Or(pod.Annotations[annotationPrefix+"proxyImage"], mesh.AgentImage),
		SecurityContext: security, Resources: resources,
		Env: []corev1.EnvVar{
			fromField("POD_NAME", "metadata.name"), fromField("POD_NAMESPACE", "metadata.namespace"), fromField("INSTANCE_IP", "status.podIPs"),
		},
	}, err
}

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

// resourcesOf always sets both bounds, which a namespace's quota may demand. A default gives way to an annotation.
func resourcesOf(annotations map[string]string, defaults resourceDefaults) (corev1.ResourceRequirements, error) {
	all := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, r := range []struct {
		name                       corev1.ResourceName
		annotation, request, limit string
	}{
		{corev1.ResourceCPU, "proxyCPU", defaults.cpu, defaults.cpuLimit},
		{corev1.ResourceMemory, "proxyMemory", defaults.memory, defaults.memoryLimit},
	} {
		requestKey, limitKey := annotationPrefix+r.annotation, annotationPrefix+r.annotation+"Limit"
		request, requestErr := quantity(annotations, requestKey, r.request)
		limit, limitErr := quantity(annotations, limitKey, r.limit)
		switch err := cmp.Or(requestErr, limitErr); {
		case err != nil:
			return all, err
		case request.Cmp(limit) <= 0:
		case annotations[limitKey] == "":
			limit = request
		case annotations[requestKey] == "":
			request = limit
		default:
			return all, fmt.Errorf("the annotation %s is more than %s", requestKey, limitKey)
		}
		all.Requests[r.name], all.Limits[r.name] = request, limit
	}
	return all, nil
}

func quantity(annotations map[string]string, key, fallback string) (resource.Quantity, error) {
	amount, err := resource.ParseQuantity(cmp.Or(annotations[key], fallback))
	if err != nil || amount.Sign() < 0 {
		return amount, fmt.Errorf("the annotation %s is %.60q; want a quantity such as %s", key, annotations[key], fallback)
	}
	return amount, nil
}
