package config

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"
)

// Attribute is something about a call that an AuthorizationPolicy can test.
type Attribute uint8

// The attributes.
const (
	// Unknown is a key that Istio does not define.
	Unknown Attribute = iota
	// Opaque is one that a gRPC server cannot evaluate: JWTs, SNI, Envoy's metadata and some headers.
	Opaque
	SourcePrincipal
	SourceNamespace
	SourceServiceAccount
	SourceTrustDomain
	SourceIP
	DestinationIP
	DestinationPort
	Host
	Path
	Header
)

// Test is one field of a source or an operation, or one half of a condition.
// It passes if the attribute has one of Values or, if Negated, none of them.
type Test struct {
	// Field is the path below the source, operation or condition.
	Field     string
	Attribute Attribute
	// Header is the lower-case name of a Header attribute.
	Header  string
	Values  []string
	Negated bool
}

// OfIdentity reports whether the test needs the caller's certificate.
func (t Test) OfIdentity() bool {
	return slices.Contains([]Attribute{SourcePrincipal, SourceNamespace, SourceServiceAccount, SourceTrustDomain}, t.Attribute)
}

var conditionKeys = map[string]Attribute{
	"source.principal": SourcePrincipal, "source.namespace": SourceNamespace, "source.serviceAccount": SourceServiceAccount,
	"source.trustDomain": SourceTrustDomain, "source.ip": SourceIP, "remote.ip": SourceIP,
	"destination.ip": DestinationIP, "destination.port": DestinationPort,
	"connection.sni": Opaque, "request.auth.principal": Opaque, "request.auth.audiences": Opaque, "request.auth.presenter": Opaque,
}

// unseenHeaders never reach a gRPC server's policy, so a test of them would pass or fail for the wrong reason.
var unseenHeaders = []string{":scheme", "te", "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}

// pair is a field and its negation.
type pair struct {
	field           string
	attribute       Attribute
	header          string
	values, negated []string
}

func testsOf(pairs ...pair) iter.Seq[Test] {
	return func(yield func(Test) bool) {
		for _, p := range pairs {
			notField := "not" + strings.ToUpper(p.field[:1]) + p.field[1:]
			if len(p.values) > 0 && !yield(Test{p.field, p.attribute, p.header, p.values, false}) ||
				len(p.negated) > 0 && !yield(Test{notField, p.attribute, p.header, p.negated, true}) {
				return
			}
		}
	}
}

// SourceTests yields the tests of a source, all of which must pass.
func SourceTests(s *security.Source) iter.Seq[Test] {
	return testsOf(
		pair{"principals", SourcePrincipal, "", s.GetPrincipals(), s.GetNotPrincipals()},
		pair{"requestPrincipals", Opaque, "", s.GetRequestPrincipals(), s.GetNotRequestPrincipals()},
		pair{"namespaces", SourceNamespace, "", s.GetNamespaces(), s.GetNotNamespaces()},
		pair{"serviceAccounts", SourceServiceAccount, "", s.GetServiceAccounts(), s.GetNotServiceAccounts()},
		pair{"trustDomains", SourceTrustDomain, "", s.GetTrustDomains(), s.GetNotTrustDomains()},
		pair{"ipBlocks", SourceIP, "", s.GetIpBlocks(), s.GetNotIpBlocks()},
		// With no proxy in front, the original client is the peer.
		pair{"remoteIpBlocks", SourceIP, "", s.GetRemoteIpBlocks(), s.GetNotRemoteIpBlocks()},
	)
}

// OperationTests yields the tests of an operation, all of which must pass.
func OperationTests(o *security.Operation) iter.Seq[Test] {
	return testsOf(
		pair{"hosts", Host, "", o.GetHosts(), o.GetNotHosts()},
		pair{"ports", DestinationPort, "", o.GetPorts(), o.GetNotPorts()},
		pair{"methods", Header, ":method", o.GetMethods(), o.GetNotMethods()},
		pair{"paths", Path, "", o.GetPaths(), o.GetNotPaths()},
	)
}

// ConditionTests yields the tests of a condition, all of which must pass.
func ConditionTests(c *security.Condition) iter.Seq[Test] {
	key := c.GetKey()
	p := pair{field: "values", attribute: conditionKeys[key], values: c.GetValues(), negated: c.GetNotValues()}
	name, isHeader := strings.CutPrefix(key, "request.headers[")
	name, closed := strings.CutSuffix(strings.ToLower(name), "]")
	switch {
	case strings.HasPrefix(key, "request.auth.claims["), strings.HasPrefix(key, "experimental.envoy.filters."):
		p.attribute = Opaque
	case !isHeader || !closed || !headerName.MatchString(name):
	case name == "host" || name == ":authority":
		p.attribute = Host
	case strings.HasPrefix(name, "grpc-") || strings.HasSuffix(name, "-bin") || slices.Contains(unseenHeaders, name):
		p.attribute = Opaque
	default:
		p.attribute, p.header = Header, name
	}
	return testsOf(p)
}

// ParseIPBlock reads a CIDR block or a single address.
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
