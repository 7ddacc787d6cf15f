--- # cds outbound|443||api.example.com (d7f3a994)
name: outbound|443||api.example.com
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|443||api.example.com
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: api.example.com, portValue: 443}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      validationContext:
        caCertificateProviderInstance: {instanceName: default, certificateName: ROOTCA}
        matchSubjectAltNames: [{exact: api.example.com}, {safeRegex: {regex: \*\.example\.com}}]
    sni: api.example.com
--- # cds outbound|443||bank.example.com (805c3f45)
name: outbound|443||bank.example.com
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|443||bank.example.com
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: bank.example.com, portValue: 443}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      tlsCertificateProviderInstance: {instanceName: bank, certificateName: default}
      validationContext:
        caCertificateProviderInstance: {instanceName: bank, certificateName: ROOTCA}
        matchSubjectAltNames: [{exact: pay.example.com}, {safeRegex: {regex: \*\.example\.com}}]
    sni: pay.example.com
