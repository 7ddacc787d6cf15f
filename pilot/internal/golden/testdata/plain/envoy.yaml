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
--- # cds outbound|80||echo.shop.svc.cluster.local (53f753d5)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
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
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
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
