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
--- # lds echo:80 (f1c1f36a)
name: echo:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||echo.shop.svc.cluster.local|echo:80
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # rds outbound|80||echo.shop.svc.cluster.local (da1fe2d9)
name: outbound|80||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - name: path
        match: {path: /echo.Echo/Say, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: path
        match: {prefix: /Echo.Loud/, caseSensitive: false}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: path
        match: {safeRegex: {regex: /echo\.v\d+\..*}, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: x-tier, stringMatch: {prefix: gold}}
            - {name: trace, presentMatch: true}
            - {name: user, stringMatch: {exact: a}}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: debug, presentMatch: true, invertMatch: true}
            - {name: user, presentMatch: true, invertMatch: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: debug, presentMatch: true, invertMatch: true}
            - {name: user, stringMatch: {exact: b}, invertMatch: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: caller
        match: {prefix: /front, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: shadowed
        match: {prefix: /front/door, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: rest
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|80||echo.shop.svc.cluster.local|echo:80 (a0aa36a6)
name: outbound|80||echo.shop.svc.cluster.local|echo:80
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - name: path
        match: {path: /echo.Echo/Say, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: path
        match: {prefix: /Echo.Loud/, caseSensitive: false}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: path
        match: {safeRegex: {regex: /echo\.v\d+\..*}, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: x-tier, stringMatch: {prefix: gold}}
            - {name: trace, presentMatch: true}
            - {name: user, stringMatch: {exact: a}}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: debug, presentMatch: true, invertMatch: true}
            - {name: user, presentMatch: true, invertMatch: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: headers
        match:
          prefix: /
          caseSensitive: true
          headers:
            - {name: debug, presentMatch: true, invertMatch: true}
            - {name: user, stringMatch: {exact: b}, invertMatch: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: request-line
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: caller
        match: {prefix: /front, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: shadowed
        match: {prefix: /front/door, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - name: rest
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
--- # eds outbound|80||echo.shop.svc.cluster.local (78124551)
{clusterName: outbound|80||echo.shop.svc.cluster.local}
