# For the cluster east: its echo, and a Job that calls until both clusters have answered.
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo, namespace: shop}
spec:
  selector:
    matchLabels: {app: echo, cluster: east}
  template:
    metadata:
      labels: {app: echo, cluster: east}
      annotations: {inject.istio.io/templates: grpc-agent}
    spec:
      securityContext: {fsGroup: 65532}
      containers:
        - name: echo
          image: smoke:sample
          args: [serve, ":7070", east]
          readinessProbe:
            tcpSocket: {port: 7070}
---
apiVersion: batch/v1
kind: Job
metadata: {name: call-clusters, namespace: shop}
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
          args: [call, "xds:///echo.shop.svc.cluster.local:7070", east, west]
