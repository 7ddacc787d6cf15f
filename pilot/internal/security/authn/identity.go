// Package authn finds out who a caller is, from its credential and nothing else.
package authn

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Identity is a service account. Like its SPIFFE id, it means the same in every cluster of the mesh.
type Identity struct {
	Namespace, ServiceAccount string
}

func (id Identity) String() string { return id.Namespace + "/" + id.ServiceAccount }

// Validate refuses names that Kubernetes would, so that no name can reshape a SPIFFE id.
func (id Identity) Validate() error {
	if len(validation.IsDNS1123Label(id.Namespace)) > 0 {
		return fmt.Errorf("%q is not a valid namespace name", id.Namespace)
	}
	if len(validation.IsDNS1123Subdomain(id.ServiceAccount)) > 0 {
		return fmt.Errorf("%q is not a valid service account name", id.ServiceAccount)
	}
	return nil
}

// SPIFFE returns the identity's name in a certificate.
func (id Identity) SPIFFE(trustDomain string) *url.URL {
	return &url.URL{Scheme: "spiffe", Host: trustDomain, Path: "/ns/" + id.Namespace + "/sa/" + id.ServiceAccount}
}

func parseSPIFFE(uri *url.URL) (Identity, error) {
	namespace, account, _ := strings.Cut(strings.TrimPrefix(uri.Path, "/ns/"), "/sa/")
	id := Identity{Namespace: namespace, ServiceAccount: account}
	if id.Validate() != nil || id.SPIFFE(uri.Host).String() != uri.String() {
		return Identity{}, fmt.Errorf("%q is not of the form spiffe://DOMAIN/ns/NAMESPACE/sa/ACCOUNT", uri)
	}
	return id, nil
}

// Caller is an identity that has been proved.
type Caller struct {
	Identity
	// Cluster is the one that vouched for the caller's token. It is empty for a certificate.
	Cluster string
}

type callerKey struct{}

// WithCaller marks a request as authenticated.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who made a request, if it was authenticated.
func CallerOf(ctx context.Context) (Caller, bool) {
	caller, ok := ctx.Value(callerKey{}).(Caller)
	return caller, ok
}
