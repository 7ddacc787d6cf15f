--- # lds 0.0.0.0_443 (fc23ce3b)
name: 0.0.0.0_443
address: {socketAddress: {address: 0.0.0.0, portValue: 443}}
filterChains:
  - filterChainMatch: {serverNames: [old.example.com]}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: outbound|9000||web.shop.svc.cluster.local
          cluster: outbound|9000||web.shop.svc.cluster.local
  - filterChainMatch: {serverNames: ['*.example.com']}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: outbound|443||*.example.com
          cluster: outbound|443||*.example.com
defaultFilterChain:
  filters:
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: PassthroughCluster
        cluster: PassthroughCluster
listenerFilters:
  - name: envoy.filters.listener.tls_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
listenerFiltersTimeout: 0s
continueOnListenerFiltersTimeout: true
trafficDirection: OUTBOUND
bindToPort: false
--- # lds 0.0.0.0_80 (747ee1be)
name: 0.0.0.0_80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filterChainMatch: {transportProtocol: raw_buffer, applicationProtocols: [http/1.0, http/1.1, h2c]}
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: outbound_0.0.0.0_80
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: "80"
          httpFilters:
            - name: envoy.filters.http.cors
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}
            - name: envoy.filters.http.fault
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          streamIdleTimeout: 0s
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
defaultFilterChain:
  filters:
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: PassthroughCluster
        cluster: PassthroughCluster
listenerFilters:
  - name: envoy.filters.listener.http_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
listenerFiltersTimeout: 0s
continueOnListenerFiltersTimeout: true
trafficDirection: OUTBOUND
bindToPort: false
--- # lds 10.96.0.1_9000 (3d42cb6a)
name: 10.96.0.1_9000
address: {socketAddress: {address: 10.96.0.1, portValue: 9000}}
defaultFilterChain:
  filters:
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: outbound|9000||web.shop.svc.cluster.local
        cluster: outbound|9000||web.shop.svc.cluster.local
trafficDirection: OUTBOUND
bindToPort: false
--- # lds virtualInbound (270524f0)
name: virtualInbound
address: {socketAddress: {address: 0.0.0.0, portValue: 15006}}
filterChains:
  - filterChainMatch: {destinationPort: 15006}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: BlackHoleCluster
          cluster: BlackHoleCluster
    name: loop-guard
  - filterChainMatch: {transportProtocol: tls, applicationProtocols: [istio]}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: InboundPassthroughCluster
          cluster: InboundPassthroughCluster
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMinimumProtocolVersion: TLSv1_2}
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
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [h2, http/1.1]
        requireClientCertificate: true
    name: 0-mesh
  - filterChainMatch:
      transportProtocol: tls
      applicationProtocols: [istio-http/1.0, istio-http/1.1, istio-h2]
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound_0
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: inbound|0||
          httpFilters:
            - name: envoy.filters.http.rbac.AUDIT
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac.DENY
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_deny_
            - name: envoy.filters.http.rbac
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_allow_
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          serverName: istio-envoy
          streamIdleTimeout: 0s
          forwardClientCertDetails: APPEND_FORWARD
          setCurrentClientCertDetails: {subject: true, dns: true, uri: true}
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMinimumProtocolVersion: TLSv1_2}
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
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [h2, http/1.1]
        requireClientCertificate: true
    name: 0-mesh-http
  - filterChainMatch: {transportProtocol: raw_buffer}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: InboundPassthroughCluster
          cluster: InboundPassthroughCluster
    name: 0-plaintext
  - filterChainMatch: {transportProtocol: raw_buffer, applicationProtocols: [http/1.0, http/1.1, h2c]}
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound_0
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: inbound|0||
          httpFilters:
            - name: envoy.filters.http.rbac.AUDIT
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac.DENY
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_deny_
            - name: envoy.filters.http.rbac
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_allow_
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          serverName: istio-envoy
          streamIdleTimeout: 0s
          forwardClientCertDetails: APPEND_FORWARD
          setCurrentClientCertDetails: {subject: true, dns: true, uri: true}
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
    name: 0-plaintext-http
  - filterChainMatch: {transportProtocol: tls}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: InboundPassthroughCluster
          cluster: InboundPassthroughCluster
    name: 0-own-tls
  - filterChainMatch: {destinationPort: 8080, transportProtocol: tls, applicationProtocols: [istio]}
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound_8080
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: inbound|8080||
          httpFilters:
            - name: envoy.filters.http.rbac.AUDIT
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac.DENY
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_deny_
            - name: envoy.filters.http.rbac
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_allow_
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          serverName: istio-envoy
          streamIdleTimeout: 0s
          forwardClientCertDetails: APPEND_FORWARD
          setCurrentClientCertDetails: {subject: true, dns: true, uri: true}
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMinimumProtocolVersion: TLSv1_2}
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
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [h2, http/1.1]
        requireClientCertificate: true
    name: 8080-mesh
  - filterChainMatch: {destinationPort: 8080, transportProtocol: raw_buffer}
    filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound_8080
          rds:
            configSource: {ads: {}, initialFetchTimeout: 0s, resourceApiVersion: V3}
            routeConfigName: inbound|8080||
          httpFilters:
            - name: envoy.filters.http.rbac.AUDIT
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac.DENY
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_deny_
            - name: envoy.filters.http.rbac
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                rules: {}
                shadowRulesStatPrefix: istio_dry_run_allow_
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          httpProtocolOptions: {acceptHttp10: true}
          serverName: istio-envoy
          streamIdleTimeout: 0s
          forwardClientCertDetails: APPEND_FORWARD
          setCurrentClientCertDetails: {subject: true, dns: true, uri: true}
          upgradeConfigs: [{upgradeType: websocket}]
          normalizePath: true
          pathWithEscapedSlashesAction: KEEP_UNCHANGED
    name: 8080-plaintext
  - filterChainMatch: {destinationPort: 9000, transportProtocol: tls, applicationProtocols: [istio]}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: inbound|9000||
          cluster: inbound|9000||
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMinimumProtocolVersion: TLSv1_2}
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
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [h2, http/1.1]
        requireClientCertificate: true
    name: 9000-mesh
  - filterChainMatch: {destinationPort: 9000, transportProtocol: tls}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: inbound|9000||
          cluster: inbound|9000||
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsParams: {tlsMinimumProtocolVersion: TLSv1_2}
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
              matchTypedSubjectAltNames: [{sanType: URI, matcher: {prefix: 'spiffe://cluster.local/'}}]
            validationContextSdsSecretConfig:
              name: ROOTCA
              sdsConfig:
                apiConfigSource:
                  apiType: GRPC
                  transportApiVersion: V3
                  grpcServices: [{envoyGrpc: {clusterName: sds-grpc}}]
                  setNodeOnFirstMessageOnly: true
                resourceApiVersion: V3
          alpnProtocols: [h2, http/1.1]
        requireClientCertificate: true
    name: 9000-strict
