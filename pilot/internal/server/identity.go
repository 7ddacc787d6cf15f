package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/registry/multicluster"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/security/secureport"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// startIdentity starts the CA if a listener needs it. If none does, pilotd writes nothing to its cluster.
func (s *server) startIdentity(ctx context.Context) {
	s.authenticator = &authn.Authenticator{TrustDomains: s.engine.TrustDomains, Cluster: s.reviewingCluster, LocalCluster: s.options.ClusterID}
	if s.options.SecureGRPCAddr == "" && s.webhookAddr() == "" {
		return
	}
	s.engine.Flush() // The mesh's trust domain goes into a new root.
	authority := ca.New(ca.Options{
		Store: s.options.caStore(s.local), TrustDomain: func() string { return s.engine.TrustDomains()[0] },
		ReplaceForeignRoots: s.options.ReplaceForeignRoots, Findings: s.findings, Log: s.log, Metrics: s.metrics,
	})
	s.authority, s.authenticator.Roots = authority, authority.Roots
	s.checks.Add("ca", authority.Check)
	// Readiness waits for one attempt and not for success, since plaintext xDS needs no CA.
	tried := s.firstSync.expect("the CA", func() error { return nil })
	s.background.Go(func() {
		authority.Run(ctx, func() {
			// The API server calls a ready replica's webhooks, so it must trust them first.
			if s.options.WebhookConfigName != "" {
				s.bundles().WriteOnce(ctx)
			}
			tried()
		})
	})
}

func (s *server) servingCertificate() func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	suffix := "." + s.options.Namespace + ".svc"
	names := append([]string{"istiod" + suffix, "pilotd" + suffix, "localhost"}, s.options.ServingNames...)
	if host := s.options.discoveryHost(); !slices.Contains(names, host) {
		names = append(names, host)
	}
	return s.authority.ServingCertificate(names)
}

func (s *server) secureListener() listener {
	if s.options.SecureGRPCAddr == "" {
		return listener{}
	}
	guard := secureport.New(secureport.Options{
		Certificate: s.servingCertificate(), Authenticate: s.authenticator.Authenticate, Log: s.log, Metrics: s.metrics,
	})
	server := s.xds.NewGRPCServer(guard.Credentials(), append(guard.ServerOptions(), ads.Keepalive(s.options.MaxConnectionAge))...)
	s.authority.Register(server)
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
