package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	meshv1 "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

// webhookAddr returns where to serve the webhooks. By default they are served only where they have a use.
func (s *server) webhookAddr() string {
	if o := s.options; o.HTTPSAddrGiven || o.WebhookConfigName != "" || s.local != nil && o.SecureGRPCAddr != "" {
		return o.HTTPSAddr
	}
	return ""
}

// startWebhooks returns the listener of the webhooks, and keeps the API server trusting it.
func (s *server) startWebhooks(ctx context.Context) listener {
	o := s.options
	if s.webhookAddr() == "" {
		return listener{}
	}
	if o.WebhookConfigName != "" {
		s.background.Go(func() { s.bundles().Run(ctx) })
	}
	l := httpListener(s.log, "httpsAddr", o.HTTPSAddr, webhook.Handler(webhook.Options{
		Mesh: s.meshForPods(), DefaultTemplate: o.DefaultTemplate, Audit: func(object *config.Object) []model.Finding { return s.engine.Preview(object.IR) }, Metrics: s.metrics,
	}))
	config, serve := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.servingCertificate()}, l.serve
	l.serve = func(socket net.Listener) error { return serve(tls.NewListener(socket, config)) }
	return l
}

func (s *server) bundles() webhook.Bundles {
	return webhook.Bundles{Client: s.local, Name: s.options.WebhookConfigName, Roots: s.authority.CurrentRoots, Findings: s.findings}
}

func (s *server) meshForPods() webhook.Mesh {
	mesh := s.meshWithoutCA()
	mesh.TrustedIn = s.authority.TrustedIn
	if s.local != nil {
		mesh.LabelsOf = s.namespaceLabels
	}
	return mesh
}

// namespaceLabels asks the API server, since a namespace's first pod may come before a watch would tell of it.
func (s *server) namespaceLabels(name string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var namespace corev1.Namespace
	err := s.local.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "namespaces"}, name, &namespace)
	return namespace.Labels, err
}

func (s *server) meshWithoutCA() webhook.Mesh {
	o := s.options
	mesh := webhook.Mesh{
		ClusterID: o.ClusterID, Domain: o.Domain, Revision: o.Revision, AgentImage: o.AgentImage, EnvoyImage: o.EnvoyImage, CNI: o.CNI,
		Config: s.meshConfig.Load,
	}
	if o.SecureGRPCAddr != "" {
		mesh.SecureAddress = o.DiscoveryAddress
	}
	if bound, port, err := net.SplitHostPort(o.GRPCAddr); err == nil && !isLoopback(bound) {
		mesh.PlaintextAddress = net.JoinHostPort(o.discoveryHost(), port)
	}
	return mesh
}

// noteMeshConfig keeps the MeshConfig for the injector.
func (s *server) noteMeshConfig(changes []config.Change) {
	for _, change := range changes {
		spec, isMesh := cmp.Or(change.New, change.Old).Spec.(*meshv1.MeshConfig)
		if change.New == nil {
			spec = nil
		}
		if isMesh {
			s.meshConfig.Store(spec)
			s.gateways.PodsChanged()
		}
	}
}

func (o *Options) discoveryHost() string {
	host, _, _ := net.SplitHostPort(o.DiscoveryAddress) // validate refuses an address without one
	return host
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
