package ca

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

// ServingCertificate returns a tls.Config.GetCertificate for DNS names and IP
// addresses. It signs anew at half-life, and whenever the CA has changed.
func (a *Authority) ServingCertificate(names []string) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var (
		mu       sync.Mutex
		current  *tls.Certificate
		signedBy *Signer
		renewAt  time.Time
	)
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		signer, err := a.Signer()
		if err != nil {
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		// Round drops the monotonic reading, which stands still while a machine sleeps.
		if now := time.Now().Round(0); signer != signedBy || now.After(renewAt) {
			next, err := signer.servingCertificate(names)
			if err != nil {
				return nil, err
			}
			current, signedBy, renewAt = next, signer, now.Add(DefaultTTL/2)
		}
		return current, nil
	}
}

// ClientTLS returns the settings for a connection that pilotd itself makes within the mesh, with a new certificate.
func (a *Authority) ClientTLS(id authn.Identity) (*tls.Config, error) {
	signer, err := a.Signer()
	if err != nil {
		return nil, err
	}
	key, _, err := NewKey()
	if err != nil {
		return nil, err
	}
	chain, err := signer.sign(key.Public(), time.Hour, workloadTemplate(id, a.options.TrustDomain()))
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: signer.roots, Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: key}}}, err
}

func (s *Signer) servingCertificate(names []string) (*tls.Certificate, error) {
	template := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key, _, err := NewKey()
	if err != nil {
		return nil, err
	}
	chain, err := s.sign(key.Public(), DefaultTTL, template)
	return &tls.Certificate{Certificate: chain, PrivateKey: key}, err
}
