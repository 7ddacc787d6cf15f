--- # rds outbound|80||echo.shop.svc.cluster.local (c3917d01)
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
            retryOn: 5xx,cancelled,reset,retriable-status-codes
            numRetries: 6
            perTryTimeout: 0.500s
            retryPriority:
              name: envoy.retry_priorities.previous_priorities
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.retry.priority.previous_priorities.v3.PreviousPrioritiesConfig
                updateFrequency: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
            retriableStatusCodes: [429]
            retryBackOff: {baseInterval: 0.050s}
      - match: {prefix: /once, caseSensitive: true}
        route: {cluster: outbound|80||echo.shop.svc.cluster.local, timeout: 0s}
      - match: {prefix: /fault, caseSensitive: true}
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
        typedPerFilterConfig:
          envoy.filters.http.fault:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
            delay: {fixedDelay: 1s, percentage: {numerator: 100000, denominator: MILLION}}
            abort: {grpcStatus: 14, percentage: {numerator: 5000, denominator: MILLION}}
      - match: {prefix: /old, caseSensitive: true}
        redirect:
          schemeRedirect: https
          hostRedirect: new.example.com
          pathRedirect: /new
          responseCode: PERMANENT_REDIRECT
      - match: {prefix: /gone, caseSensitive: true}
        directResponse: {status: 410, body: {inlineBytes: Z29uZQ==}}
      - match: {prefix: /v1/, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          prefixRewrite: /
          hostRewriteLiteral: v1.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
      - match: {prefix: /user/, caseSensitive: true}
        route:
          cluster: outbound|80||echo.shop.svc.cluster.local
          regexRewrite:
            pattern: {googleRe2: {maxProgramSize: 1200000}, regex: ^/user/(\w+)$}
            substitution: /users/\1
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
      - match: {prefix: /headers, caseSensitive: true}
        route:
          weightedClusters:
            clusters:
              - {name: outbound|80||echo.shop.svc.cluster.local, weight: 9}
              - name: outbound|80||shadow.shop.svc.cluster.local
                weight: 1
                hostRewriteLiteral: shadow.example.com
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
          - header: {key: x-set, value: 100%%}
            appendAction: OVERWRITE_IF_EXISTS_OR_ADD
            keepEmptyValue: true
          - {header: {key: x-from, value: '%DOWNSTREAM_REMOTE_ADDRESS%'}, keepEmptyValue: true}
        requestHeadersToRemove: [x-secret]
        responseHeadersToAdd:
          - header: {key: x-served, value: yes}
            appendAction: OVERWRITE_IF_EXISTS_OR_ADD
            keepEmptyValue: true
      - match: {prefix: /mirror, caseSensitive: true}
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
          requestMirrorPolicies:
            - cluster: outbound|80||shadow.shop.svc.cluster.local
              runtimeFraction: {defaultValue: {numerator: 250000, denominator: MILLION}}
              traceSampled: false
              disableShadowHostSuffixAppend: true
      - match: {prefix: /cors, caseSensitive: true}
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
        typedPerFilterConfig:
          envoy.filters.http.cors:
            '@type': type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
            allowOriginStringMatch: [{exact: 'https://example.com'}]
            allowMethods: GET,POST
            allowHeaders: x-token
            maxAge: "3600"
            allowCredentials: true
            forwardNotMatchingPreflights: true
      - {match: {prefix: /unusable, caseSensitive: true}, directResponse: {status: 500}}
      - match: {prefix: /nowhere, caseSensitive: true}
        route:
          weightedClusters:
            clusters:
              - {name: outbound|80||echo.shop.svc.cluster.local, weight: 1}
              - {name: BlackHoleCluster, weight: 1}
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
maxDirectResponseBodySizeBytes: 4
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
--- # cds outbound|80||shadow.shop.svc.cluster.local (d882c2a1)
name: outbound|80||shadow.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||shadow.shop.svc.cluster.local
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
--- # eds outbound|80||echo.shop.svc.cluster.local (78124551)
{clusterName: outbound|80||echo.shop.svc.cluster.local}
--- # eds outbound|80||shadow.shop.svc.cluster.local (b40dd039)
{clusterName: outbound|80||shadow.shop.svc.cluster.local}
