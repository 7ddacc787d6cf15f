package lab

import (
	"os"
	"slices"
)

// Release is a new cluster with the chart installed, and a kubelet that also has the samples' image.
type Release struct {
	*Kubelet
	System *Namespace
}

// InstallChart starts a cluster and applies the chart to istio-system. It runs no pod.
func InstallChart(t T, helmArgs ...string) *Release {
	t.Helper()
	manifest, err := RenderChart(t, systemNamespace, helmArgs...)
	Must(t, err)
	cluster := StartAPIServer(t)
	r := &Release{Kubelet: cluster.StartKubelet(t), System: cluster.Namespace(t, systemNamespace)}
	r.Images["smoke"] = Build(t, "./tools/smoke")
	r.System.Apply(manifest)
	r.System.awaitChartRBAC()
	return r
}

// RunPilotd runs one replica of the chart's Deployment.
func (r *Release) RunPilotd() *RunningPod {
	r.t.Helper()
	return r.RunWorkload(r.System, "Deployment", "istiod-pilotd")
}

// ApplySample applies shop.yaml and the given files of manifests/samples, and returns their namespace.
func (r *Release) ApplySample(files ...string) *Namespace {
	r.t.Helper()
	shop := r.cluster.Namespace(r.t, "shop")
	for _, file := range slices.Concat([]string{"shop.yaml"}, files) {
		manifest, err := os.ReadFile(InModule("manifests/samples/" + file))
		Must(r.t, err)
		shop.Apply(string(manifest))
	}
	return shop
}

// Kubeconfig returns the path of an administrator's kubeconfig.
func (r *Release) Kubeconfig() string { return r.cluster.Kubeconfig(r.t, Access{}) }
