package ca

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

// layout names the parts of a stored CA, as a secret's keys or a folder's files.
type layout struct {
	cert, key, chain, roots string
}

var (
	istioLayout = layout{cert: "ca-cert.pem", key: "ca-key.pem", chain: "cert-chain.pem", roots: "root-cert.pem"}
	tlsLayout   = layout{cert: "tls.crt", key: "tls.key", chain: "tls.crt", roots: "ca.crt"}
)

func (l layout) names() []string { return []string{l.cert, l.key, l.chain, l.roots} }

// keyCertBundle is a stored CA, by the names of a layout.
type keyCertBundle map[string][]byte

const rootLifetime = 10 * 365 * 24 * time.Hour

func rootTemplate() *x509.Certificate {
	return &x509.Certificate{
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(rootLifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
}

func (b keyCertBundle) layout() layout {
	if len(b[tlsLayout.key]) > 0 && len(b[istioLayout.key]) == 0 {
		return tlsLayout
	}
	return istioLayout
}

// newRoot makes a self-signed CA.
func newRoot(trustDomain string) (keyCertBundle, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := rootTemplate()
	template.Subject = pkix.Name{Organization: []string{trustDomain}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert := certificatePEM(der)
	return keyCertBundle{istioLayout.cert: cert, istioLayout.key: keyPEM, istioLayout.chain: {}, istioLayout.roots: cert}, nil
}

// signer checks that the parts make a CA whose certificates would be accepted now.
func (b keyCertBundle) signer() (*Signer, error) {
	names := b.layout()
	own, err := b.certificates(names.cert)
	if err != nil {
		return nil, err
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("%s is missing or empty", names.cert)
	}
	s := &Signer{cert: own[0], rotating: b.standbyRole() != ""}
	if !s.cert.IsCA || s.cert.KeyUsage != 0 && s.cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, fmt.Errorf("%s may not sign certificates", names.cert)
	}
	if s.key, err = b.keyOf(s.cert, names); err != nil {
		return nil, err
	}
	chain, chainErr := b.certificates(names.chain)
	roots, rootsErr := b.certificates(names.roots)
	if err := errors.Join(chainErr, rootsErr); err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		if s.cert.CheckSignatureFrom(s.cert) != nil {
			return nil, fmt.Errorf("%s is missing or empty, and %s is not self-signed", names.roots, names.cert)
		}
		roots = own[:1]
	}
	if err := s.findPath(slices.Concat(own[1:], chain), roots); err != nil {
		return nil, fmt.Errorf("%s has no valid path to %s: %w", names.cert, names.roots, err)
	}
	if roots, err = b.withStandbyRoots(roots); err != nil {
		return nil, err
	}
	s.trusted = trusting(roots)
	return s, nil
}

func (s *Signer) findPath(intermediates, roots []*x509.Certificate) error {
	options := x509.VerifyOptions{Roots: trusting(roots).roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, intermediate := range intermediates {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := s.cert.Verify(options)
	if err != nil {
		return err
	}
	path := paths[0]
	s.intermediates, s.root = path[:len(path)-1], path[len(path)-1]
	s.expiry = slices.MinFunc(path, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	return nil
}

func (b keyCertBundle) certificates(name string) ([]*x509.Certificate, error) {
	if len(bytes.TrimSpace(b[name])) == 0 {
		return nil, nil
	}
	certs, err := material.ParseCertificates(b[name])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return certs, nil
}

func (b keyCertBundle) keyOf(cert *x509.Certificate, names layout) (crypto.Signer, error) {
	parsed, err := keyutil.ParsePrivateKeyPEM(b[names.key])
	key, signs := parsed.(crypto.Signer)
	if err != nil || !signs {
		return nil, fmt.Errorf("%s is missing, or is not an unencrypted private key in PEM", names.key)
	}
	if err := checkStrength(key.Public()); err != nil {
		return nil, fmt.Errorf("%s: %w", names.key, err)
	}
	if !key.Public().(interface{ Equal(crypto.PublicKey) bool }).Equal(cert.PublicKey) {
		return nil, fmt.Errorf("%s is not the key of %s", names.key, names.cert)
	}
	return key, nil
}
