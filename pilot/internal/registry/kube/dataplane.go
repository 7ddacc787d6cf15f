package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// DataplaneOf goes by what injection leaves in a pod, be it pilotd's or istiod's.
func DataplaneOf(pod *corev1.Pod) model.Dataplane {
	var injected, readsBootstrap bool
	for _, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			injected = injected || containers[i].Name == "istio-proxy"
			readsBootstrap = readsBootstrap || slices.ContainsFunc(containers[i].Env, func(v corev1.EnvVar) bool {
				return strings.HasPrefix(v.Name, "GRPC_XDS_BOOTSTRAP")
			})
		}
	}
	templates := pod.Annotations["inject.istio.io/templates"]
	switch {
	case injected && strings.Contains(templates, "grpc-agent"):
		return model.Proxyless
	case injected && !readsBootstrap:
		return model.Sidecar
	case readsBootstrap && !strings.Contains(templates, "grpc-simple"), pod.Annotations["ambient.istio.io/redirection"] == "enabled":
		return model.UnknownDataplane
	default:
		return model.NoDataplane
	}
}
