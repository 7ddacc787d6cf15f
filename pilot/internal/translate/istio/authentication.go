package istio

import (
	security "istio.io/api/security/v1beta1"
	typev1 "istio.io/api/type/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

func (t translator) peerAuthentication(spec *security.PeerAuthentication) *ir.PeerAuthentication {
	policy := &ir.PeerAuthentication{Source: t.source, Selector: selector(spec.GetSelector()), Mode: peerMode(spec.GetMtls())}
	for port, mtls := range spec.GetPortLevelMtls() {
		if policy.Ports == nil {
			policy.Ports = map[uint16]ir.PeerMode{}
		}
		policy.Ports[uint16(port)] = peerMode(mtls)
	}
	return policy
}

// peerMode takes a mode that it does not know for the strictest.
func peerMode(mtls *security.PeerAuthentication_MutualTLS) ir.PeerMode {
	switch mtls.GetMode() {
	case security.PeerAuthentication_MutualTLS_UNSET:
		return ir.PeerUnset
	case security.PeerAuthentication_MutualTLS_DISABLE:
		return ir.PeerDisable
	case security.PeerAuthentication_MutualTLS_PERMISSIVE:
		return ir.PeerPermissive
	default:
		return ir.PeerStrict
	}
}

// attachedPolicy is what RequestAuthentication and AuthorizationPolicy have in common.
type attachedPolicy interface {
	GetSelector() *typev1.WorkloadSelector
	GetTargetRef() *typev1.PolicyTargetReference
	GetTargetRefs() []*typev1.PolicyTargetReference
}

func attachment(spec attachedPolicy) ir.Attachment {
	references := spec.GetTargetRefs()
	if len(references) == 0 && spec.GetTargetRef() != nil {
		references = []*typev1.PolicyTargetReference{spec.GetTargetRef()}
	}
	return ir.Attachment{
		Selector: selector(spec.GetSelector()),
		Targets: each(references, func(to *typev1.PolicyTargetReference) ir.Target {
			return ir.Target{Group: to.GetGroup(), Kind: to.GetKind(), Name: ir.ObjectName{Namespace: to.GetNamespace(), Name: to.GetName()}}
		}),
	}
}

func (t translator) requestAuthentication(spec *security.RequestAuthentication) *ir.RequestAuthentication {
	return &ir.RequestAuthentication{Source: t.source, Attachment: attachment(spec), Providers: each(spec.GetJwtRules(), jwtProvider)}
}

func jwtProvider(rule *security.JWTRule) ir.JWTProvider {
	return ir.JWTProvider{
		Issuer: rule.GetIssuer(), Audiences: rule.GetAudiences(), Required: rule.GetPresence() == security.JWTRule_REQUIRED,
		JWKS: rule.GetJwks(), JWKSURI: rule.GetJwksUri(), FetchTimeout: duration(rule.GetTimeout()),
		FromHeaders: each(rule.GetFromHeaders(), func(h *security.JWTHeader) ir.TokenHeader {
			return ir.TokenHeader{Name: h.GetName(), Prefix: h.GetPrefix()}
		}),
		FromParams: rule.GetFromParams(), FromCookies: rule.GetFromCookies(),
		ForwardToken: rule.GetForwardOriginalToken(), PayloadHeader: rule.GetOutputPayloadToHeader(),
		ClaimHeaders: each(rule.GetOutputClaimToHeaders(), func(c *security.ClaimToHeader) ir.ClaimHeader {
			return ir.ClaimHeader{Claim: c.GetClaim(), Header: c.GetHeader()}
		}),
		SpaceDelimitedClaims: rule.GetSpaceDelimitedClaims(),
	}
}
