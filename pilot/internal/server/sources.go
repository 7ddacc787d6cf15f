package server

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/eastwest"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/registry/serviceentry"
	"github.com/pilotd/pilotd/pilot/internal/repair"
	"github.com/pilotd/pilotd/pilot/internal/security/jwks"
)

// sinks is where the sources deliver.
type sinks struct {
	// next picks out east-west gateways, and passes all shards on to the engine.
	next    model.ShardSink
	entries *serviceentry.Registry
	pods    *model.PodIndex
	config  *config.Store
}

// UpdateShards takes a cluster's shards, whose Services may also select WorkloadEntries.
func (s sinks) UpdateShards(update model.ShardUpdate) {
	s.entries.UpdateServices(update)
	s.next.UpdateShards(update)
}

// startSources starts every source that the options name, and has firstSync expect them.
func (s *server) startSources(ctx context.Context) error {
	cluster, err := s.options.localCluster()
	if err != nil {
		return err
	}
	if cluster == nil && s.options.ConfigDir == "" && len(s.options.Etcd.Endpoints) == 0 {
		return errNoSource
	}
	if cluster == nil && s.options.WebhookConfigName != "" {
		return errors.New("--webhookConfigName needs a cluster: give --kubeconfig FILE, or run inside one")
	}
	if cluster == nil && s.options.Repair != repair.Off {
		return errors.New("--repair needs a cluster: give --kubeconfig FILE, or run inside one")
	}

	if cluster == nil && s.options.AutoRegister {
		return errors.New("--autoRegister needs a cluster: give --kubeconfig FILE, or run inside one")
	}
	var events kubeclient.EventCounter
	if cluster != nil {
		events = newEventCounter(s.metrics)
		s.local, err = kubeclient.New(cluster, s.log.With("cluster", s.options.ClusterID), events)
		if err != nil {
			return fmt.Errorf("connecting to Kubernetes: %w", err)
		}
		context.AfterFunc(ctx, s.local.Close)
	}
	s.startGateways(ctx)

	gateways := eastwest.New(ctx, eastwest.Options{Shards: s.engine, SetGateways: s.engine.SetGateways, Findings: s.findings})
	to := sinks{next: gateways, pods: &s.pods, config: s.config}
	to.entries = serviceentry.New(serviceentry.Options{Shards: s.engine, Pods: to.pods, Findings: s.findings})
	to.config.Observe(to.entries.ApplyConfig)
	to.config.Observe(s.noteMeshConfig)
	to.config.Observe(s.noteNetworks(gateways))
	keys := jwks.NewFetcher(ctx, s.engine.ApplyConfig, s.findings)
	to.config.Observe(func(changes []config.Change) {
		edits := config.IREdits(changes)
		s.engine.ApplyConfig(edits)
		if !s.surveying { // Their addresses are seldom in reach from outside the cluster.
			keys.ApplyConfig(edits)
		}
	})

	if s.options.MeshConfig != "" {
		if err := config.WatchMeshConfig(ctx, s.options.MeshConfig, to.config, s.findings, s.log); err != nil {
			return fmt.Errorf("--meshConfig: %w", err)
		}
	}
	if s.options.NetworksConfig != "" {
		if err := config.WatchMeshNetworks(ctx, s.options.NetworksConfig, to.config, s.findings, s.log); err != nil {
			return fmt.Errorf("--networksConfig: %w", err)
		}
	}
	if s.options.ConfigDir != "" {
		if err := config.WatchDir(ctx, s.options.ConfigDir, to.config, s.findings, s.log); err != nil {
			return fmt.Errorf("--configDir: %w", err)
		}
		s.registerFolderMetric()
	}
	if len(s.options.Etcd.Endpoints) > 0 {
		if err := s.startEtcd(ctx, cluster == nil && s.options.ConfigDir == ""); err != nil {
			return err
		}
	}
	if cluster != nil {
		return s.startLocalCluster(ctx, cluster, to, keys, events)
	}
	keys.AwaitFirstFetches()
	return nil
}

func (s *server) startLocalCluster(ctx context.Context, cluster *rest.Config, to sinks, keys *jwks.Fetcher, events kubeclient.EventCounter) error {
	id, client := s.options.ClusterID, s.local
	client.Select(&s.selectors)
	cause := func() error { return client.Health().Err }
	s.checks.Add("kubernetes", func(context.Context) error { return cause() })

	endpointsSynced := s.firstSync.expect("Kubernetes endpoints", cause)
	s.background.Go(func() {
		kube.Run(ctx, kube.Options{
			Client: client, Cluster: id, Domain: s.options.Domain, SystemNamespace: s.options.Namespace,
			Networks: &s.networks, Shards: to, Pods: to.pods, Findings: s.findings,
		}, endpointsSynced)
	})
	configSynced := s.firstSync.expect("Istio resources", cause)
	// Without its JWT keys, a new replica would have sidecars refuse good tokens.
	configListed := func() {
		s.background.Go(func() {
			keys.AwaitFirstFetches()
			configSynced()
		})
	}
	s.background.Go(func() { config.WatchCluster(ctx, client, id, config.Kinds, to.config, configListed) })

	s.clusters = multicluster.New(multicluster.Options{
		Local: client, LocalID: id, Namespace: s.options.Namespace, Domain: s.options.Domain,
		Timeout: s.options.RemoteClusterTimeout, Expiry: s.options.RemoteClusterExpiry, AllowedPlugins: s.options.AllowedExecPlugins,
		Expect: s.engine.ExpectSource, Serve: s.publishRoots, Selectors: &s.selectors, Networks: &s.networks,
		Shards: to, Pods: to.pods, Config: to.config, Findings: s.findings, Log: s.log, Metrics: s.metrics, Events: events,
	})
	remotesSynced := s.firstSync.expect("remote clusters", s.clusters.Awaited)
	s.background.Go(func() { s.clusters.Run(ctx, remotesSynced) })
	return s.startRepair(ctx, cluster)
}

func (s *server) startRepair(ctx context.Context, cluster *rest.Config) error {
	if s.options.Repair == repair.Off {
		return nil
	}
	controller, err := repair.New(repair.Options{
		Mode: s.options.Repair, Cluster: cluster, Client: s.local, Namespace: s.options.Namespace, Findings: s.findings, Log: s.log, Metrics: s.metrics,
	})
	if err != nil {
		return fmt.Errorf("--repair: %w", err)
	}
	s.background.Go(func() { controller.Run(ctx) })
	return nil
}
