--- # rds outbound|443||api.example.com (3427f70e)
name: outbound|443||api.example.com
virtualHosts:
  - name: api.example.com:443
    domains: ['api.example.com:443', api.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|443||api.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|443||bank.example.com (4bfe151e)
name: outbound|443||bank.example.com
virtualHosts:
  - name: bank.example.com:443
    domains: ['bank.example.com:443', bank.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|443||bank.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|80||echo.shop.svc.cluster.local (45cd0389)
name: outbound|80||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|81||echo.shop.svc.cluster.local (a28949d4)
name: outbound|81||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:81
    domains: ['echo.shop.svc.cluster.local:81', echo.shop.svc.cluster.local, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|81||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # cds outbound|443||api.example.com (b055b724)
name: outbound|443||api.example.com
type: STRICT_DNS
connectTimeout: 10s
loadAssignment:
  clusterName: outbound|443||api.example.com
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: api.example.com, portValue: 443}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers:
  thresholds:
    - maxConnections: 4294967295
      maxPendingRequests: 4294967295
      maxRequests: 4294967295
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
dnsLookupFamily: V4_PREFERRED
commonLbConfig: {}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      validationContext:
        trustedCa: {filename: /etc/roots.pem}
        matchTypedSubjectAltNames: [{sanType: DNS, matcher: {exact: api.example.com}}]
        crl: {filename: /etc/crl.pem}
      alpnProtocols: [h2]
    sni: api.example.com
--- # cds outbound|443||bank.example.com (5c9a0710)
name: outbound|443||bank.example.com
type: STRICT_DNS
connectTimeout: 10s
loadAssignment:
  clusterName: outbound|443||bank.example.com
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: bank.example.com, portValue: 443}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers:
  thresholds:
    - maxConnections: 4294967295
      maxPendingRequests: 4294967295
      maxRequests: 4294967295
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
dnsLookupFamily: V4_PREFERRED
commonLbConfig: {}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      tlsCertificateSdsSecretConfigs: [{name: bank}]
      combinedValidationContext:
        defaultValidationContext: {matchTypedSubjectAltNames: [{sanType: DNS, matcher: {exact: pay.example.com}}]}
        validationContextSdsSecretConfig: {name: bank-cacert}
      alpnProtocols: [h2]
    sni: pay.example.com
--- # cds outbound|80||echo.shop.svc.cluster.local (f19b2982)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
connectTimeout: 10s
circuitBreakers:
  thresholds:
    - maxConnections: 4294967295
      maxPendingRequests: 4294967295
      maxRequests: 4294967295
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      tlsCertificateSdsSecretConfigs: [{name: default}]
      combinedValidationContext:
        defaultValidationContext:
          matchTypedSubjectAltNames:
            - {sanType: URI, matcher: {exact: 'spiffe://example.com/ns/shop/sa/echo'}}
            - {sanType: URI, matcher: {exact: 'spiffe://old.example.com/ns/shop/sa/echo'}}
        validationContextSdsSecretConfig: {name: ROOTCA}
      alpnProtocols: [h2]
    sni: outbound_.80_._.echo.shop.svc.cluster.local
--- # cds outbound|81||echo.shop.svc.cluster.local (6ef1f847)
name: outbound|81||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|81||echo.shop.svc.cluster.local
connectTimeout: 10s
circuitBreakers:
  thresholds:
    - maxConnections: 4294967295
      maxPendingRequests: 4294967295
      maxRequests: 4294967295
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
--- # eds outbound|80||echo.shop.svc.cluster.local (195cbec7)
clusterName: outbound|80||echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|81||echo.shop.svc.cluster.local (0027098b)
clusterName: outbound|81||echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 81}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
