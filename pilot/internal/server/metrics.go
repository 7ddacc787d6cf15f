package server

import (
	"time"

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
	registry.MustRegister(findingsCollector{findings})
	return registry
}

var (
	bySeverityDesc = prometheus.NewDesc("pilotd_findings", "Input that is now refused, ignored or approximated.", []string{"severity"}, nil)
	byCodeDesc     = prometheus.NewDesc("pilotd_findings_by_code", "The same, by code.", []string{"code"}, nil)
)

type findingsCollector struct{ findings *model.Findings }

func (findingsCollector) Describe(out chan<- *prometheus.Desc) {
	out <- bySeverityDesc
	out <- byCodeDesc
}

func (c findingsCollector) Collect(out chan<- prometheus.Metric) {
	bySeverity, byCode := map[model.Severity]float64{model.Error: 0, model.Warning: 0}, map[model.Code]float64{}
	for _, finding := range c.findings.List() {
		bySeverity[finding.Severity]++
		byCode[finding.Code]++
	}
	for severity, count := range bySeverity {
		out <- prometheus.MustNewConstMetric(bySeverityDesc, prometheus.GaugeValue, count, string(severity))
	}
	for _, code := range model.Codes {
		out <- prometheus.MustNewConstMetric(byCodeDesc, prometheus.GaugeValue, byCode[code], string(code))
	}
}

func (s *server) registerFolderMetric() {
	promauto.With(s.metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "pilotd_config_dir_staleness_seconds", Help: "Time since all of --configDir could last be read.",
	}, func() float64 {
		if since, err := s.config.FolderFault(); err != nil {
			return time.Since(since).Seconds()
		}
		return 0
	})
}
