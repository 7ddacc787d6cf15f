package ir

import (
	"net/netip"
	"slices"
	"strings"
)

// Authorization allows or denies the requests that match any of its rules.
type Authorization struct {
	*Source
	Attachment
	Action AuthorizationAction
	// Provider decides for the action Custom.
	Provider string
	// DryRun asks for decisions to be logged, and not enforced.
	DryRun bool
	Rules  []AuthorizationRule
}

// AuthorizationAction is what happens to a request that matches.
type AuthorizationAction string

// The actions. A request passes if no Deny matches, and an Allow does or there is none.
const (
	Allow  AuthorizationAction = "ALLOW"
	Deny   AuthorizationAction = "DENY"
	Audit  AuthorizationAction = "AUDIT"
	Custom AuthorizationAction = "CUSTOM"
)

// DecidesOnWorkloads reports whether the policy can refuse a call at the workloads that it selects.
func (a *Authorization) DecidesOnWorkloads() bool {
	// Istio has no dry run of CUSTOM.
	return len(a.Targets) == 0 && a.Action != Audit && (!a.DryRun || a.Action == Custom)
}

// AuthorizationRule matches a request that passes one of From, one of To, and all of When. An empty list asks nothing.
type AuthorizationRule struct {
	From, To, When []Tests
}

// Tests returns all that the rule has.
func (r AuthorizationRule) Tests() Tests {
	return slices.Concat(slices.Concat(r.From, r.To, r.When)...)
}

// Tests must all pass.
type Tests []Test

// Test passes if an attribute has one of Values or, if Negated, none of them.
// A value of a name, a path or a header may start or end with "*".
type Test struct {
	// Field is the last part of its path, for Findings.
	Field     string
	Attribute Attribute
	// Key names a Header in lower case, a Claim or some Metadata.
	Key     string
	Values  []string
	Negated bool
}

// Attribute is something about a request that a Test can look at.
type Attribute string

// The attributes. SourceIP is the connection's peer, and RemoteIP the original client, as proxies in between tell it.
const (
	SourcePrincipal      Attribute = "source.principal"
	SourceNamespace      Attribute = "source.namespace"
	SourceServiceAccount Attribute = "source.serviceAccount"
	SourceTrustDomain    Attribute = "source.trustDomain"
	SourceIP             Attribute = "source.ip"
	RemoteIP             Attribute = "remote.ip"
	DestinationIP        Attribute = "destination.ip"
	DestinationPort      Attribute = "destination.port"
	SNI                  Attribute = "connection.sni"
	Host                 Attribute = "request.host"
	Path                 Attribute = "request.path"
	Header               Attribute = "request.headers"
	TokenPrincipal       Attribute = "request.auth.principal"
	TokenAudiences       Attribute = "request.auth.audiences"
	TokenPresenter       Attribute = "request.auth.presenter"
	Claim                Attribute = "request.auth.claims"
	Metadata             Attribute = "metadata"
)

// OfIdentity reports whether the test needs the caller's certificate.
func (t Test) OfIdentity() bool {
	return slices.Contains([]Attribute{SourcePrincipal, SourceNamespace, SourceServiceAccount, SourceTrustDomain}, t.Attribute)
}

// OfToken reports whether the test needs a verified JSON Web Token.
func (t Test) OfToken() bool {
	return slices.Contains([]Attribute{TokenPrincipal, TokenAudiences, TokenPresenter, Claim}, t.Attribute)
}

// OfRequest reports whether the test needs more than a connection.
func (t Test) OfRequest() bool {
	return t.OfToken() || t.Attribute == Host || t.Attribute == Path || t.Attribute == Header
}

// KeyPath reads the Key of a Claim, which is "[name]" or "[outer][inner]",
// or that of some Metadata, which is "filter[name]". It returns nil for any other.
func (t Test) KeyPath() []string {
	filter, names, _ := strings.Cut(t.Key, "[")
	names, closed := strings.CutSuffix(names, "]")
	path := []string{filter, names}
	if t.Attribute == Claim {
		path = strings.Split(names, "][")
	}
	if !closed || slices.Contains(path, "") {
		return nil
	}
	return path
}

// ParseIPBlock reads the value of an IP attribute: a CIDR block or a single address.
func ParseIPBlock(text string) (netip.Prefix, bool) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()), true
	}
	block, err := netip.ParsePrefix(text)
	if block.Addr().Is4In6() && block.Bits() >= 96 {
		block = netip.PrefixFrom(block.Addr().Unmap(), block.Bits()-96)
	}
	return block.Masked(), err == nil
}
