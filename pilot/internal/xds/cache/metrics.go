package cache

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

type metrics struct {
	services       prometheus.Gauge
	entries        prometheus.Gauge
	shardUpdates   prometheus.Counter
	internalErrors prometheus.Counter
	builds         [xds.NumTypes]prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	register := promauto.With(registry)
	m := &metrics{
		services: register.NewGauge(prometheus.GaugeOpts{Name: "pilot_services", Help: "Services known."}),
		entries: register.NewGauge(prometheus.GaugeOpts{
			Name: "pilotd_encoded_resources", Help: "Distinct encoded resources that have a subscriber.",
		}),
		shardUpdates: register.NewCounter(prometheus.CounterOpts{
			Name: "pilotd_shard_updates_total", Help: "Shards replaced with different content.",
		}),
		internalErrors: register.NewCounter(prometheus.CounterOpts{
			Name: "pilot_total_xds_internal_errors", Help: "Resources that could not be built.",
		}),
	}
	builds := register.NewCounterVec(prometheus.CounterOpts{
		Name: "pilotd_resource_builds_total", Help: "Resources built and encoded.",
	}, []string{"type"})
	for typ := range xds.NumTypes {
		m.builds[typ] = builds.WithLabelValues(typ.String())
	}
	return m
}
