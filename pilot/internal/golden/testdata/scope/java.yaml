--- # eds outbound|80||echo.shop.svc.cluster.local (03d1651b)
clusterName: outbound|80||echo.shop.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 127.0.0.1, portValue: 0}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
--- # eds outbound|80||pay.bank.svc.cluster.local (68390db6)
clusterName: outbound|80||pay.bank.svc.cluster.local
endpoints:
  - locality: {}
    lbEndpoints:
      - endpoint: {address: {socketAddress: {address: 127.0.0.1, portValue: 0}}}
        healthStatus: HEALTHY
        loadBalancingWeight: 1
    loadBalancingWeight: 1
