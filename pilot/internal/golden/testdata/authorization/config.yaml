# Policies of each action, with attributes that gRPC can and cannot see.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: shop, namespace: shop}
spec: {mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: callers, namespace: shop}
spec:
  selector: {matchLabels: {app: echo}}
  rules:
  - from: [{source: {principals: [cluster.local/ns/shop/sa/front], notIpBlocks: [10.9.0.0/16]}}]
    to: [{operation: {paths: ["/echo.Echo/{*}"], ports: ["80"]}}]
  - from: [{source: {requestPrincipals: ["*"]}}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: bank, namespace: istio-system}
spec:
  action: DENY
  rules:
  - from: [{source: {namespaces: [bank]}}]
    when:
    - {key: "request.headers[X-Debug]", values: ["on*"]}
    - {key: remote.ip, notValues: [10.0.0.1]}
    - {key: "request.auth.claims[group]", notValues: [admin]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: trial, namespace: shop, annotations: {istio.io/dry-run: "true"}}
spec: {action: DENY, rules: [{}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: ask, namespace: shop}
spec:
  action: CUSTOM
  provider: {name: opa}
  rules: [{to: [{operation: {hosts: ["admin.*"]}}]}]
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tokens, namespace: shop}
spec:
  jwtRules:
  - {issuer: "https://example.com", jwksUri: "https://example.com/keys", audiences: [echo]}
