--- # rds outbound|80||echo.shop.svc.cluster.local (ecf1405b)
name: outbound|80||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - match: {prefix: /least, caseSensitive: true}
        route:
          cluster: outbound|80|least|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
      - match: {prefix: /header, caseSensitive: true}
        route:
          cluster: outbound|80|header|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,connect-failure,refused-stream,unavailable', numRetries: 2}
          hashPolicy: [{header: {headerName: x-user}}]
      - match: {prefix: /cookie, caseSensitive: true}
        route:
          cluster: outbound|80|cookie|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,connect-failure,refused-stream,unavailable', numRetries: 2}
          hashPolicy: [{cookie: {name: id, ttl: 0s}}]
      - match: {prefix: /load, caseSensitive: true}
        route:
          cluster: outbound|80|load|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
      - match: {prefix: /ejecting, caseSensitive: true}
        route:
          cluster: outbound|80|ejecting|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy:
            retryOn: cancelled,connect-failure,refused-stream,unavailable
            numRetries: 2
            retryHostPredicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typedConfig:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            hostSelectionRetryMaxAttempts: "5"
--- # cds outbound|80|cookie|echo.shop.svc.cluster.local (c83d4b0a)
name: outbound|80|cookie|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|cookie|echo.shop.svc.cluster.local
connectTimeout: 1s
lbPolicy: MAGLEV
circuitBreakers:
  thresholds: [{maxConnections: 10, maxPendingRequests: 4294967295, maxRequests: 100, maxRetries: 5}]
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {idleTimeout: 0s}
    explicitHttpConfig: {http2ProtocolOptions: {maxConcurrentStreams: 50}}
maglevLbConfig: {tableSize: "13"}
commonLbConfig: {}
upstreamConnectionOptions: {tcpKeepalive: {keepaliveProbes: 3, keepaliveTime: 60}}
--- # cds outbound|80|ejecting|echo.shop.svc.cluster.local (dddc9d85)
name: outbound|80|ejecting|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|ejecting|echo.shop.svc.cluster.local
connectTimeout: 10s
lbPolicy: RANDOM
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
outlierDetection:
  consecutive5xx: 3
  interval: 5s
  maxEjectionPercent: 100
  enforcingConsecutive5xx: 100
  enforcingSuccessRate: 0
  enforcingConsecutiveGatewayFailure: 0
  enforcingFailurePercentage: 0
  alwaysEjectOneHost: true
commonLbConfig: {healthyPanicThreshold: {value: 10}}
--- # cds outbound|80|header|echo.shop.svc.cluster.local (2173f16e)
name: outbound|80|header|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|header|echo.shop.svc.cluster.local
connectTimeout: 1s
lbPolicy: RING_HASH
circuitBreakers:
  thresholds: [{maxConnections: 10, maxPendingRequests: 4294967295, maxRequests: 100, maxRetries: 5}]
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {idleTimeout: 0s}
    explicitHttpConfig: {http2ProtocolOptions: {maxConcurrentStreams: 50}}
ringHashLbConfig: {minimumRingSize: "8192", maximumRingSize: "8388608"}
commonLbConfig: {}
upstreamConnectionOptions: {tcpKeepalive: {keepaliveProbes: 3, keepaliveTime: 60}}
--- # cds outbound|80|least|echo.shop.svc.cluster.local (7d0a494c)
name: outbound|80|least|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|least|echo.shop.svc.cluster.local
connectTimeout: 1s
lbPolicy: LEAST_REQUEST
circuitBreakers:
  thresholds: [{maxConnections: 10, maxPendingRequests: 4294967295, maxRequests: 100, maxRetries: 5}]
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {idleTimeout: 0s}
    explicitHttpConfig: {http2ProtocolOptions: {maxConcurrentStreams: 50}}
leastRequestLbConfig: {slowStartConfig: {slowStartWindow: 30s, minWeightPercent: {value: 5}}}
commonLbConfig: {}
upstreamConnectionOptions: {tcpKeepalive: {keepaliveProbes: 3, keepaliveTime: 60}}
--- # cds outbound|80|load|echo.shop.svc.cluster.local (f838558b)
name: outbound|80|load|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|load|echo.shop.svc.cluster.local
connectTimeout: 1s
circuitBreakers:
  thresholds: [{maxConnections: 10, maxPendingRequests: 4294967295, maxRequests: 100, maxRetries: 5}]
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {idleTimeout: 0s}
    explicitHttpConfig: {http2ProtocolOptions: {maxConcurrentStreams: 50}}
commonLbConfig: {}
upstreamConnectionOptions: {tcpKeepalive: {keepaliveProbes: 3, keepaliveTime: 60}}
loadBalancingPolicy:
  policies:
    - typedExtensionConfig:
        name: envoy.load_balancing_policies.client_side_weighted_round_robin
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.client_side_weighted_round_robin.v3.ClientSideWeightedRoundRobin
          weightUpdatePeriod: 2s
          errorUtilizationPenalty: 0.5
--- # cds outbound|80||echo.shop.svc.cluster.local (b89dd5e9)
name: outbound|80||echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||echo.shop.svc.cluster.local
connectTimeout: 1s
circuitBreakers:
  thresholds: [{maxConnections: 10, maxPendingRequests: 4294967295, maxRequests: 100, maxRetries: 5}]
typedExtensionProtocolOptions:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    commonHttpProtocolOptions: {idleTimeout: 0s}
    explicitHttpConfig: {http2ProtocolOptions: {maxConcurrentStreams: 50}}
commonLbConfig: {}
upstreamConnectionOptions: {tcpKeepalive: {keepaliveProbes: 3, keepaliveTime: 60}}
--- # eds outbound|80|cookie|echo.shop.svc.cluster.local (7626ac41)
clusterName: outbound|80|cookie|echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 3
--- # eds outbound|80|ejecting|echo.shop.svc.cluster.local (2c618690)
clusterName: outbound|80|ejecting|echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 3
--- # eds outbound|80|header|echo.shop.svc.cluster.local (ec386b97)
clusterName: outbound|80|header|echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 3
--- # eds outbound|80|least|echo.shop.svc.cluster.local (1e716211)
clusterName: outbound|80|least|echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|80|load|echo.shop.svc.cluster.local (156ae8bd)
clusterName: outbound|80|load|echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 3
--- # eds outbound|80||echo.shop.svc.cluster.local (4764a699)
clusterName: outbound|80||echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 3
