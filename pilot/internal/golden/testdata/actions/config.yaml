# All that a route can do with a request.
apiVersion: v1
kind: Service
metadata: {name: echo, namespace: shop}
spec: {selector: {app: echo}, ports: [{name: grpc, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: shadow, namespace: shop}
spec: {selector: {app: shadow}, ports: [{name: grpc, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: echo, namespace: shop}
spec:
  hosts: [echo]
  http:
  - match: [{uri: {prefix: /retry}}]
    route: &echo [{destination: {host: echo}}]
    timeout: 2s
    retries: {attempts: 6, perTryTimeout: 500ms, retryOn: "5xx,reset,cancelled,429", backoff: 50ms, retryRemoteLocalities: true}
  - match: [{uri: {prefix: /once}}]
    route: *echo
    retries: {attempts: 0}
  - match: [{uri: {prefix: /fault}}]
    route: *echo
    fault:
      delay: {fixedDelay: 1s, percentage: {value: 10}}
      abort: {grpcStatus: UNAVAILABLE, percentage: {value: 0.5}}
  - match: [{uri: {prefix: /old}}]
    redirect: {uri: /new, authority: new.example.com, scheme: https, redirectCode: 308}
  - match: [{uri: {prefix: /gone}}]
    directResponse: {status: 410, body: {string: gone}}
  - match: [{uri: {prefix: /v1/}}]
    route: *echo
    rewrite: {uri: /, authority: v1.example.com}
  - match: [{uri: {prefix: /user/}}]
    route: *echo
    rewrite: {uriRegexRewrite: {match: '^/user/(\w+)$', rewrite: '/users/\1'}}
  - match: [{uri: {prefix: /headers}}]
    headers:
      request: {set: {x-set: "100%"}, add: {x-from: "%DOWNSTREAM_REMOTE_ADDRESS%"}, remove: [x-secret]}
      response: {set: {x-served: "yes"}}
    route:
    - {destination: {host: echo}, weight: 9}
    - {destination: {host: shadow}, weight: 1, headers: {request: {set: {host: shadow.example.com}}}}
  - match: [{uri: {prefix: /mirror}}]
    route: *echo
    mirror: {host: shadow}
    mirrors: [{destination: {host: shadow, port: {number: 72606}}}]
    mirrorPercentage: {value: 25}
  - match: [{uri: {prefix: /cors}}]
    route: *echo
    corsPolicy:
      allowOrigins: [{exact: "https://example.com"}, {prefix: ""}]
      allowMethods: [GET, POST]
      allowHeaders: [x-token]
      maxAge: 1h
      allowCredentials: true
  - match: [{uri: {prefix: /unusable}}]
    redirect: {uri: /new, redirectCode: 305}
  - match: [{uri: {prefix: /nowhere}}]
    route: [{destination: {host: echo}, weight: 1}, {destination: {host: ecko}, weight: 1}]
  tcp:
  - match: [{port: 81}]
    route: [{destination: {host: echo, port: {number: 80}}}]
  tls:
  - match: [{sniHosts: [echo.example.com]}]
    route: [{destination: {host: echo}}]
