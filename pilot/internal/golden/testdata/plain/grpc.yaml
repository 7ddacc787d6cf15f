--- # lds echo (baf72465)
name: echo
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
--- # lds echo.shop.svc.cluster.local:80 (595a7547)
name: echo.shop.svc.cluster.local:80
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
--- # lds echo.shop:80 (0f2e5dc9)
name: echo.shop:80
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
--- # cds outbound|80||echo.shop.svc.cluster.local (590f4ddb)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # eds outbound|80||echo.shop.svc.cluster.local (64ddf4b7)
clusterName: outbound|80||echo.shop.svc.cluster.local
endpoints:
  - locality: {region: eu, zone: a}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
  - locality: {region: eu, zone: b}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 3
    loadBalancingWeight: 3
