package ads

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// metrics keeps each type's series at hand, so that a push looks up no label.
type metrics struct {
	streams prometheus.Gauge
	stalls  prometheus.Counter
	pushes  [xds.NumTypes]prometheus.Counter
	rejects [xds.NumTypes]prometheus.Counter
	expired [xds.NumTypes]prometheus.Counter
	sizes   [xds.NumTypes]prometheus.Observer

	toSend  prometheus.Histogram
	toAck   [xds.NumTypes]prometheus.Observer
	history latencyHistory
}

func newMetrics(registry prometheus.Registerer) *metrics {
	register := promauto.With(registry)
	byType := []string{"type"}
	pushes := register.NewCounterVec(prometheus.CounterOpts{Name: "pilot_xds_pushes", Help: "Responses sent."}, byType)
	rejects := register.NewCounterVec(prometheus.CounterOpts{Name: "pilot_total_xds_rejects", Help: "Responses that clients rejected."}, byType)
	expired := register.NewCounterVec(prometheus.CounterOpts{Name: "pilot_xds_expired_nonce", Help: "Requests that answer a response other than the latest."}, byType)
	sizes := register.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pilot_xds_config_size_bytes", Help: "Size of the resources in a response.",
		Buckets: []float64{1e3, 1e4, 1e5, 1e6, 4e6, 1e7, 4e7},
	}, byType)
	toAck := register.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pilotd_change_to_ack_seconds", Help: "Time from learning of a change until a client acknowledges it.", Buckets: latencyBuckets[:],
	}, byType)
	m := &metrics{
		toSend: register.NewHistogram(prometheus.HistogramOpts{
			Name: "pilot_proxy_convergence_time", Help: "Seconds from learning of a change until it is sent to a client.", Buckets: latencyBuckets[:],
		}),
		streams: register.NewGauge(prometheus.GaugeOpts{Name: "pilot_xds", Help: "Open discovery streams."}),
		stalls: register.NewCounter(prometheus.CounterOpts{
			Name: "pilotd_xds_stalled_streams_total", Help: "Streams closed because the client stopped answering.",
		}),
	}
	for typ := range xds.NumTypes {
		m.toAck[typ] = toAck.WithLabelValues(typ.String())
		m.pushes[typ] = pushes.WithLabelValues(typ.String())
		m.rejects[typ] = rejects.WithLabelValues(typ.String())
		m.expired[typ] = expired.WithLabelValues(typ.String())
		m.sizes[typ] = sizes.WithLabelValues(typ.URL())
	}
	return m
}

func (m *metrics) sent(r *response) {
	m.pushes[r.typ].Inc()
	m.sizes[r.typ].Observe(float64(r.size))
	if !r.changed.IsZero() {
		m.toSend.Observe(time.Since(r.changed).Seconds())
	}
}

func (m *metrics) acknowledged(typ xds.Type, changed time.Time) {
	now := time.Now()
	m.toAck[typ].Observe(now.Sub(changed).Seconds())
	m.history.observe(now, now.Sub(changed))
}
