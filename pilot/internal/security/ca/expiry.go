package ca

import (
	"crypto/x509"
	"time"
)

// Expiry says when one of the certificates that the mesh rests on ends.
type Expiry struct {
	// Role is "root", "intermediate", "peer root" or "serving".
	Role, Subject, KeyID string
	At                   time.Time
	// Note may be empty.
	Note string
}

func expiryOf(role string, cert *x509.Certificate, note string) Expiry {
	return Expiry{Role: role, Subject: cert.Subject.String(), KeyID: KeyID(cert), At: cert.NotAfter, Note: note}
}

// Expiries lists the roots, the intermediates, and the roots of other meshes.
func (a *Authority) Expiries() (all []Expiry) {
	now := a.state.Load()
	if now.signer == nil {
		return nil
	}
	for _, root := range now.signer.rootCerts {
		note := "it is trusted, and does not sign"
		switch renewal := now.signer.renewsAt(now.location); {
		case !root.Equal(now.signer.root):
		case now.signer.rotating:
			note = "it signs, and a rotation is under way"
		case renewal.IsZero():
			note = "it signs"
		default:
			note = "it signs, and renews itself on " + renewal.UTC().Format(time.DateOnly)
		}
		all = append(all, expiryOf("root", root, note))
	}
	for _, cert := range now.signer.intermediates {
		all = append(all, expiryOf("intermediate", cert, ""))
	}
	for _, root := range a.peerRoots.Get() {
		all = append(all, expiryOf("peer root", root, "from caCertificates"))
	}
	return all
}
