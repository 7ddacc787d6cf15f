package webhook

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/agent"
)

const (
	mergeMetricsAnnotation = "prometheus.istio.io/merge-metrics"
	prometheusPrefix       = "prometheus.io/"
)

// mergeMetrics points the pod's prometheus.io annotations at the agent, and tells that where they pointed.
func (p *parts) mergeMetrics(mesh Mesh, pod *corev1.Pod) error {
	meshWide := mesh.Config().GetEnablePrometheusMerge()
	if wanted, err := enabled(pod, mergeMetricsAnnotation, meshWide == nil || meshWide.GetValue()); !wanted {
		return err
	}
	own := func(name string) string { return pod.Annotations[prometheusPrefix+name] }
	app := agent.AppMetrics{Port: own("port"), Path: own("path")}
	scrape, err := strconv.ParseBool(cmp.Or(own("scrape"), "true"))
	switch {
	case err == nil && !scrape, app.Port == strconv.Itoa(agent.StatusPort), app.Port == strconv.Itoa(agent.EnvoyMetricsPort):
		return nil
	case strings.EqualFold(own("scheme"), "https"):
		p.warn("%sscheme is https, so the application's metrics are not merged with Envoy's", prometheusPrefix)
		return nil
	case own("scrape")+app.Port+app.Path != "":
		app.Port = cmp.Or(app.Port, firstPort(pod))
		if err := app.Check(); err != nil {
			return fmt.Errorf("the annotations %s*: %w", prometheusPrefix, err)
		}
		setJSON(&p.container, agent.AppMetricsEnv, app)
	}
	p.annotations[prometheusPrefix+"scrape"] = "true"
	p.annotations[prometheusPrefix+"port"] = strconv.Itoa(agent.StatusPort)
	p.annotations[prometheusPrefix+"path"] = agent.MetricsPath
	return nil
}

// firstPort is the first that Prometheus tries on a pod that names none.
func firstPort(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		if len(c.Ports) > 0 && !isOverride(c) {
			return strconv.Itoa(int(c.Ports[0].ContainerPort))
		}
	}
	return "80"
}
