package gatewayapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
)

// ClassAcceptance returns the condition of a GatewayClass that names pilotd.
func ClassAcceptance(class *v1.GatewayClass) metav1.Condition {
	condition := Fault{}.Condition(accepted)
	if class.Spec.ParametersRef != nil {
		condition.Message = "parametersRef is ignored: pilotd reads only those of a Gateway"
	}
	return condition
}

// features are in order of name, as the API asks. The conformance suite tests those that the class lists.
const features = `BackendTLSPolicy BackendTLSPolicySANValidation GRPCRoute GRPCRouteNamedRouteRule Gateway GatewayAddressEmpty GatewayBackendClientCertificate
	GatewayFrontendClientCertificateValidation GatewayFrontendClientCertificateValidationInsecureFallback GatewayHTTPListenerIsolation
	GatewayHTTPSListenerDetectMisdirectedRequests GatewayInfrastructure GatewayPort8080 GatewayStaticAddresses HTTPRoute HTTPRoute303RedirectStatusCode
	HTTPRoute307RedirectStatusCode HTTPRoute308RedirectStatusCode HTTPRouteBackendProtocolH2C HTTPRouteBackendProtocolWebSocket
	HTTPRouteBackendRequestHeaderModification HTTPRouteBackendTimeout HTTPRouteCORS HTTPRouteDestinationPortMatching HTTPRouteHostRewrite
	HTTPRouteMethodMatching HTTPRouteNamedRouteRule HTTPRouteParentRefPort HTTPRoutePathRedirect HTTPRoutePathRewrite HTTPRoutePortRedirect
	HTTPRouteQueryParamMatching HTTPRouteRequestMirror HTTPRouteRequestMultipleMirrors HTTPRouteRequestPercentageMirror HTTPRouteRequestTimeout
	HTTPRouteResponseHeaderModification HTTPRouteRetry HTTPRouteSchemeRedirect ListenerSet ReferenceGrant TCPRoute TLSRoute TLSRouteModeMixed TLSRouteModeTerminate`

// SupportedFeatures returns those of pilotd's gateways.
func SupportedFeatures() (all []v1.SupportedFeature) {
	for name := range strings.FieldsSeq(features) {
		all = append(all, v1.SupportedFeature{Name: v1.FeatureName(name)})
	}
	return all
}
