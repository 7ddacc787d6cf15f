# Failover by the mesh, a distribution by a rule, and endpoints that are DNS names.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: addresses, namespace: shop}
spec:
  hosts: [near.example.com, spread.example.com]
  resolution: STATIC
  ports: [{name: grpc, number: 80, protocol: GRPC}]
  endpoints:
  - {address: 10.0.0.1, locality: eu/a}
  - {address: 10.0.0.2, locality: eu/b}
  - {address: 10.0.0.3, locality: us/a}
  - {address: 10.0.0.4, locality: asia/a}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: spread, namespace: shop}
spec:
  host: spread.example.com
  trafficPolicy:
    loadBalancer:
      localityLbSetting:
        distribute: [{from: eu/*, to: {eu/*: 80, us/*: 20}}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: names, namespace: shop}
spec:
  hosts: [names.example.com]
  resolution: DNS
  ports: [{name: grpc, number: 80, protocol: GRPC}]
  endpoints:
  - {address: a.example.com, locality: eu/a, weight: 3}
  - {address: b.example.com, locality: eu/a}
