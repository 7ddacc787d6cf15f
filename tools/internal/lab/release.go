package lab

import (
	"os"
	"os/exec"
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
	r := StartRelease(t)
	r.System.Apply(manifest)
	r.System.awaitChartRBAC()
	return r
}

// StartRelease starts the cluster and its kubelet, and leaves the chart to [Release.Helm].
func StartRelease(t T) *Release {
	t.Helper()
	cluster := StartAPIServer(t)
	r := &Release{Kubelet: cluster.StartKubelet(t), System: cluster.Namespace(t, systemNamespace)}
	r.Images["smoke"] = Build(t, "./tools/smoke")
	return r
}

// Helm runs helm on the cluster's istio-system as an administrator, and returns its output. It runs no pod.
func (r *Release) Helm(args ...string) string {
	r.t.Helper()
	out, err := r.TryHelm(args...)
	Must(r.t, err)
	return out
}

// TryHelm is Helm for a command that may fail. The error holds what helm printed.
func (r *Release) TryHelm(args ...string) (string, error) {
	r.t.Helper()
	// The lab reads only kinds that it has met, and it does not see what helm applies.
	for kind, apiVersion := range map[string]string{"Deployment": "apps/v1", "Service": "v1"} {
		_, err := r.cluster.discover(apiVersion, kind)
		Must(r.t, err)
	}
	cmd := exec.Command(FindTool(r.t, "helm"), slices.Concat(args, []string{"--namespace", systemNamespace, "--kubeconfig", r.Kubeconfig()})...)
	cmd.Env = []string{"HOME=" + r.t.TempDir()} // The user's own settings might name another cluster.
	return output(cmd)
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
