--- # lds xds.istio.io/grpc/lds/inbound/0.0.0.0:80 (ccdcf18d)
name: xds.istio.io/grpc/lds/inbound/0.0.0.0:80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|80||}
          httpFilters:
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    name: inbound-plaintext
trafficDirection: INBOUND
--- # rds inbound|80|| (71574c1d)
name: inbound|80||
virtualHosts:
  - name: inbound
    domains: ['*']
    routes: [{match: {prefix: /, caseSensitive: true}, nonForwardingAction: {}}]
