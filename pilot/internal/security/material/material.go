// Package material checks certificates, keys and roots before Envoy gets them, since it rejects what it cannot load.
// No error quotes its input.
package material

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"

	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// BeginRevocationList is the first line of one in PEM.
const BeginRevocationList = "-----BEGIN X509 CRL-----"

// KeyPair returns a chain and its key, encoded anew.
func KeyPair(chain, key []byte) (*model.Secret, error) {
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	if !envoyTakes(pair.Leaf) {
		return nil, errors.New("want an RSA key of at least 2048 bits, or an ECDSA key on P-256, P-384 or P-521")
	}
	secret := &model.Secret{}
	for _, der := range pair.Certificate {
		if _, err := x509.ParseCertificate(der); err != nil {
			return nil, err
		}
		secret.Chain = append(secret.Chain, EncodePEM("CERTIFICATE", der)...)
	}
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	secret.Key = EncodePEM("PRIVATE KEY", der)
	return secret, err
}

func envoyTakes(leaf *x509.Certificate) bool {
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048
	case *ecdsa.PublicKey:
		return key.Curve != elliptic.P224()
	}
	return false
}

// Roots may leave out a root, which trusts less, but never a revocation list.
func Roots(data []byte) ([]byte, error) {
	var roots, revocations []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "X509 CRL" {
			if _, err := x509.ParseRevocationList(block.Bytes); err != nil {
				return nil, err
			}
			revocations = append(revocations, EncodePEM(block.Type, block.Bytes)...)
		} else if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			roots = append(roots, EncodePEM(block.Type, block.Bytes)...)
		}
	}
	switch {
	case len(roots) == 0:
		return nil, errors.New("it holds no PEM certificate")
	case bytes.Count(data, []byte(BeginRevocationList)) != bytes.Count(revocations, []byte(BeginRevocationList)):
		return nil, errors.New("it holds a revocation list that is not valid PEM")
	}
	return append(roots, revocations...), nil
}

// EncodePEM writes one block.
func EncodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// ParseCertificates reads PEM that holds one at least.
func ParseCertificates(text []byte) ([]*x509.Certificate, error) {
	certs, err := certutil.ParseCertsPEM(text)
	// The PEM decoder passes over a damaged block, and a root would silently go missing.
	if err == nil && len(certs) != bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, errors.New("it has a damaged certificate")
	}
	return certs, err
}
