--- # rds outbound|80||names.example.com (d3acdae8)
name: outbound|80||names.example.com
virtualHosts:
  - name: names.example.com:80
    domains: ['names.example.com:80', names.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||names.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|80||near.example.com (a86353a4)
name: outbound|80||near.example.com
virtualHosts:
  - name: near.example.com:80
    domains: ['near.example.com:80', near.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||near.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # rds outbound|80||spread.example.com (ca4b78f4)
name: outbound|80||spread.example.com
virtualHosts:
  - name: spread.example.com:80
    domains: ['spread.example.com:80', spread.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          cluster: outbound|80||spread.example.com
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # cds outbound|80||names.example.com (781ceb72)
name: outbound|80||names.example.com
type: STRICT_DNS
connectTimeout: 10s
loadAssignment:
  clusterName: outbound|80||names.example.com
  endpoints:
    - locality: {region: eu, zone: a}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: a.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 3
        - endpoint: {address: {socketAddress: {address: b.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 4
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
dnsLookupFamily: V4_PREFERRED
commonLbConfig: {}
--- # cds outbound|80||near.example.com (3dc67f2f)
name: outbound|80||near.example.com
type: EDS
edsClusterConfig: {edsConfig: {ads: {}, resourceApiVersion: V3}, serviceName: outbound|80||near.example.com}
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
--- # cds outbound|80||spread.example.com (cec2c7fb)
name: outbound|80||spread.example.com
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||spread.example.com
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
commonLbConfig: {localityWeightedLbConfig: {}}
--- # eds outbound|80||near.example.com (8121308b)
clusterName: outbound|80||near.example.com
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
        loadBalancingWeight: 1
    loadBalancingWeight: 1
    priority: 1
  - locality: {region: us, zone: a}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.3, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
    priority: 2
  - locality: {region: asia, zone: a}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.4, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
    priority: 3
--- # eds outbound|80||spread.example.com (400dd01b)
clusterName: outbound|80||spread.example.com
endpoints:
  - locality: {region: eu, zone: a}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 400000
  - locality: {region: eu, zone: b}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 400000
  - locality: {region: us, zone: a}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.3, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 200000
