--- # rds outbound|80||echo.shop.svc.cluster.local (45cd0389)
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
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|80||pay.bank.svc.cluster.local (050a0fb5)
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
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # cds outbound|80||echo.shop.svc.cluster.local (6fc6a97b)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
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
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
--- # cds outbound|80||pay.bank.svc.cluster.local (7319a275)
name: outbound|80||pay.bank.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||pay.bank.svc.cluster.local
connectTimeout: 10s
circuitBreakers:
  thresholds:
    - maxConnections: 4294967295
      maxPendingRequests: 4294967295
      maxRequests: 5
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
--- # eds outbound|80||echo.shop.svc.cluster.local (78124551)
{clusterName: outbound|80||echo.shop.svc.cluster.local}
--- # eds outbound|80||pay.bank.svc.cluster.local (4238ce33)
{clusterName: outbound|80||pay.bank.svc.cluster.local}
