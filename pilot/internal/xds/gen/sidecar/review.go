package sidecar

import (
	"fmt"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Review notes what a sidecar does not do of an object as it is written, beyond what no Envoy does.
func Review(object ir.Object, n common.Notes) {
	switch object := object.(type) {
	case *ir.RouteSet:
		if object.Gateways.IncludeMesh() {
			reviewStreams(object.TLS, "spec.tls", n)
			reviewStreams(object.TCP, "spec.tcp", n)
		}
	case *ir.BackendPolicy:
		reviewPolicies(object.Policy, n.At("spec.trafficPolicy"))
		for i, subset := range object.Subsets {
			reviewPolicies(subset.Policy, n.Item("spec.subsets", i).At("trafficPolicy"))
		}
	}
	reviewGuard(object, n)
	reviewTelemetry(object, n)
}

func reviewStreams(routes []ir.StreamRoute, list string, n common.Notes) {
	for i, route := range routes {
		for j, match := range route.Matches {
			n := n.Item(list, i).Item("match", j)
			if match.SourceSubnet != "" {
				n.Warn("sourceSubnet", "a sidecar's connections all come from its own pod", "sidecars ignore it")
			}
			for k, text := range match.DestinationSubnets {
				if _, ok := ir.ParseIPBlock(text); !ok {
					n.Item("destinationSubnets", k).Warn("", fmt.Sprintf("%.80q is neither an IP address nor a CIDR block", text), "sidecars leave the match out")
				}
			}
			for k, name := range match.SNIHosts {
				if name != "*" && !resolve.IsServerName(name) {
					n.Item("sniHosts", k).Warn("", fmt.Sprintf(`%.80q is not a DNS name, which may start with "*."`, name), "in sidecars it matches nothing")
				}
			}
		}
	}
}

func reviewPolicies(policy *ir.PolicyByPort, n common.Notes) {
	if policy == nil {
		return
	}
	reviewTLS(policy.TLS.Get(), n)
	for i, port := range policy.Ports {
		reviewTLS(port.TLS.Get(), n.Item("portLevelSettings", i))
	}
}

func reviewTLS(tls ir.ClientTLS, n common.Notes) {
	if tls.NamesSecret() {
		n.Warn("tls", "pilotd hands no Secret to a sidecar (mount the files, and name those)", "sidecars get no endpoints, so their calls fail")
	}
}
