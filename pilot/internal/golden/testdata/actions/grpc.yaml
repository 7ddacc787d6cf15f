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
--- # rds outbound|80||echo.shop.svc.cluster.local (12279b2e)
name: outbound|80||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - match: {prefix: /retry, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 2s
          retryPolicy:
            retryOn: cancelled,deadline-exceeded,internal,resource-exhausted,unavailable
            numRetries: 4
            retryBackOff: {baseInterval: 0.050s}
          maxStreamDuration: {maxStreamDuration: 2s}
      - match: {prefix: /once, caseSensitive: true}
        route: {cluster: outbound|80||echo.shop.svc.cluster.local, timeout: 0s}
      - match: {prefix: /fault, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
        typedPerFilterConfig:
          envoy.filters.http.fault:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            delay: {fixedDelay: 1s, percentage: {numerator: 100000, denominator: MILLION}}
            abort: {grpcStatus: 14, percentage: {numerator: 5000, denominator: MILLION}}
      - match: {prefix: /old, caseSensitive: true}
        route:
          cluster: BlackHoleCluster
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
        typedPerFilterConfig:
          envoy.filters.http.fault:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            abort: {httpStatus: 503, percentage: {numerator: 1000000, denominator: MILLION}}
      - match: {prefix: /gone, caseSensitive: true}
        route:
          cluster: BlackHoleCluster
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
        typedPerFilterConfig:
          envoy.filters.http.fault:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            abort: {httpStatus: 410, percentage: {numerator: 1000000, denominator: MILLION}}
      - match: {prefix: /v1/, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /user/, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /headers, caseSensitive: true}
        route:
          weightedClusters:
            clusters:
              - {name: outbound|80||echo.shop.svc.cluster.local, weight: 9}
              - {name: outbound|80||shadow.shop.svc.cluster.local, weight: 1}
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /mirror, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /cors, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /unusable, caseSensitive: true}
        route:
          cluster: BlackHoleCluster
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
        typedPerFilterConfig:
          envoy.filters.http.fault:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            abort: {httpStatus: 503, percentage: {numerator: 1000000, denominator: MILLION}}
      - match: {prefix: /nowhere, caseSensitive: true}
        route:
          weightedClusters:
            clusters:
              - {name: outbound|80||echo.shop.svc.cluster.local, weight: 1}
              - {name: BlackHoleCluster, weight: 1}
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds BlackHoleCluster (ad9577fa)
name: BlackHoleCluster
type: EDS
edsClusterConfig: {edsConfig: {ads: {}, resourceApiVersion: V3}, serviceName: BlackHoleCluster}
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||echo.shop.svc.cluster.local (590f4ddb)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||shadow.shop.svc.cluster.local (0479eaf4)
name: outbound|80||shadow.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||shadow.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # eds BlackHoleCluster (630f370f)
{clusterName: BlackHoleCluster}
--- # eds outbound|80||echo.shop.svc.cluster.local (78124551)
{clusterName: outbound|80||echo.shop.svc.cluster.local}
--- # eds outbound|80||shadow.shop.svc.cluster.local (b40dd039)
{clusterName: outbound|80||shadow.shop.svc.cluster.local}
