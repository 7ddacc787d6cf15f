package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

// Survey is what a server makes of a cluster.
type Survey struct {
	// Findings are those that a server lists. WithSilenced adds those that an annotation hides.
	Findings, WithSilenced []model.Finding
	// Objects holds the config in force.
	Objects []*config.Object
	// Mesh is what its pods would be injected with.
	Mesh webhook.Mesh
	// Client reads the cluster until the survey's use ends.
	Client *kubeclient.Client
}

// surveyRetries is how long a cluster may fail before a survey gives up.
const surveyRetries = 5 * time.Second

// RunSurvey reads the sources as a server would, and calls use with the outcome. It opens no port, writes nothing, and fetches no JWT keys.
// Without a MeshConfig in the options, it takes that of the cluster's control plane.
func RunSurvey(ctx context.Context, options Options, use func(Survey) error) error {
	options.AgentImage, options.EnvoyImage, options.AckTimeout = "pilotd", webhook.DefaultEnvoyImage, time.Second
	if err := options.validate(); err != nil {
		return err
	}
	s := newServer(options, slog.New(slog.DiscardHandler))
	s.surveying = true
	ctx, stop := context.WithCancel(ctx)
	defer s.background.Wait()
	defer stop()
	if err := s.startSources(ctx); err != nil {
		return err
	}
	if err := s.awaitFirstSync(ctx); err != nil {
		return fmt.Errorf("cannot read the cluster: %w", err)
	}
	if options.MeshConfig == "" {
		if err := s.loadClusterMeshConfig(ctx); err != nil {
			return fmt.Errorf("cannot read the MeshConfig, so give --meshConfig: %w", err)
		}
	}
	s.gateways.Settle(ctx)
	s.engine.AuditNow()
	mesh := s.meshWithoutCA()
	mesh.SecureAddress, mesh.PlaintextAddress = s.options.DiscoveryAddress, s.options.DiscoveryAddress
	return use(Survey{Findings: s.findings.List(), WithSilenced: s.findings.ListWithSilenced(), Objects: s.config.Objects(), Mesh: mesh, Client: s.local.Aside()})
}

func (s *server) awaitFirstSync(ctx context.Context) error {
	synced := make(chan struct{})
	s.firstSync.whenDone(func() { close(synced) })
	for healthy := time.Now(); ; {
		select {
		case <-synced:
			return nil
		case <-ctx.Done():
			return errors.Join(ctx.Err(), s.firstSync.check())
		case <-time.After(100 * time.Millisecond):
		}
		switch health := s.local.Health(); {
		case health.Err == nil:
			healthy = time.Now()
		case health.Status() == http.StatusUnauthorized || time.Since(healthy) > surveyRetries:
			return health.Err
		}
	}
}

func (s *server) loadClusterMeshConfig(ctx context.Context) error {
	o := s.options
	names := []string{"istio", "pilotd"}
	if o.Revision != config.DefaultRevision {
		names = append([]string{"istio-" + o.Revision, "pilotd-" + o.Revision}, names...)
	}
	for _, name := range names {
		var configMap corev1.ConfigMap
		err := s.local.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "configmaps", Namespace: o.Namespace}, name, &configMap)
		if err != nil && !kubeclient.IsNotFound(err) {
			return err
		}
		if mesh, found := configMap.Data["mesh"]; found {
			file := config.ParseMeshConfig("ConfigMap "+o.Namespace+"/"+name, o.ClusterID, []byte(mesh))
			s.config.Load([]config.File{file})
			s.findings.Set("config/mesh", file.Findings...)
			return nil
		}
	}
	s.findings.Set("config/mesh", model.Finding{
		Severity: model.Warning, Object: model.ObjectRef{Kind: "MeshConfig"}, Cause: fmt.Sprintf("namespace %s has no ConfigMap %s with one", o.Namespace, names[0]),
		Effect: "the defaults are taken (to check another, pass --meshConfig, --namespace or --revision)",
	})
	return nil
}
