--- # lds front.example.com (dfc2693a)
name: front.example.com
apiListener:
  apiListener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    statPrefix: outbound
    rds:
      configSource: {ads: {}, resourceApiVersion: V3}
      routeConfigName: outbound|80||front.example.com
    httpFilters:
      - name: envoy.filters.http.fault
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault}
      - name: envoy.filters.http.router
        typedConfig: {'@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
--- # rds outbound|80||front.example.com (42c4e79c)
name: outbound|80||front.example.com
virtualHosts:
  - name: front.example.com:80
    domains: ['front.example.com:80', front.example.com, '*']
    routes:
      - match: {prefix: /pay/card, caseSensitive: true, headers: [{name: user, presentMatch: true}]}
        route:
          cluster: outbound|80||pay.bank.svc.cluster.local
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
      - match: {prefix: /pay, caseSensitive: true, headers: [{name: user, presentMatch: true}]}
        route:
          cluster: outbound|80||pay.bank.svc.cluster.local
          timeout: 3s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
          maxStreamDuration: {maxStreamDuration: 3s}
      - match: {prefix: /ship, caseSensitive: true}
        route:
          cluster: BlackHoleCluster
          timeout: 0s
          retryPolicy: {retryOn: 'cancelled,unavailable', numRetries: 2}
--- # cds BlackHoleCluster (ad9577fa)
name: BlackHoleCluster
type: EDS
edsClusterConfig: {edsConfig: {ads: {}, resourceApiVersion: V3}, serviceName: BlackHoleCluster}
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # cds outbound|80||pay.bank.svc.cluster.local (54a8c332)
name: outbound|80||pay.bank.svc.cluster.local
type: EDS
edsClusterConfig:
  edsConfig: {ads: {}, resourceApiVersion: V3}
  serviceName: outbound|80||pay.bank.svc.cluster.local
circuitBreakers: {thresholds: [{maxRequests: 2147483647}]}
--- # eds BlackHoleCluster (630f370f)
{clusterName: BlackHoleCluster}
--- # eds outbound|80||pay.bank.svc.cluster.local (4238ce33)
{clusterName: outbound|80||pay.bank.svc.cluster.local}
