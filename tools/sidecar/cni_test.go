//go:build interop

package sidecar

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestPodsThatLeaveCaptureToACNIPlugin(t *testing.T) {
	t.Parallel()
	s := installSite(t, "cni", "--set=injection.cni=true,repair=label")
	s.RunPilotd()
	app := corev1.Container{Image: "app"}

	stuck := s.create("stuck", "sidecar", app)
	if err := stuck.Start(); err == nil || !strings.Contains(err.Error(), "istio-validation of stuck-cni exited with 126") {
		t.Fatalf("a pod without capture rules started with: %v", err)
	}
	isLabelled := func(p *pod) bool {
		var stored corev1.Pod
		s.shop.Get("Pod", p.Name, &stored)
		return stored.Labels["cni.istio.io/uninitialized"] == "true"
	}

	s.shop.Apply(webService)
	web := s.create("web", "sidecar", app)
	web.capture(t)
	lab.Must(t, web.Start())
	expect(t, web.get("http://web/"), answeredBy(web.Name), calledBy(web))
	web.expectAllAccepted(t)

	lab.Eventually(t, func() error {
		if !isLabelled(stuck) {
			return errors.New("the stuck pod has no label")
		}
		return nil
	})
	if isLabelled(web) {
		t.Error("the running pod is labelled as stuck")
	}
}
