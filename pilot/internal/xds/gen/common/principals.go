package common

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// identities returns the SPIFFE ids that a value stands for. An id may have more pairs of segments than ns and sa.
func (t RuleTranslator) identities(test ir.Test, value string) (names []ir.TextMatch) {
	id := func(pattern string) {
		names = append(names, ir.TextMatch{Kind: ir.Regex, Value: "spiffe://" + pattern})
	}
	glob := func(text string) string { return strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, "[^/]*") }
	// Where a match leads to a refusal, it is safe to know more aliases than Istio does.
	refuses := t.Denies != test.Negated
	switch test.Attribute {
	case ir.SourceNamespace:
		id(".*/ns/" + glob(value) + "/.*")
	case ir.SourceServiceAccount:
		namespace, account, qualified := strings.Cut(value, "/")
		if !qualified {
			namespace, account = t.Namespace, value
		}
		id(".*/ns/" + regexp.QuoteMeta(namespace) + "/(.*/)?sa/" + regexp.QuoteMeta(account) + "(/.*)?")
	case ir.SourceTrustDomain:
		domains := []string{value}
		if slices.Contains(t.TrustDomains, value) {
			domains = t.TrustDomains
		} else if refuses && value == ir.DefaultTrustDomain {
			domains = append(domains, t.TrustDomains...)
		}
		for _, domain := range domains {
			id(glob(domain) + "/.*")
		}
	case ir.SourcePrincipal:
		for _, principal := range t.principalAliases(value, refuses) {
			if !strings.HasPrefix(principal, "*") {
				principal = "spiffe://" + principal
			}
			names = append(names, WildcardMatch(principal))
		}
	}
	return names
}

// principalAliases returns a principal in each of the mesh's trust domains, if its own matches one of them or is
// cluster.local. Istio does so only for a whole principal, and takes one such as cluster.local/ns/shop/* as written.
func (t RuleTranslator) principalAliases(principal string, evenIfPartial bool) []string {
	domain, _, _ := strings.Cut(principal, "/")
	inMesh := domain == ir.DefaultTrustDomain || slices.Contains(t.TrustDomains, domain)
	const wholeSegments = 5 // DOMAIN/ns/NAMESPACE/sa/ACCOUNT
	partial := strings.Count(principal, "/")+1 != wholeSegments
	if partial {
		inMesh = inMesh && evenIfPartial
	} else if domain != "*" {
		inMesh = inMesh || slices.ContainsFunc(t.TrustDomains, func(own string) bool { return matchesWildcard(domain, own) || matchesWildcard(own, domain) })
	}
	if !inMesh {
		return []string{principal}
	}
	var aliases []string
	if partial {
		aliases = append(aliases, principal)
	}
	for _, own := range t.TrustDomains {
		alias := own + principal[len(domain):]
		if strings.HasPrefix(domain, "*") && matchesWildcard(domain, own) {
			alias = principal
		}
		if !slices.Contains(aliases, alias) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// matchesWildcard applies a pattern that may start or end with "*".
func matchesWildcard(pattern, text string) bool {
	suffix, anyStart := strings.CutPrefix(pattern, "*")
	prefix, anyEnd := strings.CutSuffix(pattern, "*")
	return pattern == text || anyStart && strings.HasSuffix(text, suffix) || anyEnd && strings.HasPrefix(text, prefix)
}
