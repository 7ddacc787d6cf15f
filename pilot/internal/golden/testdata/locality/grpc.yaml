--- # lds names.example.com:80 (b8d51e7b)
name: names.example.com:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||names.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # lds near.example.com:80 (a82f811f)
name: near.example.com:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||near.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # lds spread.example.com:80 (d445c810)
name: spread.example.com:80
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||spread.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # rds outbound|80||names.example.com (54bb6a02)
name: outbound|80||names.example.com
virtualHosts:
  - name: names.example.com:80
    domains: ['names.example.com:80', names.example.com, '*']
    routes:
      - name: default
        match: {prefix: /, caseSensitive: true}
        route:
          weightedClusters:
            clusters:
              - {name: outbound|80||names.example.com, weight: 75000000}
              - {name: 'outbound|80||names.example.com|first/b.example.com:80', weight: 25000000}
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|80||near.example.com (7da74481)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # rds outbound|80||spread.example.com (4da3c614)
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
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds outbound|80||names.example.com (d82aa3d2)
name: outbound|80||names.example.com
clusterType:
  name: envoy.clusters.aggregate
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
    clusters:
      - outbound|80||names.example.com|a.example.com:80
      - outbound|80||names.example.com|b.example.com:80
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||names.example.com|first/b.example.com:80 (272ee81d)
name: outbound|80||names.example.com|first/b.example.com:80
clusterType:
  name: envoy.clusters.aggregate
  typedConfig:
    '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
    clusters:
      - outbound|80||names.example.com|first/b.example.com:80/b.example.com:80
      - outbound|80||names.example.com|first/b.example.com:80/a.example.com:80
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||near.example.com (07f024f6)
name: outbound|80||near.example.com
type: EDS
edsClusterConfig: {edsConfig: {ads: {}, resourceApiVersion: V3}, serviceName: outbound|80||near.example.com}
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||spread.example.com (15d15ebd)
name: outbound|80||spread.example.com
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||spread.example.com
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||names.example.com|a.example.com:80 (09bae76c)
name: outbound|80||names.example.com|a.example.com:80
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|80||names.example.com|a.example.com:80
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: a.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||names.example.com|b.example.com:80 (48ad0447)
name: outbound|80||names.example.com|b.example.com:80
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|80||names.example.com|b.example.com:80
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: b.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||names.example.com|first/b.example.com:80/a.example.com:80 (2b08c2ac)
name: outbound|80||names.example.com|first/b.example.com:80/a.example.com:80
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|80||names.example.com|first/b.example.com:80/a.example.com:80
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: a.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||names.example.com|first/b.example.com:80/b.example.com:80 (75502d4f)
name: outbound|80||names.example.com|first/b.example.com:80/b.example.com:80
type: LOGICAL_DNS
loadAssignment:
  clusterName: outbound|80||names.example.com|first/b.example.com:80/b.example.com:80
  endpoints:
    - locality: {}
      lbEndpoints:
        - endpoint: {address: {socketAddress: {address: b.example.com, portValue: 80}}}
          healthStatus: HEALTHY
          loadBalancingWeight: 1
      loadBalancingWeight: 1
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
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
