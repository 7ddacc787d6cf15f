package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// Where Istio's grpc-agent template mounts things.
const (
	DefaultCertDir   = "/var/lib/istio/data"
	DefaultTokenFile = "/var/run/secrets/tokens/istio-token" //nolint:gosec // a path
	DefaultRootFile  = "/var/run/secrets/istio/root-cert.pem"
)

const plaintextPort = ":15010"

// Security says how the agent reaches pilotd, and how it gets certificates.
type Security struct {
	// Plaintext sends the workload straight to the server, with no relay.
	Plaintext bool
	// CAAddr is empty if the workload gets no certificates.
	CAAddr string
	// TrustDomain, unless it is empty, goes into certificate requests.
	TrustDomain string
	// ServerName is the name to expect in pilotd's certificate, if not the host dialled.
	ServerName                           string
	CertDir, TokenFile, RootFile, Socket string
	TTL                                  time.Duration

	caFallbacks []string
	inPod       bool
	// A file at a default path may be absent, as on a VM.
	tokenOptional, rootOptional bool
}

// Complete fills the empty fields from Istio's environment, given the xDS server's address.
func (s *Security) Complete(getenv func(string) string, server string) (err error) {
	s.inPod = getenv("KUBERNETES_SERVICE_HOST") != ""
	s.Plaintext = s.Plaintext || strings.HasSuffix(server, plaintextPort)
	s.CAAddr = cmp.Or(s.CAAddr, getenv("CA_ADDR"))
	s.CertDir, s.TrustDomain = cmp.Or(s.CertDir, getenv("OUTPUT_CERTS")), getenv("TRUST_DOMAIN")
	if !s.Plaintext {
		if !isHostPort(server) {
			return fmt.Errorf("server address %q: want HOST:PORT, or give --plaintext", server)
		}
		s.CAAddr = cmp.Or(s.CAAddr, server)
	}
	switch {
	case s.CAAddr == "" && s.CertDir+s.ServerName+s.RootFile+s.TokenFile != "":
		return fmt.Errorf("%s is reached in plaintext, but certificates need the secure port; give that in --server or --caAddr", server)
	case s.CAAddr == "":
		return nil
	case !isHostPort(s.CAAddr) || strings.HasSuffix(s.CAAddr, plaintextPort):
		return fmt.Errorf("--caAddr or $CA_ADDR %q: want the HOST:PORT of the secure port", s.CAAddr)
	}
	s.tokenOptional, s.rootOptional = s.TokenFile == "", s.RootFile == ""
	s.CertDir, s.TokenFile, s.RootFile = cmp.Or(s.CertDir, DefaultCertDir), cmp.Or(s.TokenFile, DefaultTokenFile), cmp.Or(s.RootFile, DefaultRootFile)
	if text := getenv("SECRET_TTL"); s.TTL == 0 && text != "" {
		if s.TTL, err = time.ParseDuration(text); err != nil {
			return fmt.Errorf("$SECRET_TTL: %w", err)
		}
	}
	s.TTL = cmp.Or(s.TTL, ca.DefaultTTL)
	if s.TTL < 2*time.Second {
		return fmt.Errorf("--certTTL or $SECRET_TTL %s: want at least 2s", s.TTL)
	}
	return nil
}

// token returns "" if there is none, as on a VM.
func (s Security) token() (string, error) {
	data, err := os.ReadFile(s.TokenFile)
	if s.tokenOptional && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// serverRoots returns the PEM that pilotd's own certificate must chain to, and where it came from.
func (s Security) serverRoots() (roots []byte, path string, err error) {
	path = s.RootFile
	roots, err = os.ReadFile(path)
	if s.rootOptional && errors.Is(err, fs.ErrNotExist) {
		path = filepath.Join(s.CertDir, rootsName)
		if roots, err = os.ReadFile(path); err != nil {
			return nil, path, fmt.Errorf("no root to check pilotd by: %s is absent, and %w; see --rootCert", s.RootFile, err)
		}
		roots = ca.WithoutPeerRoots(roots)
	}
	return roots, path, err
}

// audience returns the permission bits of those who may use a key or a socket in dir.
func (s Security) audience(dir string) (fs.FileMode, error) {
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return 0, err
	case info.Mode()&fs.ModeSetgid != 0:
		// A pod's fsGroup, or an administrator, has named the group.
		return 0o770, nil
	case s.inPod && info.Mode().Perm() == fs.ModePerm && !isScratch(dir):
		// An emptyDir, which in memory is also sticky: only containers that mount it can look, and their users are unknown.
		return 0o777, nil
	}
	return 0o700, nil
}

// isScratch tells a folder that all programs share, perhaps with the node, from a volume that is the pod's own.
func isScratch(dir string) bool { return filepath.Base(dir) == "tmp" || filepath.Base(dir) == "shm" }

// refreshInterval is how often gRPC should read certificates that live this long.
// It has half their life to notice a renewal, and may need a second try.
func refreshInterval(life time.Duration) time.Duration {
	return min(max(life/10, 100*time.Millisecond), time.Minute)
}
