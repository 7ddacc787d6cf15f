package ca

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"slices"
)

// RootSet stands for a bundle's certificates. Their order, and the text around them, do not count.
type RootSet []rootHashes

// rootHashes has both, since a renewed root is another certificate that vouches for the same workloads.
type rootHashes struct{ cert, key [sha256.Size]byte }

// RootSetOf reads PEM.
func RootSetOf(bundle []byte) (set RootSet) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		key := block.Bytes
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			key = cert.RawSubjectPublicKeyInfo
		}
		set = append(set, rootHashes{sha256.Sum256(block.Bytes), sha256.Sum256(key)})
	}
	slices.SortFunc(set, func(a, b rootHashes) int { return bytes.Compare(a.cert[:], b.cert[:]) })
	return slices.Compact(set)
}

func (s RootSet) trusts(root rootHashes) bool {
	return slices.ContainsFunc(s, func(own rootHashes) bool { return own.key == root.key })
}

func (s RootSet) trustsAll(other RootSet) bool {
	return !slices.ContainsFunc(other, func(root rootHashes) bool { return !s.trusts(root) })
}

func (s RootSet) hasAll(other RootSet) bool {
	return !slices.ContainsFunc(other, func(root rootHashes) bool { return !slices.Contains(s, root) })
}

// Excludes reports whether two sets both have roots, and none in common.
func (s RootSet) Excludes(other RootSet) bool {
	return len(s) > 0 && len(other) > 0 && !slices.ContainsFunc(other, s.trusts)
}

// Digest is the same for the same certificates.
func (s RootSet) Digest() string {
	var all []byte
	for _, root := range s {
		all = append(all, root.cert[:]...)
	}
	return shortHash(sha256.Sum256(all))
}

// KeyIDs returns the KeyID of each root.
func (s RootSet) KeyIDs() (ids []string) {
	for _, root := range s {
		ids = append(ids, shortHash(root.key))
	}
	return ids
}

// KeyID names a certificate's key.
func KeyID(cert *x509.Certificate) string {
	return shortHash(sha256.Sum256(cert.RawSubjectPublicKeyInfo))
}

func shortHash(sum [sha256.Size]byte) string { return hex.EncodeToString(sum[:8]) }
