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
--- # rds outbound|80||echo.shop.svc.cluster.local (67c05d49)
name: outbound|80||echo.shop.svc.cluster.local
virtualHosts:
  - name: echo.shop.svc.cluster.local:80
    domains: ['echo.shop.svc.cluster.local:80', echo.shop.svc.cluster.local, '*']
    routes:
      - match: {prefix: /least, caseSensitive: true}
        route:
          cluster: outbound|80|least|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /header, caseSensitive: true}
        route:
          cluster: outbound|80|header|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
          hashPolicy: [{header: {headerName: x-user}}]
      - match: {prefix: /cookie, caseSensitive: true}
        route:
          cluster: outbound|80|cookie|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /load, caseSensitive: true}
        route:
          cluster: outbound|80|load|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /ejecting, caseSensitive: true}
        route:
          cluster: outbound|80|ejecting|echo.shop.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds outbound|80|cookie|echo.shop.svc.cluster.local (3bb040e6)
name: outbound|80|cookie|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|cookie|echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 100}]}
--- # cds outbound|80|ejecting|echo.shop.svc.cluster.local (a576b653)
name: outbound|80|ejecting|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|ejecting|echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
outlierDetection:
  interval: 5s
  maxEjectionPercent: 50
  enforcingSuccessRate: 0
  failurePercentageThreshold: 85
  enforcingFailurePercentage: 100
  failurePercentageMinimumHosts: 1
  failurePercentageRequestVolume: 3
--- # cds outbound|80|header|echo.shop.svc.cluster.local (5e40e7fc)
name: outbound|80|header|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|header|echo.shop.svc.cluster.local
lbPolicy: RING_HASH
circuitBreakers: {thresholds: [{maxRequests: 100}]}
ringHashLbConfig: {minimumRingSize: "8192", maximumRingSize: "8388608"}
--- # cds outbound|80|least|echo.shop.svc.cluster.local (4cb81b5b)
name: outbound|80|least|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|least|echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 100}]}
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
--- # cds outbound|80|load|echo.shop.svc.cluster.local (52d989c2)
name: outbound|80|load|echo.shop.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80|load|echo.shop.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 100}]}
loadBalancingPolicy:
  policies:
    - typedExtensionConfig:
        name: envoy.load_balancing_policies.wrr_locality
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.wrr_locality.v3.WrrLocality
          endpointPickingPolicy:
            policies:
              - typedExtensionConfig:
                  name: envoy.load_balancing_policies.client_side_weighted_round_robin
                  typedConfig:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.client_side_weighted_round_robin.v3.ClientSideWeightedRoundRobin
                    weightUpdatePeriod: 2s
                    errorUtilizationPenalty: 0.5
              - typedExtensionConfig:
                  name: envoy.load_balancing_policies.round_robin
                  typedConfig:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.round_robin.v3.RoundRobin
--- # eds outbound|80|cookie|echo.shop.svc.cluster.local (ab3031f4)
clusterName: outbound|80|cookie|echo.shop.svc.cluster.local
endpoints:
  - locality: {subZone: ~weight-1}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
  - locality: {subZone: ~weight-2}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 2
--- # eds outbound|80|ejecting|echo.shop.svc.cluster.local (ae111531)
clusterName: outbound|80|ejecting|echo.shop.svc.cluster.local
endpoints:
  - locality: {subZone: ~weight-1}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.1, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
  - locality: {subZone: ~weight-2}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 10.0.0.2, portValue: 80}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 2
    loadBalancingWeight: 2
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
