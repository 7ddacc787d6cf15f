--- # lds api.example.com:443 (4f2c20e9)
name: api.example.com:443
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|443||api.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # lds bank.example.com:443 (7a0851a8)
name: bank.example.com:443
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|443||bank.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # lds echo:80 (bda1344f)
name: echo:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||echo.shop.svc.cluster.local
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # lds echo:81 (28d4e4f5)
name: echo:81
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|81||echo.shop.svc.cluster.local
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # rds outbound|443||api.example.com (42c50fb7)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|443||bank.example.com (4be23a50)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|80||echo.shop.svc.cluster.local (36c8cc61)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|81||echo.shop.svc.cluster.local (7c435428)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds outbound|443||api.example.com (567077e6)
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
        matchSubjectAltNames: [{exact: api.example.com}]
    sni: api.example.com
--- # cds outbound|443||bank.example.com (b49597a4)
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
        matchSubjectAltNames: [{exact: pay.example.com}]
    sni: pay.example.com
--- # cds outbound|80||echo.shop.svc.cluster.local (fe7ca042)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
transportSocket:
  name: envoy.transport_sockets.tls
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    commonTlsContext:
      tlsCertificateProviderInstance: {instanceName: default, certificateName: default}
      validationContext:
        caCertificateProviderInstance: {instanceName: default, certificateName: ROOTCA}
        matchSubjectAltNames:
          - {exact: 'spiffe://example.com/ns/shop/sa/echo'}
          - {exact: 'spiffe://old.example.com/ns/shop/sa/echo'}
    sni: outbound_.80_._.echo.shop.svc.cluster.local
--- # cds outbound|81||echo.shop.svc.cluster.local (17ea1c6b)
name: outbound|81||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|81||echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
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
