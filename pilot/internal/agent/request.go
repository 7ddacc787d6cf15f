package agent

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	securityapi "istio.io/api/security/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

const caTimeout = 10 * time.Second

// request gets a certificate for a new key: by the token, and failing that by the one it holds.
func (rotator *certRotator) request(ctx context.Context) (*identity, error) {
	token, err := rotator.security.token()
	if token != "" {
		id, tokenErr := rotator.ask(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), nil)
		if tokenErr == nil {
			return id, nil
		}
		err = tokenErr
	}
	held := rotator.current.Load()
	switch {
	case !held.valid() && err == nil:
		return nil, fmt.Errorf("there is no token (see --tokenFile) and no valid certificate to renew (%w); on a VM, get one from `pilotd issue-cert`", rotator.unusable)
	case !held.valid():
		return nil, err
	}
	id, certErr := rotator.ask(ctx, held)
	switch {
	case certErr != nil && err != nil:
		return nil, fmt.Errorf("by token: %w; by certificate: %w", err, certErr)
	case err != nil:
		rotator.log.Warn("the token did not serve, so the certificate renewed itself", "err", err)
	}
	return id, certErr
}

// ask goes to the first CA that answers. Each gets an equal share of the time, so that a silent one cannot use it all.
func (rotator *certRotator) ask(ctx context.Context, present *identity) (*identity, error) {
	fallbacks := rotator.security.caFallbacks
	share := caTimeout / time.Duration(1+len(fallbacks))
	id, err := rotator.askAt(ctx, rotator.security.CAAddr, share, present)
	for _, addr := range fallbacks {
		if isAnswer(err) {
			break
		}
		earlier := err
		if id, err = rotator.askAt(ctx, addr, share, present); err != nil {
			err = fmt.Errorf("%s; then at %s: %w", earlier.Error(), addr, err)
		}
	}
	return id, err
}

// askAt uses a connection of its own, so that the CA sees today's certificate and no earlier failure delays it.
func (rotator *certRotator) askAt(ctx context.Context, addr string, patience time.Duration, present *identity) (*identity, error) {
	keyPEM, csrPEM, err := newKeyAndRequest(rotator.security.TrustDomain, rotator.workload)
	if err != nil {
		return nil, err
	}
	conn, err := rotator.security.dial(addr, func() (*identity, error) { return present, nil })
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, clusterHeader, rotator.workload.ClusterID), patience)
	defer cancel()
	response, err := securityapi.NewIstioCertificateServiceClient(conn).CreateCertificate(ctx,
		&securityapi.IstioCertificateRequest{Csr: string(csrPEM), ValidityDuration: int64(rotator.security.TTL.Seconds())})
	if err != nil {
		return nil, err
	}
	// The leaf, any intermediates, and last the whole bundle of roots.
	parts := response.GetCertChain()
	if len(parts) < 2 {
		return nil, errors.New("the CA's answer lacks a certificate or the roots")
	}
	last := len(parts) - 1
	id, err := pemFiles{chain: joinPEM(parts[:last]), key: keyPEM, roots: joinPEM(parts[last:])}.verify(rotator.workload, time.Now())
	if err != nil {
		return nil, fmt.Errorf("the CA's certificate is unusable: %w", err)
	}
	return id, nil
}

func joinPEM(parts []string) (joined []byte) {
	for _, part := range parts {
		joined = append(joined, strings.TrimSpace(part)+"\n"...)
	}
	return joined
}

// newKeyAndRequest names the workload if it can. pilotd and istiod go by the credential alone, but istio-csr wants both to agree.
func newKeyAndRequest(trustDomain string, w Workload) (keyPEM, csrPEM []byte, err error) {
	key, keyPEM, err := ca.NewKey()
	if err != nil {
		return nil, nil, err
	}
	request := &x509.CertificateRequest{}
	if trustDomain != "" && w.ServiceAccount != "" {
		request.URIs = []*url.URL{authn.Identity{Namespace: w.Namespace, ServiceAccount: w.ServiceAccount}.SPIFFE(trustDomain)}
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, request, key)
	return keyPEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}), err
}
