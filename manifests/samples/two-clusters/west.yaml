# For the cluster west.
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo, namespace: shop}
spec:
  selector:
    matchLabels: {app: echo, cluster: west}
  template:
    metadata:
      labels: {app: echo, cluster: west}
      annotations: {inject.istio.io/templates: grpc-agent}
    spec:
      securityContext: {fsGroup: 65532}
      containers:
        - name: echo
          image: smoke:sample
          args: [serve, ":7070", west]
          readinessProbe:
            tcpSocket: {port: 7070}
