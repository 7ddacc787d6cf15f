package agent

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// identity is a key, its certificate chain and the mesh's roots, checked against each other.
type identity struct {
	pemFiles
	pair tls.Certificate
	// received stands in for NotBefore, which a CA backdates by more than a short life.
	received time.Time
	// bundle and root are as in ca.Wanted.
	bundle, root string
}

// pemFiles is the content of the three files.
type pemFiles struct{ chain, key, roots []byte }

func (f pemFiles) equal(g pemFiles) bool {
	return bytes.Equal(f.chain, g.chain) && bytes.Equal(f.key, g.key) && bytes.Equal(f.roots, g.roots)
}

// verify returns the identity if peers would accept it now, and it is this workload's.
func (f pemFiles) verify(w Workload, received time.Time) (*identity, error) {
	pair, err := tls.X509KeyPair(f.chain, f.key)
	if err != nil {
		return nil, err
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	if !options.Roots.AppendCertsFromPEM(f.roots) {
		return nil, errors.New("the roots hold no PEM certificate")
	}
	options.Intermediates.AppendCertsFromPEM(f.chain)
	var paths [][]*x509.Certificate
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if paths, err = pair.Leaf.Verify(options); err != nil {
			return nil, err
		}
	}
	uris := pair.Leaf.URIs
	if len(uris) != 1 || uris[0].Scheme != "spiffe" {
		return nil, fmt.Errorf("want one SPIFFE id, got %q", uris)
	}
	account, ok := strings.CutPrefix(uris[0].Path, "/ns/"+w.Namespace+"/sa/")
	if !ok || w.ServiceAccount != "" && account != w.ServiceAccount {
		return nil, fmt.Errorf("it names %s, but the workload has --namespace %q and --serviceAccount %q", uris[0], w.Namespace, w.ServiceAccount)
	}
	return &identity{pemFiles: f, pair: pair, received: received, bundle: ca.RootSetOf(f.roots).Digest(), root: ca.KeyID(paths[0][len(paths[0])-1])}, nil
}

func (id *identity) expires() time.Time { return id.pair.Leaf.NotAfter }

func (id *identity) life() time.Duration { return id.expires().Sub(id.received) }

// valid may be called on nil.
func (id *identity) valid() bool { return id != nil && time.Now().Before(id.expires()) }
