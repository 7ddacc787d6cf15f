package sidecar

import (
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/security/jwks"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// reviewGuard notes what a sidecar does not enforce of an object as it is written.
func reviewGuard(object ir.Object, n common.Notes) {
	switch policy := object.(type) {
	case *ir.Authorization:
		if len(policy.Targets) == 0 {
			reviewAuthorization(policy, n)
		}
	case *ir.RequestAuthentication:
		for i := range policy.Providers {
			reviewKeys(&policy.Providers[i], n.Item("spec.jwtRules", i))
		}
	}
}

func reviewAuthorization(policy *ir.Authorization, n common.Notes) {
	at, effect := onRequests, "there, the test counts as met, so the rule matches more requests"
	switch policy.Action {
	case ir.Allow:
		effect = "there, this part of the rule matches no request, so it allows none"
	case ir.Custom:
		at = beforeTokens
		if policy.DryRun {
			n.Warn(`metadata.annotations["istio.io/dry-run"]`, "CUSTOM has no dry run", "sidecars ask the provider, and do as it says")
		}
	}
	t := at.translator(policy, nil)
	for i, rule := range policy.Rules {
		n := n.Item("spec.rules", i)
		reviewOnTCP(policy, rule, n)
		for test, n := range common.RuleTests(rule, n) {
			switch {
			case t.Translates(test):
			case at.isBlindTo(test):
				n.Warn("", "a sidecar asks the provider before it verifies tokens", effect)
			case test.Attribute == ir.Claim || test.Attribute == ir.Metadata:
				n.Warn("", "a sidecar cannot read the key, which must end in a name in brackets", effect)
			default:
				n.Warn("", "a value is too long for a sidecar's regular expressions", effect)
			}
		}
	}
}

// reviewOnTCP reports a rule that seems to be about some requests, and matches every connection.
func reviewOnTCP(policy *ir.Authorization, rule ir.AuthorizationRule, n common.Notes) {
	const cause = "on a sidecar's TCP ports, tests of HTTP count as met, and the rule has no others"
	switch tests := rule.Tests(); {
	case len(tests) == 0 || slices.ContainsFunc(tests, onConnections.CanEvaluate) || !policy.DecidesOnWorkloads():
	case policy.Action == ir.Deny:
		n.Warn("", cause, "it denies every connection there; to spare them, give it ports")
	case policy.Action == ir.Custom:
		n.Warn("", cause, "a gRPC provider is asked about every connection there, and an HTTP one denies them all; to spare them, give it ports")
	}
}

func reviewKeys(provider *ir.JWTProvider, n common.Notes) {
	const refused = "sidecars refuse this issuer's tokens"
	if provider.JWKS == "" {
		if _, found := provider.KeysAt(); !found {
			n.Warn("issuer", "it is not a URL at which to discover keys, and there is neither jwks nor jwksUri", refused)
		}
		return
	}
	if keys, fault := jwks.Usable(provider.JWKS); keys == "" {
		n.Warn("jwks", fault.Error(), refused)
	} else if fault != nil {
		n.Warn("jwks", fault.Error(), "sidecars use the other keys")
	}
}
