package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/etcd/embedded"
	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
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
	switch embeds := o.EmbedsEtcd(); {
	case len(o.Etcd.Endpoints) == 0 && len(o.EtcdServices) > 0:
		return errors.New("--etcdService needs --etcdEndpoints")
	case len(o.Etcd.Endpoints) == 0 && o.Etcd.HasCredentials():
		return errors.New("etcd's TLS and user flags need --etcdEndpoints")
	case !embeds && o.DataDir != "":
		return errors.New("--dataDir needs --etcdEndpoints=embedded")
	case embeds && len(o.Etcd.Endpoints) > 1:
		return errors.New("--etcdEndpoints takes URLs or embedded, not both")
	case embeds && o.DataDir == "":
		return errors.New("--etcdEndpoints=embedded needs --dataDir DIR, a folder for its data")
	case embeds && o.Etcd.HasCredentials():
		return errors.New("the embedded etcd has no TLS and no users, so it takes none of their flags")
	}
	return nil
}

// startEtcd starts the registry. If etcd is the only source, an embedded one that fails ends the process.
func (s *server) startEtcd(ctx context.Context, onlySource bool) error {
	options := etcd.Options{
		Client: s.options.Etcd, Services: s.options.EtcdServices, Timeout: s.options.RemoteClusterTimeout,
		Cluster: s.options.ClusterID, Domain: s.options.Domain, Namespace: s.options.Namespace,
		Shards: s.engine, Findings: s.findings, Log: s.log, Metrics: s.metrics,
	}
	var (
		member *embedded.Member
		err    error
	)
	healthy, stopEtcd := etcdclient.Health(ctx, s.options.Etcd), func() {}
	if s.options.EmbedsEtcd() {
		settings := embedded.Options{DataDir: s.options.DataDir, Addr: s.options.EtcdAddr, Log: s.log}
		if onlySource {
			settings.OnCrash = func(cause error) { s.fatal <- cause }
		}
		if member, err = embedded.New(settings); err != nil {
			return err
		}
		options.Embedded, healthy, stopEtcd = member.Start, embeddedHealth(ctx, member), member.Close
	}
	registry, err := etcd.New(options)
	if err == nil && member != nil && onlySource {
		_, err = member.Start()
	}
	if err != nil {
		return err
	}
	s.etcd = registry
	s.engine.ExpectSource(etcd.ShardKey(s.options.ClusterID))
	synced := s.firstSync.expect("etcd", registry.Err)
	s.background.Go(func() {
		defer stopEtcd()
		registry.Run(ctx, synced)
	})

	healthy = probe.Shared(etcdCheckTimeout, etcdCheckMaxAge, healthy)
	s.checks.Add("etcd", func(ctx context.Context) error {
		if err := healthy(ctx); err != nil {
			return err
		}
		// A healthy etcd may still refuse to be read.
		return registry.Err()
	})
	return nil
}

// embeddedHealth connects only once the member runs: until then, its address may be another program's.
func embeddedHealth(life context.Context, member *embedded.Member) probe.Check {
	var (
		connect sync.Once
		healthy probe.Check
	)
	return func(ctx context.Context) error {
		addr, err := member.Addr()
		if err != nil {
			return err
		}
		connect.Do(func() { healthy = etcdclient.Health(life, etcdclient.Options{Endpoints: []string{addr}}) })
		return healthy(ctx)
	}
}
