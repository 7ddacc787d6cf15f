package gen

import (
	"cmp"
	"net/netip"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

const (
	systemRootsFile = "/etc/ssl/certs/ca-certificates.crt"
	// sdsCluster is the name under which an Envoy's bootstrap knows its agent.
	sdsCluster = "sds-grpc"
)

// envoyClientTLS uses files where the rule names them, and otherwise secrets.
func envoyClientTLS(v resolve.Cluster, settings *networking.ClientTLSSettings, names []resolve.TextMatch) *tlsv3.CommonTlsContext {
	context := &tlsv3.CommonTlsContext{}
	if v.HTTP2 {
		context.AlpnProtocols = []string{"h2"}
	}
	identity, roots := settings.GetCredentialName(), settings.GetCaCertCredentialName()
	if settings.GetMode() == networking.ClientTLSSettings_ISTIO_MUTUAL {
		identity, roots = identityName, rootsName
	} else if identity != "" {
		roots = cmp.Or(roots, identity+"-cacert")
	}
	switch {
	case settings.GetMode() == networking.ClientTLSSettings_SIMPLE:
	case identity == "" && settings.GetClientCertificate() != "" && settings.GetPrivateKey() != "":
		context.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: file(settings.GetClientCertificate()), PrivateKey: file(settings.GetPrivateKey())}}
	default:
		context.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{secret(cmp.Or(identity, identityName), v.SDS)}
	}
	if settings.GetInsecureSkipVerify().GetValue() {
		return context
	}

	validation := &tlsv3.CertificateValidationContext{}
	for _, name := range names {
		validation.MatchTypedSubjectAltNames = append(validation.MatchTypedSubjectAltNames, typedName(stringMatcher(name), name.Value))
	}
	if settings.GetCaCrl() != "" {
		validation.Crl = file(settings.GetCaCrl())
	}
	if roots == "" {
		validation.TrustedCa = file(cmp.Or(settings.GetCaCertificates(), systemRootsFile))
		context.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}
		return context
	}
	context.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext: validation, ValidationContextSdsSecretConfig: secret(roots, v.SDS),
		},
	}
	return context
}

// secret is a static one of the Envoy's bootstrap, unless it is the mesh's and the agent serves those.
func secret(name string, sds bool) *tlsv3.SdsSecretConfig {
	config := &tlsv3.SdsSecretConfig{Name: name}
	if sds && (name == identityName || name == rootsName) {
		config.SdsConfig = grpcSource(sdsCluster, corev3.ApiConfigSource_GRPC)
	}
	return config
}

func typedName(matcher *matcherv3.StringMatcher, name string) *tlsv3.SubjectAltNameMatcher {
	kind := tlsv3.SubjectAltNameMatcher_DNS
	if _, err := netip.ParseAddr(name); err == nil {
		kind = tlsv3.SubjectAltNameMatcher_IP_ADDRESS
	} else if strings.Contains(name, "://") {
		kind = tlsv3.SubjectAltNameMatcher_URI
	} else if strings.Contains(name, "@") {
		kind = tlsv3.SubjectAltNameMatcher_EMAIL
	}
	return &tlsv3.SubjectAltNameMatcher{SanType: kind, Matcher: matcher}
}

func file(path string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
}
