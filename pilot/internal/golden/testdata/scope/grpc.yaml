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
--- # lds pay.bank:80 (98e45b39)
name: pay.bank:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||pay.bank.svc.cluster.local
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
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
--- # rds outbound|80||pay.bank.svc.cluster.local (42d4b909)
name: outbound|80||pay.bank.svc.cluster.local
virtualHosts:
  - name: pay.bank.svc.cluster.local:80
    domains: ['pay.bank.svc.cluster.local:80', pay.bank.svc.cluster.local, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||pay.bank.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds outbound|80||echo.shop.svc.cluster.local (73c3d00a)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
loadBalancingPolicy:
  policies:
    - typedExtensionConfig:
        name: envoy.load_balancing_policies.wrr_locality
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.wrr_locality.v3.WrrLocality
          endpointPickingPolicy:
            policies:
              - typedExtensionConfig:
                  name: envoy.load_balancing_policies.least_request
                  typedConfig:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.least_request.v3.LeastRequest
              - typedExtensionConfig:
                  name: envoy.load_balancing_policies.round_robin
                  typedConfig:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.round_robin.v3.RoundRobin
--- # cds outbound|80||pay.bank.svc.cluster.local (b982cfdb)
name: outbound|80||pay.bank.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||pay.bank.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 5}]}
--- # eds outbound|80||echo.shop.svc.cluster.local (78124551)
{clusterName: outbound|80||echo.shop.svc.cluster.local}
--- # eds outbound|80||pay.bank.svc.cluster.local (4238ce33)
{clusterName: outbound|80||pay.bank.svc.cluster.local}
