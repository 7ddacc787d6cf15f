package server

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/etcd"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
)

func (s *server) clusterStatus() []multicluster.Status {
	if s.clusters == nil {
		return []multicluster.Status{}
	}
	return s.clusters.Status()
}

func (s *server) sourceStatus() []report.Source {
	var sources []report.Source
	for _, c := range s.clusterStatus() {
		name := model.ShardKey{Provider: model.Kubernetes, Cluster: c.ID}.String()
		sources = append(sources, report.Source{Name: name, Up: c.Up, StaleSeconds: c.StaleSeconds, Error: c.LastError, Notes: notesOn(c)})
	}
	if s.etcd != nil {
		source := report.Source{Name: etcd.ShardKey(s.options.ClusterID).String(), Up: true}
		if err := s.etcd.Err(); err != nil {
			source.Up, source.StaleSeconds, source.Error = false, s.etcd.StaleSeconds(), err.Error()
		}
		sources = append(sources, source)
	}
	if dir := s.options.ConfigDir; dir != "" {
		source := report.Source{Name: "folder " + dir, Up: true}
		if since, err := s.config.FolderFault(); err != nil {
			source.Up, source.StaleSeconds, source.Error = false, time.Since(since).Seconds(), err.Error()
		}
		sources = append(sources, source)
	}
	return sources
}

func notesOn(cluster multicluster.Status) (notes []string) {
	if cluster.Rotating {
		notes = append(notes, "its secret has a new credential, which is not in use yet")
	}
	if !cluster.Expires.IsZero() {
		notes = append(notes, "its credential expires at "+cluster.Expires.UTC().Format(time.RFC3339))
	}
	if cluster.RootsUnknown {
		notes = append(notes, "its roots may not be read, so they are not compared; run pilotd remote-secret again")
	}
	return notes
}
