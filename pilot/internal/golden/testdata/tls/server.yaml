--- # lds xds.istio.io/grpc/lds/inbound/0.0.0.0:80 (1fe5ce5b)
name: xds.istio.io/grpc/lds/inbound/0.0.0.0:80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|80|rbac|}
          httpFilters:
            - name: envoy.filters.http.rbac.DENY
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    transportSocket:
      name: envoy.transport_sockets.tls
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        commonTlsContext:
          tlsCertificateProviderInstance: {instanceName: default, certificateName: default}
          validationContext: {caCertificateProviderInstance: {instanceName: default, certificateName: ROOTCA}}
        requireClientCertificate: true
    name: inbound-mtls
trafficDirection: INBOUND
--- # lds xds.istio.io/grpc/lds/inbound/[::]:81 (4e230e23)
name: xds.istio.io/grpc/lds/inbound/[::]:81
address: {socketAddress: {address: '::', portValue: 81}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|81|rbac|}
          httpFilters:
            - name: envoy.filters.http.rbac.DENY
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.rbac
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {}}
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    name: inbound-plaintext
trafficDirection: INBOUND
--- # rds inbound|80|rbac| (b13eeef6)
name: inbound|80|rbac|
virtualHosts:
  - name: inbound
    domains: ['*']
    routes:
      - match: {prefix: /, caseSensitive: true}
        nonForwardingAction: {}
        typedPerFilterConfig:
          envoy.filters.http.rbac:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac:
              rules: {policies: {allow-all: {permissions: [{any: true}], principals: [{any: true}]}}}
          envoy.filters.http.rbac.DENY:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac:
              rules:
                action: DENY
                policies:
                  plaintext:
                    permissions: [{any: true}]
                    principals: [{notId: {authenticated: {principalName: {safeRegex: {regex: .+}}}}}]
--- # rds inbound|81|rbac| (27d59982)
name: inbound|81|rbac|
virtualHosts:
  - name: inbound
    domains: ['*']
    routes:
      - match: {prefix: /, caseSensitive: true}
        nonForwardingAction: {}
        typedPerFilterConfig:
          envoy.filters.http.rbac:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac:
              rules: {policies: {allow-all: {permissions: [{any: true}], principals: [{any: true}]}}}
          envoy.filters.http.rbac.DENY:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
            rbac: {rules: {action: DENY}}
