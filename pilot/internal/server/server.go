// Package server wires pilotd's parts together, and owns listeners and shutdown.
package server

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/credentials/insecure"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/admin"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/gateway"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/etcd"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/security/credentials"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
	"github.com/pilotd/pilotd/pilot/internal/status"
	"github.com/pilotd/pilotd/pilot/internal/version"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
	"github.com/pilotd/pilotd/pilot/internal/xds/loadreport"
	"github.com/pilotd/pilotd/pkg/probe"
)

type server struct {
	options       Options
	log           *slog.Logger
	metrics       *prometheus.Registry
	findings      *model.Findings
	pods          model.PodIndex
	config        *config.Store
	meshConfig    live.Value[*meshv1.MeshConfig]
	selectors     live.Value[kubeclient.Selectors]
	networks      live.Value[model.Networks]
	engine        *cache.Engine
	xds           *ads.Server
	gateways      *gateway.Controller
	secrets       *credentials.Store
	authenticator *authn.Authenticator
	replicas      *replica.Set
	// loadReports is nil unless they are asked for.
	loadReports *loadreport.Service
	// surveying means that the sources are only read once, from anywhere.
	surveying bool
	// certificates is nil if no listener needs any. authority and agents are nil then too, and with an outside CA.
	certificates certificateSource
	authority    *ca.Authority
	agents       *trust.Service
	// identityStarted is closed once those are set.
	identityStarted chan struct{}
	// bundles maps a cluster's ID to the webhook.Bundles that are being kept there.
	bundles sync.Map
	// local and clusters are nil if Kubernetes is off.
	local    *kubeclient.Client
	clusters *multicluster.Manager
	// etcd is nil if it is not a source.
	etcd *etcd.Registry

	firstSync firstSync
	syncedAt  live.Value[time.Time]
	// checks are served under /readyz. Each source adds one for its present health.
	checks probe.Set
	// fatal takes the one error that ends the server without a listener failing.
	fatal chan error
	// background counts the goroutines that must end before Run returns.
	background sync.WaitGroup
}

func newServer(options Options, log *slog.Logger) *server {
	s := &server{options: options, log: log, findings: model.NewFindings(log), fatal: make(chan error, 1), identityStarted: make(chan struct{})}
	s.config = config.NewRevisionStore(s.findings, options.ClusterID, options.Revision)
	s.metrics, s.replicas = newRegistry(s.findings), s.newReplicas()
	s.engine = cache.New(cache.Options{
		Cluster: options.ClusterID, Settings: resolve.Settings{Domain: options.Domain, Namespace: options.Namespace, LoadReports: options.LoadReports},
		Secrets: s, Redefined: func(host string) { s.gateways.ServiceChanged(host) },
		RootsDiffer: func(a, b string) bool { return s.clusters != nil && s.clusters.RootsDiffer(a, b) },
		Skips:       s.skips, Pods: &s.pods, Findings: s.findings, Log: log, Metrics: s.metrics,
	})
	return s
}

// Run serves until ctx ends or a listener fails, and then shuts down gracefully.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	if err := options.validate(); err != nil {
		return err
	}
	log.Info("starting", "version", version.Tag(), "cluster", options.ClusterID)
	limitMemory(log)
	s := newServer(options, log)
	s.xds = ads.NewServer(s.engine, options.AckTimeout, log, s.metrics)
	startPacing := paceCollections(s.xds)

	// Sources outlive ctx, so that clients get updates until they are let go.
	sourcesCtx, stopSources := context.WithCancel(context.WithoutCancel(ctx))
	defer s.background.Wait()
	defer stopSources()
	if err := s.startSources(sourcesCtx); err != nil {
		return err
	}
	s.startIdentity(sourcesCtx, ctx)
	s.startSideChannels(sourcesCtx, ctx)
	s.firstSync.whenDone(func() {
		s.gateways.Settle(sourcesCtx)
		s.engine.MarkSynced()
		s.syncedAt.Store(time.Now())
		firstAudit := sync.OnceFunc(s.engine.AuditNow)
		s.startWriters(sourcesCtx, firstAudit)
		log.Info("all sources have synced")
		startPacing()
		go func() {
			firstAudit()
			debug.FreeOSMemory() // That and the first listings leave more garbage than hours of changes do.
		}()
	})

	if options.LoadReports {
		s.loadReports = loadreport.New(ctx, s.engine, options.LoadReportInterval, s.metrics)
	}
	plaintext := s.xds.NewGRPCServer(insecure.NewCredentials(), ads.Keepalive(options.MaxConnectionAge))
	s.loadReports.Register(plaintext)
	pages := admin.Options{
		Engine: s.engine, XDS: s.xds, Findings: s.findings, Metrics: s.metrics, Clusters: s.clusterStatus, Replicas: s.replicas,
		Config: s.config, Sources: s.sourceStatus, Traffic: s.loadReports.Edges, Ready: func() error { return s.ready(ctx) },
		Expiries: s.expiries, Trust: s.trustProgress,
		Authenticate: s.authenticator.Authenticate, SystemNamespace: options.Namespace,
	}
	s.replicas.Page = pages.OwnPage
	return serve(ctx, log, s.fatal, func() { s.xds.Close(options.ShutdownDrain) },
		grpcListener("grpcAddr", options.GRPCAddr, plaintext),
		s.secureListener(),
		s.webhookListener(),
		httpListener(log, "httpAddr", options.HTTPAddr, s.probes(ctx)),
		httpListener(log, "monitoringAddr", options.MonitoringAddr, admin.Handler(pages)),
	)
}

// startWriters has the elected replicas write to the cluster. Without the secure port, pilotd only reads.
func (s *server) startWriters(ctx context.Context, firstAudit func()) {
	o := s.options
	if s.managesGateways() {
		s.background.Go(func() { s.gateways.Lead(ctx, s.local, o.Namespace) })
	}
	if o.WriteFindings && s.local != nil && o.SecureGRPCAddr != "" {
		s.background.Go(func() {
			firstAudit() // Or else it would take back, for a moment, all that the last leader wrote.
			status.Run(ctx, status.Options{
				Client: s.local, Cluster: o.ClusterID, Namespace: o.Namespace, Revision: o.Revision, Pod: s.replicas.Name,
				Config: s.config, Pods: &s.pods, Findings: s.findings, Audited: s.engine.Audited, Log: s.log,
			})
		})
	}
}
