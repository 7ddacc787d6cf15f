// Package ca is the mesh's certificate authority: where its root is kept, what
// it signs, and how workloads learn of it. Stored formats are Istio's.
package ca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

// The lifetimes of a workload's certificate.
const (
	DefaultTTL = 24 * time.Hour
	MaxTTL     = 90 * 24 * time.Hour
)

// clockSkew is how far behind a verifier's clock may be.
const clockSkew = 2 * time.Minute

// Signer is a signing key with its path to a root. It never changes.
type Signer struct {
	key  crypto.Signer
	cert *x509.Certificate
	// intermediates lead from the signing certificate, which is the first, to a root, which is left out.
	intermediates []*x509.Certificate
	root          *x509.Certificate
	// trusted has that root, any others of the store, and those of its standby if it is rotating.
	trusted
	rotating bool
	// expiry is the earliest on the path.
	expiry time.Time
}

// trusted is a set of roots in each form that is needed.
type trusted struct {
	rootCerts []*x509.Certificate
	roots     *x509.CertPool
	rootsPEM  []byte
}

func trusting(roots []*x509.Certificate) trusted {
	t := trusted{roots: x509.NewCertPool()}
	for _, root := range roots {
		if !slices.ContainsFunc(t.rootCerts, root.Equal) {
			t.roots.AddCert(root)
			// Encoded afresh, so that a key which strayed into the bundle is not published with it.
			t.rootCerts, t.rootsPEM = append(t.rootCerts, root), append(t.rootsPEM, certificatePEM(root.Raw)...)
		}
	}
	return t
}

func (t trusted) trustsKeyOf(root *x509.Certificate) bool {
	return slices.ContainsFunc(t.rootCerts, func(own *x509.Certificate) bool { return KeyID(own) == KeyID(root) })
}

// State is the same wherever the same key signs and the same roots are trusted.
func (s *Signer) State() string { return KeyID(s.cert) + "-" + RootSetOf(s.rootsPEM).Digest() }

// RootsPEM returns the bundle that workloads must trust.
func (s *Signer) RootsPEM() []byte { return s.rootsPEM }

// MadeFor returns the trust domain for which pilotd or istiod made this root, or "" if it does not look like one of theirs.
func (s *Signer) MadeFor() string {
	subject := s.cert.Subject
	if len(s.intermediates) > 0 || len(subject.Names) != 1 || len(subject.Organization) != 1 || len(validation.IsDNS1123Subdomain(subject.Organization[0])) > 0 {
		return ""
	}
	return subject.Organization[0]
}

// Issue returns a workload's certificate and then the intermediates, each in PEM.
func (s *Signer) Issue(key crypto.PublicKey, id authn.Identity, trustDomain string, ttl time.Duration) ([][]byte, error) {
	if err := errors.Join(id.Validate(), checkTTL(ttl)); err != nil {
		return nil, err
	}
	chain, err := s.sign(key, ttl, workloadTemplate(id, trustDomain))
	for i, der := range chain {
		chain[i] = certificatePEM(der)
	}
	return chain, err
}

func workloadTemplate(id authn.Identity, trustDomain string) *x509.Certificate {
	return &x509.Certificate{URIs: []*url.URL{id.SPIFFE(trustDomain)}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
}

// sign completes template, and returns the certificate and the intermediates in DER.
func (s *Signer) sign(key crypto.PublicKey, ttl time.Duration, template *x509.Certificate) ([][]byte, error) {
	now := time.Now()
	if !now.Before(s.expiry) {
		return nil, fmt.Errorf("the CA's certificate expired at %s", s.expiry.Format(time.RFC3339))
	}
	// In proportion, so that a holder who renews at half-life does not find a new certificate due.
	template.NotBefore = now.Add(-min(clockSkew, ttl/10))
	template.NotAfter = now.Add(min(ttl, s.expiry.Sub(now)))
	template.BasicConstraintsValid = true
	template.KeyUsage = x509.KeyUsageDigitalSignature
	if _, isRSA := key.(*rsa.PublicKey); isRSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, s.cert, key, s.key)
	if err != nil {
		return nil, err
	}
	chain := [][]byte{leaf}
	for _, intermediate := range s.intermediates {
		chain = append(chain, intermediate.Raw)
	}
	return chain, nil
}

func (s *Signer) equal(other *Signer) bool {
	return other != nil && s.rotating == other.rotating && s.cert.Equal(other.cert) && slices.Equal(s.rootsPEM, other.rootsPEM) &&
		slices.EqualFunc(s.intermediates, other.intermediates, (*x509.Certificate).Equal)
}

func checkTTL(ttl time.Duration) error {
	if ttl < time.Second || ttl > MaxTTL {
		return fmt.Errorf("a certificate's lifetime must be between 1 second and %d days", MaxTTL/(24*time.Hour))
	}
	return nil
}

// checkStrength refuses keys that are weak, and those so large that checking a signature is a burden.
func checkStrength(key crypto.PublicKey) error {
	switch key := key.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < 2048 || bits > 8192 {
			return fmt.Errorf("an RSA key must have 2048 to 8192 bits, not %d", bits)
		}
	case *ecdsa.PublicKey:
		if bits := key.Params().BitSize; bits < 256 {
			return fmt.Errorf("an EC key must have at least 256 bits, not %d", bits)
		}
	case ed25519.PublicKey:
	default:
		return errors.New("the key must be RSA, ECDSA or Ed25519")
	}
	return nil
}

// NewKey returns a new P-256 key, and the same in PEM.
func NewKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
