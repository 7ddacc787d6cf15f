package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
)

// bundlePatience is less than another replica waits for this one's progress.
const bundlePatience = 2 * time.Second

// trustProgress says how far this replica, and the workloads that it knows, have followed the CA.
func (s *server) trustProgress() trust.Progress {
	progress := trust.Progress{Replica: s.replicas.Name}
	if s.authority == nil {
		progress.Obstacles = []string{"it has no CA of its own"}
		return progress
	}
	if signer, err := s.authority.Signer(); err == nil {
		progress.State = signer.State()
	}
	progress.Obstacles, progress.Lags = append(s.trustObstacles(), s.authority.Unpublished()...), s.agents.Lags()
	if synced := s.syncedAt.Get(); !synced.IsZero() {
		progress.Serving, progress.Departed = time.Since(synced), s.agents.Departed()
	}
	s.pods.Each(func(cluster, namespace string, pod *model.Pod) {
		if w := pod.Workload; pod.Health != model.Unready && (w.Dataplane == model.Sidecar || w.Dataplane == model.Proxyless) {
			progress.Expected = append(progress.Expected, trust.WorkloadID(cluster, namespace, w.Name))
		}
	})
	for _, stream := range s.xds.Status() {
		if client, authenticated := cache.ClientOf(stream.Session); authenticated {
			progress.Expected = append(progress.Expected, trust.WorkloadID(trust.AnyCluster, client.Namespace, client.Name))
		}
	}
	return progress
}

func (s *server) trustObstacles() (obstacles []string) {
	ctx, cancel := context.WithTimeout(context.Background(), bundlePatience)
	defer cancel()
	note := func(prefix string, err error) {
		if err != nil {
			obstacles = append(obstacles, prefix+err.Error())
		}
	}
	note("", s.firstSync.check())
	note("", s.authority.Check(ctx))
	for _, cluster := range s.clusterStatus() {
		if !cluster.Up {
			obstacles = append(obstacles, "its view of cluster "+cluster.ID+" is not current")
		}
	}
	for cluster, bundles := range s.bundles.Range {
		note("in cluster "+cluster.(string)+", ", bundles.(webhook.Bundles).Check(ctx))
	}
	return obstacles
}

func (s *server) expiries() (all []report.Expiry) {
	if s.certificates == nil {
		return nil
	}
	for _, expiry := range s.certificates.Expiries() {
		all = append(all, report.Expiry(expiry))
	}
	if s.agents != nil {
		if name, at := s.agents.FirstExpiry(); name != "" {
			all = append(all, report.Expiry{Role: "workload", Subject: name, At: at, Note: "it is the first among the agents of " + s.replicas.Name})
		}
	}
	return all
}

var expiryDesc = prometheus.NewDesc("pilotd_certificate_expiry_timestamp_seconds", "When a root, an intermediate, or pilotd's certificate from an outside CA expires.",
	[]string{"role", "key"}, nil)

type expiryCollector struct{ source certificateSource }

func (expiryCollector) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc }

// Collect takes the later of two certificates for one key, since either vouches for the same.
func (c expiryCollector) Collect(out chan<- prometheus.Metric) {
	latest := map[[2]string]int64{}
	for _, expiry := range c.source.Expiries() {
		labels := [2]string{expiry.Role, expiry.KeyID}
		latest[labels] = max(latest[labels], expiry.At.Unix())
	}
	for labels, at := range latest {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(at), labels[:]...)
	}
}