listenerFilters:
  - name: envoy.filters.listener.original_dst
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
  - name: envoy.filters.listener.tls_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
  - name: envoy.filters.listener.http_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
    filterDisabled:
      orMatch:
        rules:
          - {destinationPortRange: {start: 8080, end: 8081}}
          - {destinationPortRange: {start: 9000, end: 9001}}
listenerFiltersTimeout: 1s
continueOnListenerFiltersTimeout: true
trafficDirection: INBOUND
--- # lds virtualOutbound (013ab06f)
name: virtualOutbound
address: {socketAddress: {address: 0.0.0.0, portValue: 15001}}
filterChains:
  - filterChainMatch: {destinationPort: 15001}
    filters:
      - name: envoy.filters.network.tcp_proxy
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          statPrefix: BlackHoleCluster
          cluster: BlackHoleCluster
    name: loop-guard
useOriginalDst: true
defaultFilterChain:
  filters:
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: PassthroughCluster
        cluster: PassthroughCluster
trafficDirection: OUTBOUND
--- # rds 80 (1ad9a7a5)
name: "80"
virtualHosts:
  - name: allow_any
    domains: ['*']
    routes:
      - name: allow_any
        match: {prefix: /, caseSensitive: true}
        route: {cluster: PassthroughCluster, timeout: 0s}
  - name: web.shop.svc.cluster.local:80
    domains:
      - 10.96.0.1
      - store.bank
      - store.bank.svc
      - store.bank.svc.cluster.local
      - store.bank.svc.cluster.local.
      - web
      - web.shop
      - web.shop.svc
      - web.shop.svc.cluster.local
      - web.shop.svc.cluster.local.
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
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
--- # rds inbound|0|| (d0ba4d8c)
name: inbound|0||
virtualHosts:
  - name: inbound|0||
    domains: ['*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: InboundPassthroughCluster
          timeout: 0s
          retryPolicy: {retryOn: reset-before-request, numRetries: 2}
    requestHeadersToRemove: [x-envoy-peer-metadata, x-envoy-peer-metadata-id]
    typedPerFilterConfig:
      envoy.filters.http.rbac: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
      envoy.filters.http.rbac.AUDIT: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
      envoy.filters.http.rbac.DENY: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
--- # rds inbound|8080|| (73572f8f)
name: inbound|8080||
virtualHosts:
  - name: inbound|8080||
    domains: ['*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: inbound|8080||
          timeout: 0s
          retryPolicy: {retryOn: reset-before-request, numRetries: 2}
    requestHeadersToRemove: [x-envoy-peer-metadata, x-envoy-peer-metadata-id]
    typedPerFilterConfig:
      envoy.filters.http.rbac: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
      envoy.filters.http.rbac.AUDIT: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
      envoy.filters.http.rbac.DENY: {'@type': type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}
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
--- # cds InboundPassthroughCluster (19e19410)
name: InboundPassthroughCluster
type: ORIGINAL_DST
connectTimeout: 10s
lbPolicy: CLUSTER_PROVIDED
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
cleanupInterval: 60s
upstreamBindConfig: {sourceAddress: {address: 127.0.0.6, portValue: 0}}
metadata:
  filterMetadata:
    pilotd: {host: InboundPassthroughCluster, name: InboundPassthroughCluster, namespace: unknown}
--- # cds PassthroughCluster (461e9370)
name: PassthroughCluster
type: ORIGINAL_DST
connectTimeout: 10s
lbPolicy: CLUSTER_PROVIDED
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
cleanupInterval: 60s
metadata:
  filterMetadata: {pilotd: {host: PassthroughCluster, name: PassthroughCluster, namespace: unknown}}
--- # cds inbound|8080|| (eb85e59f)
name: inbound|8080||
type: ORIGINAL_DST
connectTimeout: 10s
lbPolicy: CLUSTER_PROVIDED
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
cleanupInterval: 60s
upstreamBindConfig: {sourceAddress: {address: 127.0.0.6, portValue: 0}}
metadata:
  filterMetadata: {pilotd: {host: web.shop.svc.cluster.local, name: web, namespace: shop}}
--- # cds inbound|9000|| (c51a6023)
name: inbound|9000||
type: ORIGINAL_DST
connectTimeout: 10s
lbPolicy: CLUSTER_PROVIDED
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
cleanupInterval: 60s
upstreamBindConfig: {sourceAddress: {address: 127.0.0.6, portValue: 0}}
metadata:
  filterMetadata: {pilotd: {host: web.shop.svc.cluster.local, name: web, namespace: shop}}
--- # cds outbound|443||*.example.com (d2ac8cc5)
name: outbound|443||*.example.com
type: ORIGINAL_DST
connectTimeout: 10s
lbPolicy: CLUSTER_PROVIDED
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
cleanupInterval: 60s
metadata: {filterMetadata: {pilotd: {host: '*.example.com', name: '*.example.com', namespace: shop}}}
--- # cds outbound|80||web.shop.svc.cluster.local (d38ccb36)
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
              matchTypedSubjectAltNames:
                - {sanType: URI, matcher: {prefix: 'spiffe://cluster.local/ns/shop/sa/'}}
                - {sanType: URI, matcher: {exact: 'spiffe://cluster.local/ns/shop/sa/web'}}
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
--- # cds outbound|9000||web.shop.svc.cluster.local (970c9e33)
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
              matchTypedSubjectAltNames:
                - {sanType: URI, matcher: {prefix: 'spiffe://cluster.local/ns/shop/sa/'}}
                - {sanType: URI, matcher: {exact: 'spiffe://cluster.local/ns/shop/sa/web'}}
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
        sni: outbound_.9000_._.web.shop.svc.cluster.local
name: outbound|9000||web.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|9000||web.shop.svc.cluster.local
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
--- # eds outbound|80||web.shop.svc.cluster.local (1e8d3dee)
clusterName: outbound|80||web.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.1.0.1, portValue: 8080}}}
        healthStatus: HEALTHY
        metadata: {filterMetadata: {envoy.transport_socket_match: {tlsMode: istio}}}
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.1.0.2, portValue: 8080}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 2
--- # eds outbound|9000||web.shop.svc.cluster.local (602ecab3)
clusterName: outbound|9000||web.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.1.0.1, portValue: 9000}}}
        healthStatus: HEALTHY
        metadata: {filterMetadata: {envoy.transport_socket_match: {tlsMode: istio}}}
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.1.0.2, portValue: 9000}}}
        healthStatus: HEALTHY
        metadata: {filterMetadata: {envoy.transport_socket_match: {tlsMode: istio}}}
        loadBalancingWeight: 1
    loadBalancingWeight: 2
