package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestAPodTellsItsDataplane(t *testing.T) {
	app, proxy := corev1.Container{Name: "app"}, []corev1.Container{{Name: "istio-proxy"}}
	xdsApp := corev1.Container{Name: "app", Env: []corev1.EnvVar{{Name: "GRPC_XDS_BOOTSTRAP"}}}
	for _, c := range []struct {
		app       corev1.Container
		init      []corev1.Container
		templates string
		want      model.Dataplane
	}{
		{app, nil, "", model.NoDataplane},
		{xdsApp, nil, "grpc-simple", model.NoDataplane},
		{xdsApp, nil, "", model.UnknownDataplane},
		{xdsApp, proxy, "", model.UnknownDataplane},
		{xdsApp, proxy, "grpc-agent", model.Proxyless},
		{app, proxy, "", model.Sidecar},
	} {
		pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c.app}, InitContainers: c.init}}
		pod.Annotations = map[string]string{"inject.istio.io/templates": c.templates}
		if got := DataplaneOf(&pod); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
