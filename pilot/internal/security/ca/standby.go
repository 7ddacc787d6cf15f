package ca

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
)

// During a rotation, a store holds a second CA that is trusted and does not sign.
const (
	standbyPrefix = "standby-"
	// standbyRoleName holds roleNext or rolePrevious.
	standbyRoleName        = "standby-role"
	roleNext, rolePrevious = "next", "previous"
)

func standbyNames() []string {
	names := []string{standbyRoleName}
	for _, name := range istioLayout.names() {
		names = append(names, standbyPrefix+name)
	}
	return names
}

// part returns the signing CA for an empty prefix, or the standby.
func (b keyCertBundle) part(prefix string) keyCertBundle {
	part := keyCertBundle{}
	for _, name := range istioLayout.names() {
		part[name] = b[prefix+name]
	}
	if len(part[istioLayout.roots]) == 0 {
		part[istioLayout.roots] = part[istioLayout.cert]
	}
	return part
}

// with returns a store's whole content. Without a role, the standby's names are there and empty.
func (b keyCertBundle) with(standby keyCertBundle, role string) keyCertBundle {
	whole := keyCertBundle{standbyRoleName: []byte(role)}
	for _, name := range istioLayout.names() {
		whole[name], whole[standbyPrefix+name] = b[name], standby[name]
	}
	return whole
}

func (b keyCertBundle) standbyRole() string { return strings.TrimSpace(string(b[standbyRoleName])) }

// withStandbyRoots puts the older CA's first, so that a change of signer leaves the bundle as it is.
// The standby need not be valid, since the previous CA may expire before it is dropped.
func (b keyCertBundle) withStandbyRoots(own []*x509.Certificate) ([]*x509.Certificate, error) {
	role := b.standbyRole()
	if role == "" {
		return own, nil
	}
	standby, err := b.part(standbyPrefix).certificates(istioLayout.roots)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s%w", standbyPrefix, err)
	case len(standby) == 0:
		return nil, fmt.Errorf("%s is set, but %s is missing or empty", standbyRoleName, standbyPrefix+istioLayout.cert)
	case role == roleNext:
		return slices.Concat(own, standby), nil
	case role == rolePrevious:
		return slices.Concat(standby, own), nil
	}
	return nil, fmt.Errorf("%s is %.20q, and neither %s nor %s", standbyRoleName, role, roleNext, rolePrevious)
}
