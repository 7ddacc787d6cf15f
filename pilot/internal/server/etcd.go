package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/embeddedetcd"
	"github.com/pilotd/pilotd/pilot/internal/etcdclient"
	"github.com/pilotd/pilotd/pilot/internal/registry/etcd"
	"github.com/pilotd/pilotd/pkg/probe"
)

// However many probes come, etcd sees one check at a time, with a pause between them.
const (
	etcdCheckTimeout = 3 * time.Second
	etcdCheckMaxAge  = time.Second
)

// EmbedsEtcd reports whether the options ask for an etcd in this process.
func (o *Options) EmbedsEtcd() bool { return slices.Contains(o.Etcd.Endpoints, "embedded") }

func (o *Options) validateEtcd() error {
	switch embedded := o.EmbedsEtcd(); {
	case len(o.Etcd.Endpoints) == 0 && len(o.EtcdServices) > 0:
		return errors.New("--etcdService needs --etcdEndpoints")
	case len(o.Etcd.Endpoints) == 0 && o.Etcd.HasCredentials():
		return errors.New("etcd's TLS and user flags need --etcdEndpoints")
	case !embedded && o.DataDir != "":
		return errors.New("--dataDir needs --etcdEndpoints=embedded")
	case embedded && len(o.Etcd.Endpoints) > 1:
		return errors.New("--etcdEndpoints takes URLs or embedded, not both")
	case embedded && o.DataDir == "":
		return errors.New("--etcdEndpoints=embedded needs --dataDir DIR, a folder for its data")
	case embedded && o.Etcd.HasCredentials():
		return errors.New("the embedded etcd has no TLS and no users, so it takes none of their flags")
	}
	return nil
}

func (s *server) startEtcd(ctx context.Context) error {
	client, stopEtcd := s.options.Etcd, func() {}
	if s.options.EmbedsEtcd() {
		embedded, err := embeddedetcd.Start(s.options.DataDir, s.options.EtcdAddr, s.log)
		if err != nil {
			return err
		}
		s.log.Info("listening", "etcdAddr", embedded.Addr)
		client.Endpoints, stopEtcd = []string{embedded.Addr}, embedded.Close
	}
	registry, err := etcd.New(etcd.Options{
		Client: client, Services: s.options.EtcdServices,
		Cluster: s.options.ClusterID, Domain: s.options.Domain, Namespace: s.options.Namespace,
		Shards: s.engine, Findings: s.findings, Log: s.log, Metrics: s.metrics,
	})
	if err != nil {
		stopEtcd()
		return err
	}
	s.etcd = registry
	synced := s.firstSync.expect("etcd", registry.Err)
	s.background.Go(func() {
		defer stopEtcd()
		registry.Run(ctx, synced)
	})

	healthy := probe.Shared(etcdCheckTimeout, etcdCheckMaxAge, etcdclient.Health(ctx, client))
	s.checks.Add("etcd", func(ctx context.Context) error {
		if err := healthy(ctx); err != nil {
			return err
		}
		// A healthy etcd may still refuse to be read.
		return registry.Err()
	})
	return nil
}
