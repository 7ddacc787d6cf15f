package webhook

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// istiosContainers are those that istiod adds to a pod.
var istiosContainers = []string{agentContainer, bootstrapContainer, "istio-init", "istio-validation"}

// Rehearse says how pilotd would inject the successor of a pod that is in the mesh: with some warnings, or not so that it works.
func Rehearse(mesh Mesh, injected *corev1.Pod) (warnings []string, fault error) {
	pod := injected.DeepCopy()
	isIstios := func(c corev1.Container) bool { return slices.Contains(istiosContainers, c.Name) }
	pod.Spec.Containers, pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.Containers, isIstios), slices.DeleteFunc(pod.Spec.InitContainers, isIstios)
	pod.Spec.Volumes = nil // Some are istiod's, and pilotd adds its own of the same names.
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		c.Env, c.VolumeMounts, c.ReadinessProbe, c.LivenessProbe, c.StartupProbe = nil, nil, nil, nil, nil
	}
	if _, unknown := templatesOf(pod); len(unknown) > 0 {
		return nil, fmt.Errorf("%s: pilotd has no template %.60q", templatesAnnotation, unknown[0])
	}
	fallback := sidecarTemplate
	if len(pod.Spec.Containers) == 0 {
		fallback = gatewayTemplate
	}
	v := (&injector{mesh: mesh, defaultTemplate: fallback}).inject(pod)
	if slices.Contains(v.warnings, noDNSCapture) { // Names that only a ServiceEntry has would not resolve.
		return nil, errors.New(noDNSCapture)
	}
	return v.warnings, v.refusal
}
