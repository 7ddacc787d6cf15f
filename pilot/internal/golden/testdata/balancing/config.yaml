# Subsets, each with another traffic policy.
apiVersion: v1
kind: Service
metadata: {name: echo, namespace: shop}
spec: {selector: {app: echo}, ports: [{name: grpc, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: echo-1, namespace: shop}
spec: {address: 10.0.0.1, labels: {app: echo, version: v1}}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: echo-2, namespace: shop}
spec: {address: 10.0.0.2, labels: {app: echo, version: v2}, weight: 2}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: echo, namespace: shop}
spec:
  host: echo
  trafficPolicy:
    connectionPool:
      tcp: {maxConnections: 10, connectTimeout: 1s, idleTimeout: 0s, tcpKeepalive: {probes: 3, time: 60s}}
      http: {http2MaxRequests: 100, maxRetries: 5, maxConcurrentStreams: 50}
    retryBudget: {percent: 10}
  subsets:
  - name: least
    labels: {version: v1}
    trafficPolicy:
      loadBalancer: {simple: LEAST_REQUEST, warmup: {duration: 30s, minimumPercent: 5}}
  - name: header
    trafficPolicy:
      loadBalancer: {consistentHash: {httpHeaderName: X-User, ringHash: {minimumRingSize: 8192}}}
  - name: cookie
    trafficPolicy:
      loadBalancer: {consistentHash: {httpCookie: {name: id, ttl: 0s}, maglev: {tableSize: 13}}}
  - name: load
    trafficPolicy:
      loadBalancer: {backendUtilization: {weightUpdatePeriod: 2s, errorUtilizationPenaltyPercent: 50}}
  - name: ejecting
    trafficPolicy:
      portLevelSettings:
      - port: {number: 80}
        loadBalancer: {simple: RANDOM}
        outlierDetection: {consecutive5xxErrors: 3, interval: 5s, maxEjectionPercent: 100, minHealthPercent: 10}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: echo, namespace: shop}
spec:
  hosts: [echo]
  http:
  - {match: [{uri: {prefix: /least}}], route: [{destination: {host: echo, subset: least}}]}
  - {match: [{uri: {prefix: /header}}], route: [{destination: {host: echo, subset: header}}]}
  - {match: [{uri: {prefix: /cookie}}], route: [{destination: {host: echo, subset: cookie}}]}
  - {match: [{uri: {prefix: /load}}], route: [{destination: {host: echo, subset: load}}]}
  - {match: [{uri: {prefix: /ejecting}}], route: [{destination: {host: echo, subset: ejecting}}]}
