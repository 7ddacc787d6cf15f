package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/security/secureport"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// certificateSource is pilotd's own CA, or the files from an outside one.
type certificateSource interface {
	Run(ctx context.Context, tried func())
	Check(context.Context) error
	Roots() (*x509.CertPool, error)
	CurrentRoots() ([]byte, error)
	ServingCertificate(names []string) func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	ClientTLS(authn.Identity) (*tls.Config, error)
	Expiries() []ca.Expiry
}

// startIdentity starts the CA if a listener needs it. If none does, pilotd writes nothing to its cluster.
// running ends when the shutdown begins, and ctx when it is over.
func (s *server) startIdentity(ctx, running context.Context) {
	defer close(s.identityStarted)
	o := s.options
	s.authenticator = &authn.Authenticator{TrustDomains: s.engine.TrustDomains, Cluster: s.reviewingCluster, LocalCluster: o.ClusterID}
	switch {
	case o.SecureGRPCAddr == "" && s.webhookAddr() == "":
		return
	case o.CAAddress != "":
		s.certificates = &ca.External{CertFile: o.TLSCertFile, KeyFile: o.TLSKeyFile, RootsFile: o.CACertFile, Findings: s.findings}
	default:
		s.engine.Flush() // The mesh's trust domain goes into a new root.
		s.authority = ca.New(ca.Options{
			Store: o.caStore(s.local), TrustDomain: func() string { return s.engine.TrustDomains()[0] },
			ReplaceForeignRoots: o.ReplaceForeignRoots, Findings: s.findings, Log: s.log, Metrics: s.metrics,
		})
		s.certificates, s.agents = s.authority, trust.NewService(running, s.authority.Wanted, o.ClusterID, s.metrics)
	}
	s.authenticator.Roots = s.certificates.Roots
	s.checks.Add("ca", s.certificates.Check)
	s.metrics.MustRegister(expiryCollector{s.certificates})
	s.config.Observe(s.notePeerRoots)
	// Readiness waits for one attempt and not for success, since plaintext xDS needs no CA.
	tried := s.firstSync.expect("the CA", func() error { return nil })
	s.background.Go(func() {
		s.certificates.Run(ctx, func() {
			// The API server calls a ready replica's webhooks, so it must trust them first.
			if o.WebhookConfigName != "" {
				s.bundlesIn(o.ClusterID, s.local).WriteOnce(ctx)
			}
			if s.local != nil {
				s.background.Go(func() { s.publishRoots(ctx, o.ClusterID, s.local) })
			}
			tried()
		})
	})
}

// publishRoots keeps the roots in a cluster's namespaces and webhooks until ctx ends.
func (s *server) publishRoots(ctx context.Context, cluster string, client *kubeclient.Client) {
	select {
	case <-ctx.Done():
		return
	case <-s.identityStarted:
	}
	var both sync.WaitGroup
	defer both.Wait()
	if s.authority != nil {
		both.Go(func() { s.authority.Publish(ctx, cluster, client) })
	}
	if s.options.WebhookConfigName != "" {
		bundles := s.bundlesIn(cluster, client)
		s.bundles.Store(cluster, bundles)
		defer s.bundles.Delete(cluster)
		bundles.Run(ctx)
	}
}

func (s *server) servingCertificate() func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	suffix := "." + s.options.Namespace + ".svc"
	names := append([]string{"istiod" + suffix, "pilotd" + suffix, "localhost"}, s.options.ServingNames...)
	if host := s.options.discoveryHost(); !slices.Contains(names, host) {
		names = append(names, host)
	}
	return s.certificates.ServingCertificate(names)
}

func (s *server) secureListener() listener {
	if s.options.SecureGRPCAddr == "" {
		return listener{}
	}
	guard := secureport.New(secureport.Options{
		Certificate: s.servingCertificate(), Authenticate: s.authenticator.Authenticate, Log: s.log, Metrics: s.metrics,
	})
	server := s.xds.NewGRPCServer(guard.Credentials(), append(guard.ServerOptions(), ads.Keepalive(s.options.MaxConnectionAge))...)
	if s.authority != nil {
		s.authority.Register(server)
		s.agents.Register(server)
	}
	s.replicas.Register(server)
	s.loadReports.Register(server)
	return grpcListener("secureGRPCAddr", s.options.SecureGRPCAddr, server)
}

// reviewingCluster returns the API server that knows a cluster's tokens.
func (s *server) reviewingCluster(id string) (*kubeclient.Client, error) {
	switch {
	case s.local == nil:
		return nil, errors.New("this pilotd runs without Kubernetes, so it accepts only certificates; see pilotd issue-cert")
	case id == s.options.ClusterID:
		return s.local, nil
	}
	client, err := s.clusters.Client(id)
	if err != nil && !errors.Is(err, multicluster.ErrUnknown) {
		err = fmt.Errorf("%w: %w", authn.ErrUndecided, err)
	}
	return client, err
}

// caStore says where the CA is kept. local is nil if Kubernetes is off.
func (o *Options) caStore(local *kubeclient.Client) ca.Store {
	store := ca.Store{Dir: o.CADir, Namespace: o.Namespace}
	if local != nil {
		store.Cluster = local.Aside()
	} else if o.CADir == "" && o.DataDir != "" {
		store.Dir = filepath.Join(o.DataDir, "ca")
	}
	return store
}
