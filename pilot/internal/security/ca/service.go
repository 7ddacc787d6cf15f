package ca

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	securityv1 "istio.io/api/security/v1alpha1"
	"k8s.io/utils/lru"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

const (
	maxCSRBytes = 16 << 10
	// The rate is per identity, so that one cannot starve the others. The burst admits all of its replicas at once.
	csrPerSecond, csrBurst = 100, 10_000
	maxRatesKept           = 10_000
)

// service is Istio's certificate service.
type service struct {
	securityv1.UnimplementedIstioCertificateServiceServer
	authority                            *Authority
	requests, issued, badCSRs, signFails prometheus.Counter

	mu    sync.Mutex
	rates *lru.Cache // of *rate.Limiter, by identity
}

// Register adds the certificate service to a server that authenticates its callers.
func (a *Authority) Register(server grpc.ServiceRegistrar) {
	securityv1.RegisterIstioCertificateServiceServer(server, newService(a))
}

func newService(a *Authority) *service {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(a.options.Metrics).NewCounter(prometheus.CounterOpts{Name: "citadel_server_" + name, Help: help})
	}
	return &service{
		authority: a, rates: lru.New(maxRatesKept),
		requests:  counter("csr_count", "Certificate requests from authenticated callers."),
		issued:    counter("success_cert_issuance_count", "Certificates issued."),
		badCSRs:   counter("csr_parsing_err_count", "Certificate requests with a CSR that was refused."),
		signFails: counter("csr_sign_err_count", "Certificate requests that the CA could not sign."),
	}
}

// CreateCertificate certifies the request's key as the caller's. It takes nothing else from the CSR.
func (s *service) CreateCertificate(ctx context.Context, request *securityv1.IstioCertificateRequest) (*securityv1.IstioCertificateResponse, error) {
	caller, authenticated := authn.CallerOf(ctx)
	if !authenticated {
		return nil, status.Error(codes.Unauthenticated, "certificates are issued only to authenticated callers")
	}
	s.requests.Inc()
	if !s.rateOf(caller.Identity).Allow() {
		return nil, status.Errorf(codes.ResourceExhausted, "%s is past the limit of %d certificate requests at once and %d a second", caller.Identity, csrBurst, csrPerSecond)
	}
	metadata := request.GetMetadata().GetFields()
	if metadata["ImpersonatedIdentity"].GetStringValue() != "" {
		return nil, status.Error(codes.PermissionDenied, "ImpersonatedIdentity is not supported: a caller gets only its own identity")
	}
	if metadata["CertSigner"].GetStringValue() != "" {
		return nil, status.Error(codes.InvalidArgument, "CertSigner is not supported: pilotd signs only with its own CA")
	}
	ttl := DefaultTTL
	if seconds := request.GetValidityDuration(); seconds > 0 {
		ttl = time.Duration(min(seconds, int64(2*MaxTTL/time.Second))) * time.Second // Capped against overflow.
	}
	if err := checkTTL(ttl); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	key, err := keyOfCSR(request.GetCsr())
	if err != nil {
		s.badCSRs.Inc()
		return nil, status.Errorf(codes.InvalidArgument, "CSR: %v", err)
	}
	chain, err := s.issue(key, caller.Identity, ttl)
	if err != nil {
		s.signFails.Inc()
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	s.issued.Inc()
	s.authority.options.Log.Debug("issued a certificate", "to", caller.String(), "ttl", ttl)
	return &securityv1.IstioCertificateResponse{CertChain: chain}, nil
}

// issue returns the leaf, each intermediate, and then all roots as one element.
func (s *service) issue(key crypto.PublicKey, id authn.Identity, ttl time.Duration) ([]string, error) {
	signer, err := s.authority.Signer()
	if err != nil {
		return nil, err
	}
	certs, err := signer.Issue(key, id, s.authority.options.TrustDomain(), ttl)
	if err != nil {
		return nil, err
	}
	var chain []string
	for _, cert := range append(certs, s.authority.workloadRoots(signer)) {
		chain = append(chain, string(cert))
	}
	return chain, nil
}

func (s *service) rateOf(id authn.Identity) *rate.Limiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, ok := s.rates.Get(id); ok {
		return known.(*rate.Limiter)
	}
	limiter := rate.NewLimiter(csrPerSecond, csrBurst)
	s.rates.Add(id, limiter)
	return limiter
}

// keyOfCSR returns the key that the request proves its sender to hold.
func keyOfCSR(text string) (crypto.PublicKey, error) {
	if len(text) > maxCSRBytes {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxCSRBytes)
	}
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	csr, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	if err := checkStrength(csr.PublicKey); err != nil {
		return nil, err
	}
	if err := csr.CheckSignature(); err != nil {
		return nil, fmt.Errorf("its signature is wrong: %w", err)
	}
	return csr.PublicKey, nil
}
