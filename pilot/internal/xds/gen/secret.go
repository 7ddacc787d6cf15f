package gen

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Secret encodes a secret. No spec stands for one, so none reaches the shared cache or a debug page.
func Secret(name string, secret *model.Secret) ([]byte, error) {
	inline := func(data []byte) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: data}}
	}
	resource := &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(secret.Roots)}}}
	if secret.Roots == nil {
		resource.Type = &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(secret.Chain), PrivateKey: inline(secret.Key)}}
	}
	return deterministic.Marshal(resource)
}
