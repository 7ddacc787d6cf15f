package agent

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

// Istio's names for the files of a DestinationRule are file-root:PATH, file-root:system and file-cert:CERT~KEY.
const (
	rootFilePrefix = "file-root:"
	certFilePrefix = "file-cert:"
	// pilotd adds file-crl:ROOTS~LIST, for roots with their revocation list.
	crlFilePrefix = "file-crl:"
)

// maxSecretFile is far above any bundle of roots, and below what gRPC sends in one message.
const maxSecretFile = 2 << 20

// systemBundles are where Debian and Alpine, Red Hat, and macOS keep their roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

func isFileSecret(name string) bool {
	return isRootsFile(name) || strings.HasPrefix(name, certFilePrefix)
}

func isRootsFile(name string) bool {
	return strings.HasPrefix(name, rootFilePrefix) || strings.HasPrefix(name, crlFilePrefix)
}

// readSecretFiles returns the content of the files in a secret's name.
func readSecretFiles(name string) (files pemFiles, err error) {
	if path, isRoot := strings.CutPrefix(name, rootFilePrefix); isRoot {
		if path == "system" {
			path = systemBundle()
		}
		files.roots, err = readSecretFile(path)
		return files, err
	}
	if paths, hasList := strings.CutPrefix(name, crlFilePrefix); hasList {
		roots, path, _ := strings.Cut(paths, "~")
		files, err = readSecretFiles(rootFilePrefix + roots)
		list, listErr := readSecretFile(path)
		if listErr == nil && !bytes.Contains(list, []byte(material.BeginRevocationList)) {
			listErr = errors.New(path + ": the file holds no PEM revocation list")
		}
		// The list's file must add no root.
		if listErr == nil && bytes.Contains(list, []byte("CERTIFICATE-----")) {
			listErr = errors.New(path + ": want only revocation lists, and no certificate")
		}
		files.roots = slices.Concat(files.roots, []byte("\n"), list)
		return files, errors.Join(err, listErr)
	}
	chain, key, both := strings.Cut(strings.TrimPrefix(name, certFilePrefix), "~")
	if !both {
		return files, errors.New("want " + certFilePrefix + "CERT~KEY")
	}
	var keyErr error
	files.chain, err = readSecretFile(chain)
	files.key, keyErr = readSecretFile(key)
	return files, errors.Join(err, keyErr)
}

func systemBundle() string {
	for _, path := range systemBundles {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return systemBundles[0]
}

// readSecretFile waits on no pipe and reads no device, whatever path a DestinationRule names.
func readSecretFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxSecretFile:
		return nil, fmt.Errorf("%s: want a regular file that is not empty, of at most %d MiB", path, maxSecretFile>>20)
	}
	return os.ReadFile(path)
}

// secret passes on only what parses, since Envoy rejects a cluster whose secret it cannot load.
func (f pemFiles) secret(name string) (*tlsv3.Secret, error) {
	if isRootsFile(name) {
		roots, err := material.Roots(f.roots)
		return rootsSecretOf(name, roots), err
	}
	pair, err := material.KeyPair(f.chain, f.key)
	if err != nil {
		return nil, err
	}
	return certificateSecretOf(name, pair.Chain, pair.Key), nil
}

// untrustedSecret stands in for files that cannot be used. Its key is new, so it proves nothing and verifies nobody.
func untrustedSecret(name string) (*tlsv3.Secret, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "the sidecar lacks a usable file"}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certificate := material.EncodePEM("CERTIFICATE", der)
	return pemFiles{chain: certificate, key: material.EncodePEM("PRIVATE KEY", keyDER), roots: certificate}.secret(name)
}
