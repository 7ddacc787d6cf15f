package ca

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"time"
)

// renewsAt returns when a root that pilotd or istiod made is to be renewed, or zero for any other CA.
// That is with a tenth of its life left. An istiod that shares it goes first, at a fifth.
func (s *Signer) renewsAt(location Location) time.Time {
	ours := location.secret == selfSignedSecret || location.secret == separateSecret || location.dir != ""
	if !ours || s.MadeFor() == "" || len(s.rootCerts) != 1 {
		return time.Time{}
	}
	return s.cert.NotAfter.Add(-s.cert.NotAfter.Sub(s.cert.NotBefore) / 10)
}

// renew stores the same key under a later expiry. Either certificate vouches for what the other has signed,
// so workloads may get the new one in any order. Of replicas that try at once, one succeeds.
func (s Store) renew(ctx context.Context, due *Signer) error {
	stored, location, err := s.read(ctx)
	if err != nil {
		return err
	}
	if now, err := stored.signer(); err != nil || !now.equal(due) || len(stored[istioLayout.key]) == 0 {
		return err
	}
	template := rootTemplate()
	template.RawSubject, template.SubjectKeyId = due.cert.RawSubject, due.cert.SubjectKeyId
	der, err := x509.CreateCertificate(rand.Reader, template, template, due.key.Public(), due.key)
	if err != nil {
		return err
	}
	renewed := keyCertBundle{istioLayout.cert: certificatePEM(der), istioLayout.roots: certificatePEM(der)}
	if err := s.replace(ctx, location, stored, renewed); err != nil {
		return fmt.Errorf("cannot renew it: %w", err)
	}
	return nil
}
