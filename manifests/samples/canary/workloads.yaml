# Two versions of echo, and a Job that calls until both have answered.
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo-v1, namespace: shop}
spec:
  selector:
    matchLabels: {app: echo, version: v1}
  template:
    metadata:
      labels: {app: echo, version: v1}
      annotations: {inject.istio.io/templates: grpc-agent}
    spec:
      securityContext: {fsGroup: 65532}
      containers:
        - name: echo
          image: smoke:sample
          args: [serve, ":7070", v1]
          readinessProbe:
            tcpSocket: {port: 7070}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo-v2, namespace: shop}
spec:
  selector:
    matchLabels: {app: echo, version: v2}
  template:
    metadata:
      labels: {app: echo, version: v2}
      annotations: {inject.istio.io/templates: grpc-agent}
    spec:
      securityContext: {fsGroup: 65532}
      containers:
        - name: echo
          image: smoke:sample
          args: [serve, ":7070", v2]
          readinessProbe:
            tcpSocket: {port: 7070}
---
apiVersion: batch/v1
kind: Job
metadata: {name: call-canary, namespace: shop}
spec:
  template:
    metadata:
      annotations: {inject.istio.io/templates: grpc-agent}
    spec:
      restartPolicy: Never
      securityContext: {fsGroup: 65532}
      containers:
        - name: call
          image: smoke:sample
          args: [call, "xds:///echo.shop.svc.cluster.local:7070", v1, v2]
