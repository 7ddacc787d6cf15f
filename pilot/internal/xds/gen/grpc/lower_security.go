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
		n.Warn("spec.action", "a gRPC server cannot call an authorization provider", "the calls that the policy matches are denied")
	case policy.Action == ir.Audit:
		n.Warn("spec.action", "gRPC cannot log the calls that match a rule", "nothing is audited, and no call is affected")
	case policy.DryRun:
		n.Warn(`metadata.annotations["istio.io/dry-run"]`, "gRPC has no shadow mode", "the policy is neither enforced nor logged")
	}
	effect := "this part of the rule matches no call, so it allows none"
	if denies(policy) {
		effect = "the test counts as met, so the rule matches more calls"
	}
	for i, rule := range policy.Rules {
		review := func(list, field string, items []ir.Tests) {
			for j, tests := range items {
				for _, test := range tests {
					if !canEvaluate(test) {
						n.Item("spec.rules", i).Item(list, j).At(field).Warn(test.Field,
							"a gRPC server cannot evaluate JWTs, SNI, Envoy's metadata, or reserved and binary headers", effect)
					}
				}
			}
		}
		review("from", "source", rule.From)
		review("to", "operation", rule.To)
		review("when", "", rule.When)
	}
}

func reviewPeerAuthentication(policy *ir.PeerAuthentication, n common.Notes) {
	review := func(field string, mode ir.PeerMode) {
		if mode == ir.PeerPermissive {
			n.Warn(field, "a gRPC server cannot accept both TLS and plaintext on one port", "PERMISSIVE means plaintext, for servers and their clients alike")
		}
	}
	review("spec.mtls.mode", policy.Mode)
	for _, port := range slices.Sorted(maps.Keys(policy.Ports)) {
		review(fmt.Sprintf("spec.portLevelMtls.%d.mode", port), policy.Ports[port])
	}
}
