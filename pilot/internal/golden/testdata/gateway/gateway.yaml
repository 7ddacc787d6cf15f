--- # lds 0.0.0.0_443 (0bc5e233)
name: 0.0.0.0_443
address: {socketAddress: {address: 0.0.0.0, portValue: 443}}
filterChains:
  - filterChainMatch: {serverNames: [pay.example.com]}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: outbound|443||web.shop.svc.cluster.local
          cluster: outbound|443||web.shop.svc.cluster.local
perConnectionBufferLimitBytes: 32768
listenerFilters:
  - name: envoy.filters.listener.tls_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
listenerFiltersTimeout: 15s
trafficDirection: OUTBOUND
--- # lds 0.0.0.0_80 (0cfec801)
name: 0.0.0.0_80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filterChainMatch: {}
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: outbound_0.0.0.0_80
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: http.80
          httpFilters:
            - name: envoy.filters.http.cors
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}
            - name: envoy.filters.http.fault
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          http2ProtocolOptions: {maxConcurrentStreams: 100, initialStreamWindowSize: 65536}
          serverName: istio-envoy
          streamIdleTimeout: 0s
          requestHeadersTimeout: 60s
          useRemoteAddress: true
          forwardClientCertDetails: SANITIZE_SET
          setCurrentClientCertDetails: {subject: true, cert: true, dns: true, uri: true}
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
perConnectionBufferLimitBytes: 32768
trafficDirection: OUTBOUND
--- # rds http.80 (7d2ec9e7)
name: http.80
virtualHosts:
  - name: pay.example.com:80
    domains: [pay.example.com]
    requireTls: ALL
    includeRequestAttemptCount: true
  - name: shop.example.com:80
    domains: [shop.example.com]
    routes:
      - match: {prefix: /cart, caseSensitive: true}
        route:
          cluster: outbound|80||web.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
    includeRequestAttemptCount: true
ignorePortInHostMatching: true
--- # cds BlackHoleCluster (993567fa)
name: BlackHoleCluster
type: STATIC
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
    useDownstreamProtocolConfig: {httpProtocolOptions: {}, http2ProtocolOptions: {}}
metadata:
  filterMetadata: {pilotd: {host: BlackHoleCluster, name: BlackHoleCluster, namespace: unknown}}
--- # cds outbound|443||web.shop.svc.cluster.local (d890f551)
transportSocketMatches:
  - name: tlsMode-istio
    match: {tlsMode: istio}
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMaximumProtocolVersion: TLSv1_3}
          tlsCertificateSdsSecretConfigs:
            - name: default
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          combinedValidationContext:
            defaultValidationContext:
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/ns/shop/sa/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [istio]
        sni: outbound_.443_._.web.shop.svc.cluster.local
name: outbound|443||web.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|443||web.shop.svc.cluster.local
connectTimeout: 10s
lbPolicy: LEAST_REQUEST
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
    explicitHttpConfig: {httpProtocolOptions: {}}
commonLbConfig: {}
metadata:
  filterMetadata: {pilotd: {host: web.shop.svc.cluster.local, name: web, namespace: shop}}
--- # cds outbound|80||web.shop.svc.cluster.local (ff8e5ecd)
transportSocketMatches:
  - name: tlsMode-istio
    match: {tlsMode: istio}
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMaximumProtocolVersion: TLSv1_3}
          tlsCertificateSdsSecretConfigs:
            - name: default
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          combinedValidationContext:
            defaultValidationContext:
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/ns/shop/sa/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [istio-http/1.1, istio]
        sni: outbound_.80_._.web.shop.svc.cluster.local
name: outbound|80||web.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||web.shop.svc.cluster.local
connectTimeout: 10s
lbPolicy: LEAST_REQUEST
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
    explicitHttpConfig: {httpProtocolOptions: {}}
commonLbConfig: {}
metadata:
  filterMetadata: {pilotd: {host: web.shop.svc.cluster.local, name: web, namespace: shop}}
--- # eds outbound|443||web.shop.svc.cluster.local (81e16fda)
clusterName: outbound|443||web.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.1.0.1, portValue: 443}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|80||web.shop.svc.cluster.local (355ee70d)
clusterName: outbound|80||web.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.1.0.1, portValue: 8080}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
