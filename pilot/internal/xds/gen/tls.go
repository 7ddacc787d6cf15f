package gen

import (
	"cmp"
	"maps"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// Istio's names for a workload's certificate and for the mesh's roots. In gRPC
// both come from the provider instance "default"; in Envoy they name secrets.
const (
	defaultProvider = "default"
	identityName    = "default"
	rootsName       = "ROOTCA"
)

// upstreamTLS returns a cluster's transport socket, or nil for plaintext.
func upstreamTLS(v resolve.Cluster, shards model.EndpointShards) *corev3.TransportSocket {
	settings := v.Policy.TLS
	if settings == nil && followsIntoTLS(v, shards) {
		settings = &networking.ClientTLSSettings{Mode: networking.ClientTLSSettings_ISTIO_MUTUAL}
	}
	if settings.GetMode() == networking.ClientTLSSettings_DISABLE {
		return nil
	}
	context := &tlsv3.UpstreamTlsContext{Sni: cmp.Or(settings.GetSni(), v.AliasFor, v.Name.Host)}
	if settings.GetMode() == networking.ClientTLSSettings_ISTIO_MUTUAL {
		context.Sni = cmp.Or(settings.GetSni(), v.Name.SNI())
		settings = &networking.ClientTLSSettings{Mode: settings.GetMode()} // The mesh's certificates, whatever else is named.
	}
	var names []resolve.TextMatch
	if !settings.GetInsecureSkipVerify().GetValue() {
		names = acceptedNames(v, shards)
	}
	if v.Java {
		names = withWildcardCertificates(names)
	}
	if v.Proxyless {
		context.CommonTlsContext = grpcClientTLS(settings, names, v.SystemRoots)
	} else {
		context.CommonTlsContext = envoyClientTLS(v, settings, names)
	}
	return tlsSocket(context)
}

// followsIntoTLS reports whether the cluster's servers require mutual TLS. While
// it has none it goes by what its selector says of them, so that it does not flap.
func followsIntoTLS(v resolve.Cluster, shards model.EndpointShards) bool {
	if v.Backends.TLS == (resolve.MeshTLS{}) {
		return false
	}
	if members := merge(v.Backends, shards); len(members) > 0 {
		return members[0].secured
	}
	service := shards.Service()
	if service == nil {
		return false
	}
	labels := maps.Collect(service.Selector.All())
	maps.Copy(labels, v.Backends.Subset.GetLabels())
	port, _ := service.Port(v.Backends.Port)
	return v.Backends.TLS.Covers(&model.Workload{Labels: model.NewLabels(labels)}, "", cmp.Or(port.TargetNumber, port.Number))
}

// acceptedNames is never empty, since that would accept any certificate. It
// counts unready endpoints too, so that a new identity is known before it gets calls.
func acceptedNames(v resolve.Cluster, shards model.EndpointShards) []resolve.TextMatch {
	var names []resolve.TextMatch
	for _, name := range slices.AppendSeq(slices.Collect(v.Identity.Names.All()), v.Identity.ExtraNames.All()) {
		names = append(names, resolve.TextMatch{Kind: resolve.Exact, Value: name})
	}
	accounts := map[string]bool{}
	for _, shard := range shards {
		for _, e := range shard.Endpoints {
			accounts[e.Workload.ServiceAccount] = true
		}
	}
	// Where nothing says who the server is, it must at least be of the service's namespace.
	if len(names) > 0 {
		delete(accounts, "")
	} else if len(accounts) == 0 {
		accounts[""] = true
	}
	for domain := range v.Identity.TrustDomains.All() {
		for _, account := range slices.Sorted(maps.Keys(accounts)) {
			name := resolve.TextMatch{Kind: resolve.Exact, Value: "spiffe://" + domain + "/ns/" + v.Backends.Service.Namespace + "/sa/" + account}
			if account == "" {
				name.Kind = resolve.Prefix
			}
			names = append(names, name)
		}
	}
	return names
}

// grpcClientTLS can name only the providers in the client's bootstrap, and no file.
func grpcClientTLS(settings *networking.ClientTLSSettings, names []resolve.TextMatch, systemRoots bool) *tlsv3.CommonTlsContext {
	provider := cmp.Or(settings.GetCredentialName(), defaultProvider)
	validation := &tlsv3.CertificateValidationContext{}
	for _, name := range names {
		validation.MatchSubjectAltNames = append(validation.MatchSubjectAltNames, stringMatcher(name)) //nolint:staticcheck // gRPC reads only this field.
	}
	namesRoots := cmp.Or(settings.GetCaCertCredentialName(), settings.GetCredentialName(), settings.GetCaCertificates()) != ""
	if systemRoots && !namesRoots && settings.GetMode() != networking.ClientTLSSettings_ISTIO_MUTUAL {
		validation.SystemRootCerts = &tlsv3.CertificateValidationContext_SystemRootCerts{}
	} else {
		validation.CaCertificateProviderInstance = providerInstance(cmp.Or(settings.GetCaCertCredentialName(), provider), rootsName)
	}
	context := &tlsv3.CommonTlsContext{ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}}
	if settings.GetMode() != networking.ClientTLSSettings_SIMPLE {
		context.TlsCertificateProviderInstance = providerInstance(provider, identityName)
	}
	return context
}

func providerInstance(instance, certificate string) *tlsv3.CertificateProviderPluginInstance {
	return &tlsv3.CertificateProviderPluginInstance{InstanceName: instance, CertificateName: certificate}
}

func tlsSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: typed(context)}}
}
