--- # rds outbound|80||front.example.com (dbce6345)
name: outbound|80||front.example.com
virtualHosts:
  - name: front.example.com:80
    domains: ['front.example.com:80', front.example.com, '*']
    routes:
      - match: {prefix: /pay/card, caseSensitive: true, headers: [{name: user, presentMatch: true}]}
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
        requestHeadersToAdd:
          - header: {key: x-front, value: yes}
            appendAction: OVERWRITE_IF_EXISTS_OR_ADD
            keepEmptyValue: true
      - match: {prefix: /pay, caseSensitive: true, headers: [{name: user, presentMatch: true}]}
        route:
          cluster: outbound|80||pay.bank.svc.cluster.local
          timeout: 3s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
        requestHeadersToAdd:
          - header: {key: x-front, value: yes}
            appendAction: OVERWRITE_IF_EXISTS_OR_ADD
            keepEmptyValue: true
      - match: {prefix: /ship, caseSensitive: true}
        route:
          cluster: BlackHoleCluster
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # cds outbound|80||pay.bank.svc.cluster.local (6f7c45e6)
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
      maxRequests: 4294967295
      maxRetries: 4294967295
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {}
    explicitHttpConfig: {http2ProtocolOptions: {}}
commonLbConfig: {}
--- # eds outbound|80||pay.bank.svc.cluster.local (4238ce33)
{clusterName: outbound|80||pay.bank.svc.cluster.local}
