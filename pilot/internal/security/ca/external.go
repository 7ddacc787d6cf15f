package ca

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

// External stands in an Authority's place where another CA signs for the mesh. It follows the files that this CA's
// operator keeps for pilotd, and holds no signing key.
type External struct {
	CertFile, KeyFile, RootsFile string
	Findings                     *model.Findings

	// good is the last content that could be used, and fault why the present one cannot.
	good  atomic.Pointer[externalFiles]
	fault atomic.Pointer[error]
}

type externalFiles struct {
	serving tls.Certificate
	trusted
}

// Run follows the files until ctx ends. It calls tried after the first attempt, whatever came of it.
func (e *External) Run(ctx context.Context, tried func()) {
	e.load()
	tried()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
			e.load()
		}
	}
}

func (e *External) load() {
	files, err := e.read()
	e.fault.Store(&err)
	var findings []model.Finding
	if err == nil {
		e.good.Store(files)
	} else {
		findings = append(findings, model.Finding{
			Severity: model.Error, Object: model.ObjectRef{Kind: "CA"}, Cause: err.Error(), Effect: "the last good certificate and roots, if any, stay in use",
		})
	}
	e.Findings.Set("ca/external", findings...)
}

func (e *External) read() (*externalFiles, error) {
	serving, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tlsCertFile and --tlsKeyFile: %w", err)
	}
	if time.Now().After(serving.Leaf.NotAfter) {
		return nil, fmt.Errorf("--tlsCertFile expired at %s", serving.Leaf.NotAfter.Format(time.RFC3339))
	}
	text, err := os.ReadFile(e.RootsFile)
	if err != nil {
		return nil, fmt.Errorf("--caCertFile: %w", err)
	}
	roots, err := material.ParseCertificates(text)
	if err != nil {
		return nil, fmt.Errorf("--caCertFile: %w", err)
	}
	return &externalFiles{serving, trusting(roots)}, nil
}

// Check says why the files could not be used at the last attempt, if so.
func (e *External) Check(context.Context) error {
	if fault := e.fault.Load(); fault != nil {
		return *fault
	}
	return errors.New("not loaded yet")
}

func (e *External) files() (*externalFiles, error) {
	if files := e.good.Load(); files != nil {
		return files, nil
	}
	return &externalFiles{}, fmt.Errorf("the outside CA's files are not available: %w", e.Check(context.Background()))
}

// Roots returns the roots that the mesh trusts.
func (e *External) Roots() (*x509.CertPool, error) {
	files, err := e.files()
	return files.roots, err
}

// CurrentRoots returns them as PEM.
func (e *External) CurrentRoots() ([]byte, error) {
	files, err := e.files()
	return files.rootsPEM, err
}

// ServingCertificate returns a tls.Config.GetCertificate. The names are for the outside CA to put in.
func (e *External) ServingCertificate([]string) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		files, err := e.files()
		return &files.serving, err
	}
}

// ClientTLS presents the serving certificate, which needs a SPIFFE id for that.
func (e *External) ClientTLS(authn.Identity) (*tls.Config, error) {
	files, err := e.files()
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: files.roots, Certificates: []tls.Certificate{files.serving}}, err
}

// Expiries lists the roots and pilotd's own certificate.
func (e *External) Expiries() (all []Expiry) {
	files, err := e.files()
	if err != nil {
		return nil
	}
	for _, root := range files.rootCerts {
		all = append(all, expiryOf("root", root, "of the outside CA"))
	}
	return append(all, expiryOf("serving", files.serving.Leaf, "from --tlsCertFile"))
}
