package envoy

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const (
	systemRootsFile = "/etc/ssl/certs/ca-certificates.crt"
	// agentFilePrefix starts Istio's names for the secrets that an agent reads from files.
	agentFilePrefix = "file-"
	// sdsCluster is the name under which an Envoy's bootstrap knows its agent.
	sdsCluster = "sds-grpc"
	// secretPatience is how long a missing secret holds up the rest of its listener, where the protocol cannot say that it is missing.
	secretPatience = 5 * time.Second
)

// upstreamTLS returns a cluster's transport socket, or nil for plaintext.
func upstreamTLS(v resolve.Cluster, shards model.EndpointShards) *corev3.TransportSocket {
	tls := common.ClientTLS(v, shards)
	if tls.Mode == ir.Plaintext {
		return nil
	}
	return common.TLSSocket(&tlsv3.UpstreamTlsContext{Sni: tls.SNI, CommonTlsContext: TLSContext(v, tls, common.AcceptedNames(v, shards))})
}

// TLSContext uses files where the rule names them, and otherwise secrets.
func TLSContext(v resolve.Cluster, tls ir.ClientTLS, names []ir.TextMatch) *tlsv3.CommonTlsContext {
	context := &tlsv3.CommonTlsContext{}
	if v.HTTP2 {
		context.AlpnProtocols = []string{"h2"}
	}
	identity, roots := tls.Credential, tls.CACredential
	if tls.Mode == ir.MeshTLS {
		identity, roots = common.IdentityName, common.RootsName
	} else if identity != "" && !strings.HasPrefix(identity, ir.GatewaySecretScheme) {
		roots = cmp.Or(roots, identity+ir.RootsSuffix)
	}
	// Envoy rejects a cluster whose file is missing, and a rule holds for pods that lack it too. So a sidecar's agent reads them.
	if v.Sidecar && identity == "" && tls.CertificateFile != "" && tls.KeyFile != "" {
		identity = agentFilePrefix + "cert:" + tls.CertificateFile + "~" + tls.KeyFile
	}
	switch {
	case tls.Roots != "":
		roots = ""
	case v.AgentReadsCRL && roots == "":
		roots, tls.CRLFile = agentFilePrefix+"crl:"+cmp.Or(tls.CAFile, "system")+"~"+tls.CRLFile, ""
	case v.Sidecar && roots == "":
		roots = agentFilePrefix + "root:" + cmp.Or(tls.CAFile, "system")
	}
	switch {
	case tls.Mode == ir.SimpleTLS:
	case identity == "" && tls.CertificateFile != "" && tls.KeyFile != "":
		context.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: file(tls.CertificateFile), PrivateKey: file(tls.KeyFile)}}
	default:
		context.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{Secret(cmp.Or(identity, common.IdentityName), v.SDS)}
	}
	if tls.SkipVerify {
		return context
	}

	validation := &tlsv3.CertificateValidationContext{}
	for _, name := range names {
		validation.MatchTypedSubjectAltNames = append(validation.MatchTypedSubjectAltNames, typedName(common.StringMatcher(name), name.Value))
	}
	if tls.CRLFile != "" {
		validation.Crl = file(tls.CRLFile)
	}
	if roots == "" {
		validation.TrustedCa = file(cmp.Or(tls.CAFile, systemRootsFile))
		if tls.Roots != "" {
			validation.TrustedCa = &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: tls.Roots}}
		}
		context.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}
		return context
	}
	context.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext: validation, ValidationContextSdsSecretConfig: Secret(roots, v.SDS),
		},
	}
	return context
}

// Secret is a static one of the Envoy's bootstrap, unless it is one that the agent or pilotd serves.
func Secret(name string, sds bool) *tlsv3.SdsSecretConfig {
	config := &tlsv3.SdsSecretConfig{Name: name}
	if sds && (name == common.IdentityName || name == common.RootsName || strings.HasPrefix(name, agentFilePrefix) && strings.Contains(name, ":")) {
		config.SdsConfig = common.GRPCSource(sdsCluster, corev3.ApiConfigSource_GRPC)
	} else if sds && (strings.HasPrefix(name, ir.SecretScheme) || strings.HasPrefix(name, ir.GatewaySecretScheme)) {
		config.SdsConfig = common.ADSSource()
		config.SdsConfig.InitialFetchTimeout = durationpb.New(secretPatience)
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
