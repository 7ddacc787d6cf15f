package bootstrap

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"
)

func checkCertificates(files certificateFiles) error {
	if files.Certificate != "" {
		err := unlessReplaced(func() error { return checkIdentity(files.Certificate, files.PrivateKey) }, files.Certificate, files.PrivateKey)
		if err != nil {
			return err
		}
	}
	if files.Roots != "" {
		if err := unlessReplaced(func() error { return checkRoots(files.Roots) }, files.Roots); err != nil {
			return fmt.Errorf("root certificates %s: %w", files.Roots, err)
		}
	}
	return nil
}

// unlessReplaced repeats a failed check if a file changed under it. Even an atomic
// rotation can fall between two reads, and pair the old certificate with the new key.
func unlessReplaced(check func() error, paths ...string) error {
	const attempts = 100
	var err error
	for range attempts {
		before := make([]os.FileInfo, len(paths))
		for i, path := range paths {
			before[i], _ = os.Stat(path) // the check names the cause
		}
		if err = check(); err == nil {
			return nil
		}
		replaced := false
		for i, path := range paths {
			after, _ := os.Stat(path)
			replaced = replaced || !sameVersion(before[i], after)
		}
		if !replaced {
			break
		}
	}
	return err
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime())
}

func checkIdentity(certPath, keyPath string) error {
	chainPEM, err := readRegularFile(certPath)
	if err == nil {
		err = checkChain(chainPEM)
	}
	if err != nil {
		return fmt.Errorf("certificate %s: %w", certPath, err)
	}
	keyPEM, err := readRegularFile(keyPath)
	if err != nil {
		return fmt.Errorf("private key %s: %w", keyPath, err)
	}
	if _, err := tls.X509KeyPair(chainPEM, keyPEM); err != nil {
		return fmt.Errorf("private key %s is not a key for certificate %s: %w", keyPath, certPath, err)
	}
	return nil
}

var errNoCertificate = errors.New("it holds no PEM certificate")

// checkChain wants every certificate to parse, since a peer refuses the chain
// otherwise, and the leaf to be valid. A peer may find a path around the others.
func checkChain(data []byte) error {
	certs, err := parseCertificates(data)
	if err != nil {
		return err
	}
	return checkValidity(certs[0])
}

// checkRoots wants one usable root. gRPC passes over the others, and a bundle
// rightly holds an old or a future root during a rotation.
func checkRoots(path string) error {
	data, err := readRegularFile(path)
	if err != nil {
		return err
	}
	roots, err := parseCertificates(data)
	for _, root := range roots {
		if err = checkValidity(root); err == nil {
			break
		}
	}
	return err
}

// parseCertificates returns those that parse, and an error unless that is all and at least one.
func parseCertificates(data []byte) (certs []*x509.Certificate, err error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, parseErr := x509.ParseCertificate(block.Bytes); parseErr != nil {
			err = parseErr
		} else {
			certs = append(certs, cert)
		}
	}
	if err == nil && len(certs) == 0 {
		err = errNoCertificate
	}
	return certs, err
}

func checkValidity(cert *x509.Certificate) error {
	switch now := time.Now(); {
	case now.Before(cert.NotBefore):
		return fmt.Errorf("it is not valid until %s", cert.NotBefore.Format(time.RFC3339))
	case now.After(cert.NotAfter):
		return fmt.Errorf("it expired at %s", cert.NotAfter.Format(time.RFC3339))
	}
	return nil
}
