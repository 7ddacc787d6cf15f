package istio

import (
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

func (t translator) authorization(spec *security.AuthorizationPolicy, dryRun bool) *ir.Authorization {
	return &ir.Authorization{
		Source: t.source, Attachment: attachment(spec), Action: authorizationAction(spec.GetAction()), Provider: spec.GetProvider().GetName(), DryRun: dryRun,
		Rules: each(spec.GetRules(), func(rule *security.Rule) ir.AuthorizationRule {
			return ir.AuthorizationRule{From: each(rule.GetFrom(), sourceTests), To: each(rule.GetTo(), operationTests), When: each(rule.GetWhen(), conditionTests)}
		}),
	}
}

// authorizationAction takes one that it does not know for the strictest.
func authorizationAction(action security.AuthorizationPolicy_Action) ir.AuthorizationAction {
	switch action {
	case security.AuthorizationPolicy_ALLOW:
		return ir.Allow
	case security.AuthorizationPolicy_AUDIT:
		return ir.Audit
	case security.AuthorizationPolicy_CUSTOM:
		return ir.Custom
	default:
		return ir.Deny
	}
}

// pair is a field and its negation.
type pair struct {
	field           string
	attribute       ir.Attribute
	key             string
	values, negated []string
}

func testsOf(pairs ...pair) (tests ir.Tests) {
	for _, p := range pairs {
		if len(p.values) > 0 {
			tests = append(tests, ir.Test{Field: p.field, Attribute: p.attribute, Key: p.key, Values: p.values})
		}
		if len(p.negated) > 0 {
			field := "not" + strings.ToUpper(p.field[:1]) + p.field[1:]
			tests = append(tests, ir.Test{Field: field, Attribute: p.attribute, Key: p.key, Values: p.negated, Negated: true})
		}
	}
	return tests
}

func sourceTests(from *security.Rule_From) ir.Tests {
	s := from.GetSource()
	return testsOf(
		pair{"principals", ir.SourcePrincipal, "", s.GetPrincipals(), s.GetNotPrincipals()},
		pair{"requestPrincipals", ir.TokenPrincipal, "", s.GetRequestPrincipals(), s.GetNotRequestPrincipals()},
		pair{"namespaces", ir.SourceNamespace, "", s.GetNamespaces(), s.GetNotNamespaces()},
		pair{"serviceAccounts", ir.SourceServiceAccount, "", s.GetServiceAccounts(), s.GetNotServiceAccounts()},
		pair{"trustDomains", ir.SourceTrustDomain, "", s.GetTrustDomains(), s.GetNotTrustDomains()},
		pair{"ipBlocks", ir.SourceIP, "", s.GetIpBlocks(), s.GetNotIpBlocks()},
		pair{"remoteIpBlocks", ir.RemoteIP, "", s.GetRemoteIpBlocks(), s.GetNotRemoteIpBlocks()},
	)
}

func operationTests(to *security.Rule_To) ir.Tests {
	o := to.GetOperation()
	return testsOf(
		pair{"hosts", ir.Host, "", o.GetHosts(), o.GetNotHosts()},
		pair{"ports", ir.DestinationPort, "", o.GetPorts(), o.GetNotPorts()},
		pair{"methods", ir.Header, ":method", o.GetMethods(), o.GetNotMethods()},
		pair{"paths", ir.Path, "", o.GetPaths(), o.GetNotPaths()},
	)
}

// conditionKeys holds the attributes whose names are the keys of conditions.
var conditionKeys = []ir.Attribute{
	ir.SNI, ir.DestinationIP, ir.DestinationPort, ir.RemoteIP, ir.TokenAudiences, ir.TokenPresenter, ir.TokenPrincipal,
	ir.SourceIP, ir.SourceNamespace, ir.SourcePrincipal, ir.SourceServiceAccount, ir.SourceTrustDomain,
}

// conditionTests leaves the attribute empty for a key that Istio does not define.
func conditionTests(c *security.Condition) ir.Tests {
	key := c.GetKey()
	p := pair{field: "values", values: c.GetValues(), negated: c.GetNotValues()}
	name, isHeader := strings.CutPrefix(key, "request.headers[")
	name, closed := strings.CutSuffix(strings.ToLower(name), "]")
	switch {
	case slices.Contains(conditionKeys, ir.Attribute(key)):
		p.attribute = ir.Attribute(key)
	case strings.HasPrefix(key, "request.auth.claims["):
		p.attribute, p.key = ir.Claim, strings.TrimPrefix(key, "request.auth.claims")
	case strings.HasPrefix(key, "experimental.envoy.filters."):
		p.attribute, p.key = ir.Metadata, strings.TrimPrefix(key, "experimental.")
	case !isHeader || !closed || !ir.IsHeaderName(name):
	case name == "host" || name == ir.AuthorityHeader:
		p.attribute = ir.Host
	default:
		p.attribute, p.key = ir.Header, name
	}
	return testsOf(p)
}
