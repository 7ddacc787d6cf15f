package grpc

import (
	"cmp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// defaultProvider is the certificate provider instance in a bootstrap that has the mesh's certificate and roots.
const defaultProvider = "default"

// upstreamTLS returns a cluster's transport socket, or nil for plaintext.
func upstreamTLS(v resolve.Cluster, shards model.EndpointShards) *corev3.TransportSocket {
	tls := common.ClientTLS(v, shards)
	if tls.Mode == ir.Plaintext {
		return nil
	}
	var names []ir.TextMatch
	if !tls.SkipVerify {
		names = common.AcceptedNames(v, shards)
	}
	if v.Java {
		names = withWildcardCertificates(names)
	}
	return common.TLSSocket(&tlsv3.UpstreamTlsContext{Sni: tls.SNI, CommonTlsContext: tlsContext(tls, names, v.SystemRoots)})
}

// tlsContext can name only the providers in the client's bootstrap, and no file.
func tlsContext(tls ir.ClientTLS, names []ir.TextMatch, systemRoots bool) *tlsv3.CommonTlsContext {
	provider := cmp.Or(tls.Credential, defaultProvider)
	validation := &tlsv3.CertificateValidationContext{}
	for _, name := range names {
		validation.MatchSubjectAltNames = append(validation.MatchSubjectAltNames, common.StringMatcher(name)) //nolint:staticcheck // gRPC reads only this field.
	}
	namesRoots := cmp.Or(tls.CACredential, tls.Credential, tls.CAFile) != ""
	if systemRoots && !namesRoots && tls.Mode != ir.MeshTLS {
		validation.SystemRootCerts = &tlsv3.CertificateValidationContext_SystemRootCerts{}
	} else {
		validation.CaCertificateProviderInstance = &tlsv3.CertificateProviderPluginInstance{
			InstanceName: cmp.Or(tls.CACredential, provider), CertificateName: common.RootsName,
		}
	}
	context := &tlsv3.CommonTlsContext{ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}}
	if tls.Mode != ir.SimpleTLS {
		context.TlsCertificateProviderInstance = &tlsv3.CertificateProviderPluginInstance{InstanceName: provider, CertificateName: common.IdentityName}
	}
	return context
}
