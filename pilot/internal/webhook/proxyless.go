package webhook

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/agent"
)

// meshOutageSettings returns the part of the mesh's proxyMetadata that is not only for sidecars.
func meshOutageSettings(mesh Mesh) map[string]string {
	settings := map[string]string{}
	for _, name := range []string{agent.FallbackServersEnv, agent.IgnoreDeletionEnv} {
		if value, given := mesh.Config().GetDefaultConfig().GetProxyMetadata()[name]; given {
			settings[name] = value
		}
	}
	return settings
}

// configureProxyless gives pilotd's container the pod's proxyMetadata, over the defaults. The template's own variables come last, and win.
func (p *parts) configureProxyless(defaults map[string]string, pod *corev1.Pod) error {
	own, err := proxyMetadata(pod)
	for _, variable := range own {
		delete(defaults, variable.Name)
	}
	p.container.Env = slices.Concat(environment(defaults), own, p.container.Env)
	return err
}

// rewriteGRPCProbes sends the kubelet to the agent, since under STRICT the application's server wants a certificate.
// Init containers keep their probes: they start before the agent, and have no bootstrap.
func (p *parts) rewriteGRPCProbes(mesh Mesh, pod *corev1.Pod) error {
	if wanted, err := enabled(pod, rewriteProbesAnnotation, true); !wanted {
		return err
	}
	ifGRPC := func(probe *corev1.Probe) *corev1.Probe {
		if probe == nil || probe.GRPC == nil {
			return nil
		}
		return probe
	}
	r := probeRewriter{parts: p, probes: agent.AppProbes{}}
	for i, c := range pod.Spec.Containers {
		probed := corev1.Container{Name: c.Name, StartupProbe: ifGRPC(c.StartupProbe), ReadinessProbe: ifGRPC(c.ReadinessProbe), LivenessProbe: ifGRPC(c.LivenessProbe)}
		if p.container.Image == mesh.AgentImage {
			r.container(fmt.Sprint("/spec/containers/", i), probed)
		} else if cmp.Or(probed.StartupProbe, probed.ReadinessProbe, probed.LivenessProbe) != nil {
			p.warn("container %s keeps its grpc probes, which fail on a port with mutual TLS: the agent in %sproxyImage may be too old to run them", c.Name, annotationPrefix)
		}
	}
	r.tellAgent()
	return nil
}
