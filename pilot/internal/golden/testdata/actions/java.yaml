--- # eds BlackHoleCluster (bbdf47dd)
clusterName: BlackHoleCluster
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 127.0.0.1, portValue: 0}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|80||echo.shop.svc.cluster.local (03d1651b)
clusterName: outbound|80||echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 127.0.0.1, portValue: 0}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|80||shadow.shop.svc.cluster.local (b73122a6)
clusterName: outbound|80||shadow.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 127.0.0.1, portValue: 0}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
