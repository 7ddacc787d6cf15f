package istio

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func validatePeerAuthentication(r *Report, spec *security.PeerAuthentication) {
	validateSelector(r, "spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	for _, port := range slices.Sorted(maps.Keys(spec.GetPortLevelMtls())) {
		path := "spec.portLevelMtls." + strconv.Itoa(int(port))
		validatePort(r, path, port)
	}
	if len(spec.GetPortLevelMtls()) > 0 && len(spec.GetSelector().GetMatchLabels()) == 0 {
		r.Refuse("spec.portLevelMtls", "it needs a selector")
	}
}

func validateAttachment(r *Report, spec attachedPolicy) {
	validateSelector(r, "spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	if targets := len(attachment(spec).Targets) > 0; targets && spec.GetSelector() != nil {
		r.Refuse("spec.selector", "it cannot be set together with targetRefs")
	} else if targetsWaypoint(spec) {
		r.Warn("spec.targetRefs", noWaypoints, "the policy is not enforced there; use a selector")
	}
}

const noWaypoints = "a target other than a Gateway or a GatewayClass needs a waypoint, which pilotd does not drive"

func targetsWaypoint(spec attachedPolicy) bool {
	return slices.ContainsFunc(attachment(spec).Targets, func(to ir.Target) bool { return to.Kind != "Gateway" && to.Kind != "GatewayClass" })
}

func validateAuthorizationPolicy(r *Report, spec *security.AuthorizationPolicy) {
	validateAttachment(r, spec)
	if (spec.GetAction() == security.AuthorizationPolicy_CUSTOM) != (spec.GetProvider().GetName() != "") {
		r.Refuse("spec.provider", "a provider's name is needed with action CUSTOM, and allowed with no other")
	}
	for i, rule := range spec.GetRules() {
		path := model.ItemPath("spec.rules", i)
		for j, from := range rule.GetFrom() {
			validateTests(r, model.ItemPath(path+".from", j)+".source", sourceTests(from))
		}
		for j, to := range rule.GetTo() {
			validateTests(r, model.ItemPath(path+".to", j)+".operation", operationTests(to))
		}
		for j, when := range rule.GetWhen() {
			path, tests := model.ItemPath(path+".when", j), conditionTests(when)
			if len(tests) > 0 && tests[0].Attribute == "" {
				// Istio is lax about what stands in brackets, and its later versions add keys.
				known := func() []string { return each(conditionKeys, func(key ir.Attribute) string { return string(key) }) }
				r.CannotServe(path+".key", "unknown key %.80q%s", when.GetKey(), r.Hint(when.GetKey(), known))
			}
			validateTests(r, path, tests)
		}
	}
}

func validateTests(r *Report, path string, tests ir.Tests) {
	if len(tests) == 0 {
		r.Refuse(path, "it tests nothing, and so would match every call")
	}
	for _, test := range tests {
		for i, value := range test.Values {
			if expected := expectedValue(test.Attribute, value); expected != "" {
				refuse := r.Refuse
				if _, err := strconv.ParseUint(value, 10, 16); test.Attribute == ir.DestinationPort && err == nil || isIP(value) {
					refuse = r.CannotServe // Istio takes port 0, and an address with a zone.
				}
				refuse(model.ItemPath(path+"."+test.Field, i), "expected %s, found %.80q", expected, value)
			} else if test.Attribute == ir.SourcePrincipal && strings.HasPrefix(value, "spiffe://") {
				r.Warn(model.ItemPath(path+"."+test.Field, i), `principals are written without "spiffe://"`, "this value matches no caller")
			} else if hasLiteralStar(test.Attribute, value) {
				r.Warn(model.ItemPath(path+"."+test.Field, i), `a value may have one "*", at its start or its end`, `any other "*" stands for itself`)
			}
		}
	}
}

func hasLiteralStar(attribute ir.Attribute, value string) bool {
	rest, atStart := strings.CutPrefix(value, "*")
	if !atStart {
		rest = strings.TrimSuffix(value, "*")
	}
	isTemplate := attribute == ir.Path && strings.Contains(value, "{*")
	return slices.Contains([]ir.Attribute{ir.SourcePrincipal, ir.Host, ir.Path, ir.Header}, attribute) && !isTemplate && strings.Contains(rest, "*")
}

// expectedValue says what a value should be, or "" if it is fine.
func expectedValue(attribute ir.Attribute, value string) string {
	_, isBlock := ir.ParseIPBlock(value)
	port, portErr := strconv.ParseUint(value, 10, 16)
	switch {
	case value == "":
		return "a value"
	case (attribute == ir.SourceIP || attribute == ir.RemoteIP || attribute == ir.DestinationIP) && !isBlock:
		return "an IP address or a CIDR block"
	case attribute == ir.DestinationPort && (portErr != nil || port == 0):
		return "a port from 1 to 65535"
	case attribute == ir.SourceServiceAccount && (strings.Contains(value, "*") || strings.Count(value, "/") > 1):
		return "NAME or NAMESPACE/NAME, without wildcards"
	case attribute == ir.Path && !validTemplate(value):
		return "{*} and {**} as whole segments, with {**} the last of them and no other wildcard"
	default:
		return ""
	}
}

func validTemplate(path string) bool {
	if !strings.Contains(path, "{*}") && !strings.Contains(path, "{**}") {
		return true
	}
	rest := false
	for segment := range strings.SplitSeq(path, "/") {
		operator := segment == "{*}" || segment == "{**}"
		if operator && rest || !operator && strings.ContainsAny(segment, "*{}") {
			return false
		}
		rest = rest || segment == "{**}"
	}
	return true
}
