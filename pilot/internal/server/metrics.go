package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/version"
)

// newRegistry returns a registry with the metrics that belong to no one part.
func newRegistry(findings *model.Findings) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	register := promauto.With(registry)
	register.NewGauge(prometheus.GaugeOpts{
		Name: "istio_build", Help: "The running version, as a label.",
		ConstLabels: prometheus.Labels{"component": "pilot", "tag": version.Tag()},
	}).Set(1)
	for _, severity := range []model.Severity{model.Error, model.Warning} {
		register.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "pilotd_findings", Help: "Input that is now refused, ignored or approximated.",
			ConstLabels: prometheus.Labels{"severity": string(severity)},
		}, func() (count float64) {
			for _, finding := range findings.List() {
				if finding.Severity == severity {
					count++
				}
			}
			return count
		})
	}
	return registry
}
