--- # lds xds.istio.io/grpc/lds/inbound/0.0.0.0:80 (fe0be50f)
name: xds.istio.io/grpc/lds/inbound/0.0.0.0:80
address: {socketAddress: {address: 0.0.0.0, portValue: 80}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|80|mtls|}
          httpFilters:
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
--- # lds xds.istio.io/grpc/lds/inbound/[::]:81 (b9f5659b)
name: xds.istio.io/grpc/lds/inbound/[::]:81
address: {socketAddress: {address: '::', portValue: 81}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: inbound
          rds: {configSource: {ads: {}, resourceApiVersion: V3}, routeConfigName: inbound|81||}
          httpFilters:
            - name: envoy.filters.http.router
              typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    name: inbound-plaintext
trafficDirection: INBOUND
--- # rds inbound|80|mtls| (4eccae51)
name: inbound|80|mtls|
virtualHosts:
  - name: inbound
    domains: ['*']
    routes: [{match: {prefix: /, caseSensitive: true}, nonForwardingAction: {}}]
--- # rds inbound|81|| (150667a8)
name: inbound|81||
virtualHosts:
  - name: inbound
    domains: ['*']
    routes: [{match: {prefix: /, caseSensitive: true}, nonForwardingAction: {}}]
