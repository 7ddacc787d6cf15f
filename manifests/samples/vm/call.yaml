# A Job that calls from the cluster until the VM has answered.
apiVersion: batch/v1
kind: Job
metadata: {name: call-vm, namespace: shop}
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
          args: [call, "xds:///echo.shop.svc.cluster.local:7070", vm]
