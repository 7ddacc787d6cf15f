--- # lds xds.istio.io/grpc/lds/inbound/0.0.0.0:80 (ed9c0b25)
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
    name: inbound-plaintext
trafficDirection: INBOUND
--- # rds inbound|80|rbac| (72287169)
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
            rbac: {rules: {action: DENY}}
