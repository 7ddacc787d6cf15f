# A host without a service, whose routes come from other namespaces.
apiVersion: v1
kind: Service
metadata: {name: pay, namespace: bank}
spec: {selector: {app: pay}, ports: [{name: grpc, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: front, namespace: shop}
spec:
  hosts: [front.example.com]
  http:
  - match: [{uri: {prefix: /pay}, headers: {user: {}}}]
    timeout: 3s
    headers: {request: {set: {x-front: "yes"}}}
    delegate: {name: pay, namespace: bank}
  - match: [{uri: {prefix: /ship}}]
    delegate: {name: missing}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: pay, namespace: bank}
spec:
  http:
  - match: [{uri: {prefix: /pay/card}}, {uri: {prefix: /outside}}]
    timeout: 0s
    route: [{destination: {host: pay}}]
  - route: [{destination: {host: pay}}]
