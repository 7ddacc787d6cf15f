apiVersion: v1
kind: Namespace
metadata:
  name: smoke
  labels: {istio-injection: enabled}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: smoke}
spec:
  mtls: {mode: STRICT}
---
apiVersion: v1
kind: Service
metadata: {name: echo, namespace: smoke}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {app: echo}
  ports: [{name: grpc, port: 7070}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo, namespace: smoke}
spec:
  selector:
    matchLabels: {app: echo}
  template:
    metadata:
      labels: {app: echo}
      annotations:
        inject.istio.io/templates: grpc-agent
        # A gateway between networks routes by server name.
        proxy.istio.io/config: '{"proxyMetadata": {"ISTIO_META_XDS_SNI": "true"}}'
    spec:
      securityContext: {fsGroup: 65532}
      containers:
        - name: echo
          image: smoke:sample
          imagePullPolicy: Never
          args: [serve, ":7070", "@CLUSTER@"]
          env: [{name: GRPC_EXPERIMENTAL_XDS_SNI, value: "true"}]
          ports: [{name: grpc, containerPort: 7070}]
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
