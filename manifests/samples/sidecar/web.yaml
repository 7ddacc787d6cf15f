# A plain HTTP server and a Job that calls it. Neither knows of the mesh: their sidecars add mutual TLS.
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {inject.istio.io/templates: sidecar}
    spec:
      containers:
        - name: web
          image: smoke:sample
          args: [web, ":8080", web]
          readinessProbe:
            httpGet: {path: /, port: 8080}
---
apiVersion: batch/v1
kind: Job
metadata: {name: call-sidecar, namespace: shop}
spec:
  template:
    metadata:
      annotations: {inject.istio.io/templates: sidecar}
    spec:
      restartPolicy: Never
      containers:
        - name: call
          image: smoke:sample
          args: [get, "http://web.shop.svc.cluster.local/", web]
