package grpc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// unseenHeaders never reach a gRPC server's policy, so a test of them would pass or fail for the wrong reason.
var unseenHeaders = []string{":scheme", "te", "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}

// canEvaluate reports whether a gRPC server knows what a test looks at. One that it
// does not know comes out the way that lets fewer calls through.
func canEvaluate(test ir.Test) bool {
	switch test.Attribute {
	case ir.SourceIP, ir.RemoteIP, ir.DestinationIP, ir.DestinationPort, ir.Host, ir.Path:
		return true
	case ir.Header:
		return !strings.HasPrefix(test.Key, "grpc-") && !strings.HasSuffix(test.Key, "-bin") && !slices.Contains(unseenHeaders, test.Key)
	default:
		return test.OfIdentity()
	}
}

// denies counts Custom too, since a gRPC server cannot ask a provider.
func denies(policy *ir.Authorization) bool { return policy.Action != ir.Allow }

func reviewAuthorization(policy *ir.Authorization, n common.Notes) {
	switch {
	case len(policy.Targets) > 0:
	case policy.Action == ir.Custom:
		n.Warn("spec.action", "a gRPC server cannot call an authorization provider", "there, the calls that the policy matches are denied")
	case policy.Action == ir.Audit:
		n.Warn("spec.action", "a gRPC server cannot log the calls that match a rule", "there, nothing is audited, and no call is affected")
	case policy.DryRun:
		n.Warn(`metadata.annotations["istio.io/dry-run"]`, "a gRPC server has no shadow mode", "there, the policy is neither enforced nor logged")
	}
	effect := "there, this part of the rule matches no call, so it allows none"
	if denies(policy) {
		effect = "there, the test counts as met, so the rule matches more calls"
	}
	for i, rule := range policy.Rules {
		for test, n := range common.RuleTests(rule, n.Item("spec.rules", i)) {
			if !canEvaluate(test) {
				n.Warn("", "a gRPC server cannot evaluate JWTs, SNI, Envoy's metadata, or reserved and binary headers", effect)
			} else if test.Attribute == ir.Header && test.Key == ":method" && !test.Negated && !slices.ContainsFunc(test.Values, takesPOST) {
				n.Warn("", "every gRPC call is a POST", "at a gRPC server, this part of the rule matches no call")
			}
		}
	}
}

func takesPOST(method string) bool { return common.WildcardMatch(method).Matches("POST", nil) }

func reviewRequestAuthentication(policy *ir.RequestAuthentication, n common.Notes) {
	if len(policy.Targets) == 0 {
		n.Warn("spec", "only a sidecar verifies JWTs, and a gRPC server cannot", "there, no token is checked, and a call with a bad one is not refused")
	}
}

func reviewPeerAuthentication(policy *ir.PeerAuthentication, n common.Notes) {
	review := func(field string, mode ir.PeerMode) {
		if mode == ir.PeerPermissive {
			n.Warn(field, "a gRPC server cannot accept both TLS and plaintext on one port", "for such a server and its clients, PERMISSIVE means plaintext")
		}
	}
	review("spec.mtls.mode", policy.Mode)
	for _, port := range slices.Sorted(maps.Keys(policy.Ports)) {
		review(fmt.Sprintf("spec.portLevelMtls.%d.mode", port), policy.Ports[port])
	}
}
