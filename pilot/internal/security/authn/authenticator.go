package authn

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

// ErrUndecided marks a failure to check a credential, which may well be good.
var ErrUndecided = errors.New("cannot check the credential")

// Credentials is what a caller presents. Any part may be empty.
type Credentials struct {
	// Chain is from a TLS handshake, which proved that the caller holds the key of the first.
	Chain []*x509.Certificate
	// Authorization and Cluster are the headers "authorization" and "clusterid".
	Authorization, Cluster string
}

// Authenticator checks credentials. It is safe for concurrent use.
type Authenticator struct {
	// Roots returns the mesh's roots, or why there are none.
	Roots func() (*x509.CertPool, error)
	// TrustDomains returns the domains whose certificates count.
	TrustDomains func() []string
	// Cluster returns the client of a cluster, or why there is none.
	Cluster      func(id string) (*kubeclient.Client, error)
	LocalCluster string

	reviews reviews
}

// Authenticate accepts a certificate that is valid now, or else a token. Its errors never quote a token.
func (a *Authenticator) Authenticate(ctx context.Context, presented Credentials) (Caller, error) {
	refusal := errors.New("no credential: send a Kubernetes token with audience " + Audience + ", or a client certificate")
	if len(presented.Chain) > 0 {
		id, err := a.checkCertificate(presented.Chain)
		if err == nil {
			return Caller{Identity: id}, nil
		}
		refusal = fmt.Errorf("client certificate: %w", err)
	}
	if presented.Authorization == "" {
		return Caller{}, refusal
	}
	cluster := cmp.Or(presented.Cluster, a.LocalCluster)
	id, err := a.checkToken(ctx, cluster, presented.Authorization)
	switch {
	case err == nil:
		return Caller{Identity: id, Cluster: cluster}, nil
	case len(presented.Chain) > 0:
		return Caller{}, fmt.Errorf("%w; token: %w", refusal, err)
	default:
		return Caller{}, fmt.Errorf("token: %w", err)
	}
}

func (a *Authenticator) checkCertificate(chain []*x509.Certificate) (Identity, error) {
	roots, err := a.Roots()
	if err != nil {
		return Identity{}, fmt.Errorf("%w: %w", ErrUndecided, err)
	}
	leaf := chain[0]
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return Identity{}, err
	}
	if leaf.IsCA || len(leaf.URIs) != 1 {
		return Identity{}, errors.New("it is not a workload's certificate with one SPIFFE id")
	}
	if domain := leaf.URIs[0].Host; !slices.Contains(a.TrustDomains(), domain) {
		return Identity{}, fmt.Errorf("%q is not the mesh's trust domain or an alias of it", domain)
	}
	return parseSPIFFE(leaf.URIs[0])
}

func (a *Authenticator) checkToken(ctx context.Context, cluster, authorization string) (Identity, error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return Identity{}, errors.New(`the authorization header is not "Bearer TOKEN"`)
	}
	if len(token) > maxTokenBytes {
		return Identity{}, fmt.Errorf("it is longer than the limit of %d bytes", maxTokenBytes)
	}
	// Before the cache, so that a cluster which was removed vouches for nobody.
	client, err := a.Cluster(cluster)
	if err != nil {
		return Identity{}, err
	}
	return a.reviews.check(ctx, cluster, token, func(ctx context.Context) (Identity, error) {
		return review(ctx, client, cluster, token)
	})
}
