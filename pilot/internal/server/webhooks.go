package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"time"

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

// webhookListener returns the listener of the webhooks.
func (s *server) webhookListener() listener {
	o := s.options
	if s.webhookAddr() == "" {
		return listener{}
	}
	l := httpListener(s.log, "httpsAddr", o.HTTPSAddr, webhook.Handler(webhook.Options{
		Mesh: s.meshForPods(o.ClusterID, s.local), MeshIn: s.meshForRemotePods, DefaultTemplate: o.DefaultTemplate, Audit: func(object *config.Object) []model.Finding { return s.engine.Preview(object.IR) }, Metrics: s.metrics,
	}))
	config, serve := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.servingCertificate()}, l.serve
	l.serve = func(socket net.Listener) error { return serve(tls.NewListener(socket, config)) }
	return l
}

func (s *server) bundlesIn(cluster string, client *kubeclient.Client) webhook.Bundles {
	bundles := webhook.Bundles{Client: client, Name: s.options.WebhookConfigName, Roots: s.certificates.CurrentRoots, Findings: s.findings}
	if cluster != s.options.ClusterID {
		bundles.Remote = cluster
	}
	return bundles
}

func (s *server) meshForRemotePods(cluster string) (webhook.Mesh, error) {
	client, err := s.reviewingCluster(cluster)
	return s.meshForPods(cluster, client), err
}

// meshForPods takes a nil client if Kubernetes is off.
func (s *server) meshForPods(cluster string, client *kubeclient.Client) webhook.Mesh {
	mesh := s.meshWithoutCA()
	mesh.ClusterID = cluster
	if client == nil {
		return mesh
	}
	mesh.LabelsOf = func(namespace string) (map[string]string, error) { return namespaceLabels(client, namespace) }
	mesh.TrustedIn = func(namespace string) error {
		if err := s.checkSelected(client, namespace); err != nil || s.authority == nil {
			return err
		}
		return s.authority.TrustedIn(cluster, namespace)
	}
	return mesh
}

func (s *server) checkSelected(client *kubeclient.Client, namespace string) error {
	if selection, _ := client.Selection(); selection.Has(namespace) {
		return nil
	}
	labels, err := namespaceLabels(client, namespace)
	if err == nil && !s.selectors.Get().Match(namespace, labels) {
		return fmt.Errorf("the mesh's discoverySelectors leave out the namespace %s, so it gets no root and its Services are not read", namespace)
	}
	return err
}

// namespaceLabels asks the API server, since a namespace's first pod may come before a watch would tell of it.
func namespaceLabels(client *kubeclient.Client, name string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var namespace corev1.Namespace
	err := client.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "namespaces"}, name, &namespace)
	return namespace.Labels, err
}

func (s *server) meshWithoutCA() webhook.Mesh {
	o := s.options
	mesh := webhook.Mesh{
		ClusterID: o.ClusterID, Domain: o.Domain, Revision: o.Revision, AgentImage: o.AgentImage, EnvoyImage: o.EnvoyImage, CNI: o.CNI,
		CAAddress: o.CAAddress, Config: s.meshConfig.Get,
	}
	if o.SecureGRPCAddr != "" {
		mesh.SecureAddress = o.DiscoveryAddress
	}
	if bound, port, err := net.SplitHostPort(o.GRPCAddr); err == nil && !isLoopback(bound) {
		mesh.PlaintextAddress = net.JoinHostPort(o.discoveryHost(), port)
	}
	return mesh
}

func (o *Options) discoveryHost() string {
	host, _, _ := net.SplitHostPort(o.DiscoveryAddress) // validate refuses an address without one
	return host
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
