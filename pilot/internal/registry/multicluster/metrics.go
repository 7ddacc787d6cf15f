package multicluster

import "github.com/prometheus/client_golang/prometheus"

var (
	managedDesc  = prometheus.NewDesc("istiod_managed_clusters", "Clusters that are known.", []string{"cluster_type"}, nil)
	syncDesc     = prometheus.NewDesc("istiod_remote_cluster_sync_status", "1 for a remote cluster's present status, and 0 for the others.", []string{"cluster", "status"}, nil)
	upDesc       = prometheus.NewDesc("pilotd_cluster_up", "1 while the view of a cluster is current.", []string{"cluster"}, nil)
	staleDesc    = prometheus.NewDesc("pilotd_cluster_staleness_seconds", "Time since the view of a cluster was current.", []string{"cluster"}, nil)
	rotatingDesc = prometheus.NewDesc("pilotd_cluster_rotating", "1 while a remote cluster's secret holds another credential than the one in use.", []string{"cluster"}, nil)
	expiryDesc   = prometheus.NewDesc("pilotd_cluster_credential_expiry_timestamp_seconds", "When a remote cluster's credential expires, if it tells.", []string{"cluster"}, nil)
)

func (m *Manager) registerMetrics() {
	m.timeouts = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "remote_cluster_sync_timeouts_total", Help: "Remote clusters that did not sync within --remoteClusterTimeout.",
	})
	m.options.Metrics.MustRegister(m.timeouts, collector{m})
}

// collector makes the series afresh for each scrape, so a removed cluster leaves none behind.
type collector struct{ manager *Manager }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{managedDesc, syncDesc, upDesc, staleDesc, rotatingDesc, expiryDesc} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	clusters := c.manager.Status()
	for _, cluster := range clusters {
		gauge(upDesc, oneIf(cluster.Up), cluster.ID)
		gauge(staleDesc, cluster.StaleSeconds, cluster.ID)
	}
	remotes := clusters[1:]
	gauge(managedDesc, 1, "local")
	gauge(managedDesc, float64(len(remotes)), "remote")
	for _, cluster := range remotes {
		gauge(rotatingDesc, oneIf(cluster.Rotating), cluster.ID)
		if !cluster.Expires.IsZero() {
			gauge(expiryDesc, float64(cluster.Expires.Unix()), cluster.ID)
		}
		for _, status := range syncStatuses {
			gauge(syncDesc, oneIf(status == cluster.SyncStatus), cluster.ID, string(status))
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
