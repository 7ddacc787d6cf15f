package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const dryRunAnnotation = "istio.io/dry-run"

func validatePeerAuthentication(r *report, spec *security.PeerAuthentication) {
	validateSelector(r, "spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	validateMTLSMode(r, "spec.mtls.mode", spec.GetMtls())
	for _, port := range slices.Sorted(maps.Keys(spec.GetPortLevelMtls())) {
		path := "spec.portLevelMtls." + strconv.Itoa(int(port))
		validatePort(r, path, port)
		validateMTLSMode(r, path+".mode", spec.GetPortLevelMtls()[port])
	}
	if len(spec.GetPortLevelMtls()) > 0 && len(spec.GetSelector().GetMatchLabels()) == 0 {
		r.refuse("spec.portLevelMtls", "it needs a selector")
	}
}

func validateMTLSMode(r *report, path string, mtls *security.PeerAuthentication_MutualTLS) {
	if mtls.GetMode() == security.PeerAuthentication_MutualTLS_PERMISSIVE {
		r.warn(path, "a gRPC server cannot accept both TLS and plaintext on one port", "PERMISSIVE means plaintext, for servers and their clients alike")
	}
}

func validateAuthorizationPolicy(r *report, spec *security.AuthorizationPolicy) {
	validateSelector(r, "spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	if (spec.GetAction() == security.AuthorizationPolicy_CUSTOM) != (spec.GetProvider().GetName() != "") {
		r.refuse("spec.provider", "a provider's name is needed with action CUSTOM, and allowed with no other")
	}
	switch targets := spec.GetTargetRef() != nil || len(spec.GetTargetRefs()) > 0; {
	case targets && spec.GetSelector() != nil:
		r.refuse("spec.selector", "it cannot be set together with targetRefs")
	case targets:
		r.warn("spec.targetRefs", "targets are enforced by gateways and waypoints, which pilotd does not drive", "the policy is not enforced; use a selector")
	case spec.GetAction() == security.AuthorizationPolicy_CUSTOM:
		r.warn("spec.action", "a gRPC server cannot call an authorization provider", "the calls that the policy matches are denied")
	case spec.GetAction() == security.AuthorizationPolicy_AUDIT:
		r.warn("spec.action", "gRPC cannot log the calls that match a rule", "nothing is audited, and no call is affected")
	case r.object.DryRun:
		r.warn(model.ChildPath("metadata.annotations", dryRunAnnotation), "gRPC has no shadow mode", "the policy is neither enforced nor logged")
	}

	effect := "this part of the rule matches no call, so it allows none"
	if spec.GetAction() != security.AuthorizationPolicy_ALLOW {
		effect = "the test counts as met, so the rule matches more calls"
	}
	for i, rule := range spec.GetRules() {
		path := model.ItemPath("spec.rules", i)
		for j, from := range rule.GetFrom() {
			validateTests(r, model.ItemPath(path+".from", j)+".source", slices.Collect(SourceTests(from.GetSource())), effect)
		}
		for j, to := range rule.GetTo() {
			validateTests(r, model.ItemPath(path+".to", j)+".operation", slices.Collect(OperationTests(to.GetOperation())), effect)
		}
		for j, when := range rule.GetWhen() {
			path, tests := model.ItemPath(path+".when", j), slices.Collect(ConditionTests(when))
			if len(tests) > 0 && tests[0].Attribute == Unknown {
				// Istio is lax about what stands in brackets, and its later versions add keys.
				known := func() []string { return slices.Sorted(maps.Keys(conditionKeys)) }
				r.cannotServe(path+".key", "unknown key %.80q%s", when.GetKey(), r.hint(when.GetKey(), known))
			}
			validateTests(r, path, tests, effect)
		}
	}
}

func validateTests(r *report, path string, tests []Test, opaqueEffect string) {
	if len(tests) == 0 {
		r.refuse(path, "it tests nothing, and so would match every call")
	}
	for _, test := range tests {
		if test.Attribute == Opaque {
			r.warn(path+"."+test.Field, "a gRPC server cannot evaluate JWTs, SNI, Envoy's metadata, or reserved and binary headers", opaqueEffect)
		}
		for i, value := range test.Values {
			if expected := expectedValue(test.Attribute, value); expected != "" {
				refuse := r.refuse
				if _, err := strconv.ParseUint(value, 10, 16); test.Attribute == DestinationPort && err == nil || isIP(value) {
					refuse = r.cannotServe // Istio takes port 0, and an address with a zone.
				}
				refuse(model.ItemPath(path+"."+test.Field, i), "expected %s, found %.80q", expected, value)
			} else if test.Attribute == SourcePrincipal && strings.HasPrefix(value, "spiffe://") {
				r.warn(model.ItemPath(path+"."+test.Field, i), `principals are written without "spiffe://"`, "this value matches no caller")
			} else if hasLiteralStar(test.Attribute, value) {
				r.warn(model.ItemPath(path+"."+test.Field, i), `a value may have one "*", at its start or its end`, `any other "*" stands for itself`)
			}
		}
	}
}

func hasLiteralStar(attribute Attribute, value string) bool {
	rest, atStart := strings.CutPrefix(value, "*")
	if !atStart {
		rest = strings.TrimSuffix(value, "*")
	}
	isTemplate := attribute == Path && strings.Contains(value, "{*")
	return slices.Contains([]Attribute{SourcePrincipal, Host, Path, Header}, attribute) && !isTemplate && strings.Contains(rest, "*")
}

func validateRequestAuthentication(r *report, _ *security.RequestAuthentication) {
	r.warn("spec", "a gRPC server cannot verify JWTs by xDS", "no token is checked, and a call with a bad one is not refused")
}

// expectedValue says what a value should be, or "" if it is fine.
func expectedValue(attribute Attribute, value string) string {
	_, isBlock := ParseIPBlock(value)
	port, portErr := strconv.ParseUint(value, 10, 16)
	switch {
	case value == "":
		return "a value"
	case (attribute == SourceIP || attribute == DestinationIP) && !isBlock:
		return "an IP address or a CIDR block"
	case attribute == DestinationPort && (portErr != nil || port == 0):
		return "a port from 1 to 65535"
	case attribute == SourceServiceAccount && (strings.Contains(value, "*") || strings.Count(value, "/") > 1):
		return "NAME or NAMESPACE/NAME, without wildcards"
	case attribute == Path && !validTemplate(value):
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

func validateClientTLS(r *report, path string, tls *networking.ClientTLSSettings) {
	if sni := tls.GetSni(); len(sni) > maxNameLength || strings.ContainsFunc(sni, func(c rune) bool { return c <= ' ' }) {
		r.cannotServe(path+".sni", "%.80q is not a server name", sni)
	}
	if i := slices.Index(tls.GetSubjectAltNames(), ""); i >= 0 {
		r.cannotServe(model.ItemPath(path+".subjectAltNames", i), "the name is empty")
	}
	if tls.GetMode() == networking.ClientTLSSettings_DISABLE && proto.Size(tls) > 0 {
		r.warn(path+".mode", "it is missing or DISABLE", "calls are in plaintext, whatever the other fields say")
	}
	if tls.GetMode() != networking.ClientTLSSettings_SIMPLE && tls.GetMode() != networking.ClientTLSSettings_MUTUAL {
		return
	}
	if tls.GetCaCertificates()+tls.GetClientCertificate()+tls.GetPrivateKey() != "" {
		r.warn(path, "xDS cannot make a gRPC client read a file", `it uses the certificate provider "default" of its bootstrap; name another with credentialName`)
	}
	if tls.GetCredentialName() != "" {
		r.warn(path+".credentialName", "pilotd does not hand out Secrets", "gRPC uses the certificate provider of this name in its bootstrap, and Envoy the secret; each fails calls without one")
	}
	if tls.GetInsecureSkipVerify().GetValue() {
		r.warn(path+".insecureSkipVerify", "gRPC always verifies the certificate chain", "in gRPC, only the check of the server's name is skipped")
	}
	if tls.GetCaCrl() != "" {
		r.warn(path+".caCrl", "gRPC takes no revocation list over xDS", "in gRPC, revoked certificates are accepted")
	}
}
