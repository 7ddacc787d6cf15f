package sidecar

import (
	"crypto/tls"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

var tlsVersions = map[uint16]tlsv3.TlsParameters_TlsProtocol{
	tls.VersionTLS10: tlsv3.TlsParameters_TLSv1_0, tls.VersionTLS11: tlsv3.TlsParameters_TLSv1_1,
	tls.VersionTLS12: tlsv3.TlsParameters_TLSv1_2, tls.VersionTLS13: tlsv3.TlsParameters_TLSv1_3,
}

// serverTLS holds only the names of secrets, so a renewal changes no listener and drops no connection.
func serverTLS(v resolve.GatewayListener, settings ir.ServerTLS, forHTTP bool) *corev3.TransportSocket {
	var names []ir.TextMatch
	for name := range settings.SubjectAltNames.All() {
		names = append(names, ir.TextMatch{Kind: ir.Exact, Value: name})
	}
	if settings.Mode == ir.TerminateMesh {
		return downstreamTLS(v.TrustDomains, v.Settings, names...)
	}
	asClient := ir.ClientTLS{
		Mode: ir.MutualTLS, CACredential: settings.Roots, SkipVerify: settings.Clients == ir.NoClientCertificate,
		CertificateFile: settings.CertificateFile, KeyFile: settings.KeyFile, CAFile: settings.CAFile, CRLFile: settings.CRLFile,
	}
	context := envoy.TLSContext(resolve.Cluster{SDS: true, Sidecar: true, AgentReadsCRL: settings.CRLFile != ""}, asClient, names)
	if !settings.Certificates.Empty() {
		context.TlsCertificateSdsSecretConfigs = nil
		for name := range settings.Certificates.All() {
			context.TlsCertificateSdsSecretConfigs = append(context.TlsCertificateSdsSecretConfigs, envoy.Secret(name, true))
		}
	}
	if validation := context.GetCombinedValidationContext().GetDefaultValidationContext(); validation != nil {
		validation.VerifyCertificateSpki, validation.VerifyCertificateHash = settings.SPKIs.Slice(), settings.Hashes.Slice()
		if settings.Clients == ir.UnverifiedCertificate {
			validation.TrustChainVerification = tlsv3.CertificateValidationContext_ACCEPT_UNTRUSTED
		}
	}
	if forHTTP {
		context.AlpnProtocols = serverALPN
	}
	context.TlsParams = &tlsv3.TlsParameters{
		TlsMinimumProtocolVersion: tlsVersions[settings.MinVersion], TlsMaximumProtocolVersion: tlsVersions[settings.MaxVersion], CipherSuites: settings.Ciphers.Slice(),
	}
	return common.TLSSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: context, RequireClientCertificate: wrapperspb.Bool(settings.Clients == ir.RequiredCertificate)})
}
