package ca

import (
	"bytes"
	"crypto/x509"
	"slices"
)

// Wanted is what a workload holds once it has caught up with the CA.
type Wanted struct {
	// Bundle is the Digest of all that it is to trust, and Root the KeyID of the root that its certificate leads to.
	Bundle, Root string
	// OwnRoots holds the KeyIDs by which it must be able to check pilotd, now or at a later stage.
	OwnRoots []string
}

// Wanted is nil until the CA has loaded. The channel is closed when it changes.
func (a *Authority) Wanted() (*Wanted, <-chan struct{}) { return a.wanted.Load() }

// TrustPeers has workloads trust the roots of other meshes too. pilotd itself accepts no certificate from those.
func (a *Authority) TrustPeers(roots []*x509.Certificate) {
	if !slices.EqualFunc(roots, a.peerRoots.Get(), (*x509.Certificate).Equal) {
		a.peerRoots.Store(roots)
		a.announce()
	}
}

// peerRootsHeading divides a workload's bundle. Readers of PEM pass over it.
const peerRootsHeading = "Roots of other meshes:\n"

// WithoutPeerRoots returns the part of a workload's bundle by which it may check pilotd.
func WithoutPeerRoots(bundle []byte) []byte {
	own, _, _ := bytes.Cut(bundle, []byte(peerRootsHeading))
	return own
}

// workloadRoots returns, as PEM, all that a workload is to trust.
func (a *Authority) workloadRoots(signer *Signer) []byte {
	bundle := slices.Clone(signer.rootsPEM)
	for i, root := range a.peerRoots.Get() {
		if i == 0 {
			bundle = append(bundle, peerRootsHeading...)
		}
		bundle = append(bundle, certificatePEM(root.Raw)...)
	}
	return bundle
}

func (a *Authority) announce() {
	a.announcing.Lock()
	defer a.announcing.Unlock()
	if signer := a.state.Load().signer; signer != nil {
		a.wanted.Store(&Wanted{Bundle: RootSetOf(a.workloadRoots(signer)).Digest(), Root: KeyID(signer.root), OwnRoots: RootSetOf(signer.rootsPEM).KeyIDs()})
	}
}
