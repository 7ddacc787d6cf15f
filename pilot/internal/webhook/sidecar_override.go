package webhook

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// autoImage marks a container that is not to run, but to change the one that is injected.
const autoImage = "auto"

func isOverride(c corev1.Container) bool { return c.Name == agentContainer && c.Image == autoImage }

// takeOverride moves the settings of the pod's own istio-proxy into the sidecar, and returns the patch that removes it.
// Its commands, probes and hooks were written for Istio's image, and would not work in Envoy's.
func (p *parts) takeOverride(pod *corev1.Pod) (removal patch) {
	for _, list := range []struct {
		path       string
		containers []corev1.Container
	}{{"/spec/initContainers/", pod.Spec.InitContainers}, {"/spec/containers/", pod.Spec.Containers}} {
		i := slices.IndexFunc(list.containers, isOverride)
		if i < 0 {
			continue
		}
		removal.remove(fmt.Sprint(list.path, i))
		own, c := list.containers[i], &p.container
		c.Env, c.EnvFrom, c.VolumeMounts = slices.Concat(own.Env, c.Env), own.EnvFrom, append(c.VolumeMounts, own.VolumeMounts...)
		overrideResources(c.Resources, own.Resources)
		if len(own.Command)+len(own.Args) > 0 || len(own.Ports) > 0 && !p.isMain || own.Lifecycle != nil || own.SecurityContext != nil ||
			own.StartupProbe != nil || own.ReadinessProbe != nil || own.LivenessProbe != nil {
			p.warn("of the pod's own %s, only resources, env, envFrom and volumeMounts are used", agentContainer)
		}
	}
	return removal
}

// overrideResources moves a default out of the way of a bound that is given.
func overrideResources(all, own corev1.ResourceRequirements) {
	exceeds := func(a, b resource.Quantity) bool { return a.Cmp(b) > 0 }
	for name, request := range own.Requests {
		if limit, bounded := all.Limits[name]; bounded && exceeds(request, limit) {
			all.Limits[name] = request
		}
	}
	for name, limit := range own.Limits {
		if exceeds(all.Requests[name], limit) {
			all.Requests[name] = limit
		}
	}
	maps.Copy(all.Requests, own.Requests)
	maps.Copy(all.Limits, own.Limits)
}
