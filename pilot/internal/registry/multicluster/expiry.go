package multicluster

import (
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

// expiryNotice is how long before a credential expires that becomes a finding.
const expiryNotice = 7 * 24 * time.Hour

// expiryOf returns when a kubeconfig's token or certificate expires, or zero if it does not tell.
func expiryOf(config *rest.Config) time.Time {
	if config == nil {
		return time.Time{}
	}
	if certs, err := certutil.ParseCertsPEM(config.CertData); err == nil {
		return certs[0].NotAfter
	}
	return authn.ExpiryOf(config.BearerToken)
}

// expiryFault says that a credential expires soon, or is nil.
func (c claim) expiryFault() error {
	if c.expires.IsZero() || time.Until(c.expires) > expiryNotice {
		return nil
	}
	return fmt.Errorf("its credential is valid only until %s", c.expires.UTC().Format(time.RFC3339))
}
