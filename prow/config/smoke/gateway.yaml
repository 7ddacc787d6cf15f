apiVersion: v1
kind: ConfigMap
metadata: {name: gateway, namespace: smoke}
data:
  haproxy.cfg: |
    global
      maxconn 100

    defaults
      mode tcp
      timeout connect 5s
      timeout client 10s
      timeout server 10s
      timeout tunnel 1h

    frontend eastwest
      bind :::15443 v4v6
      tcp-request inspect-delay 5s
      tcp-request content accept if { req.ssl_hello_type 1 }
      use_backend echo if { req.ssl_sni -m str outbound_.7070_._.echo.smoke.svc.cluster.local }

    backend echo
      server echo echo.smoke.svc.cluster.local:7070
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
  namespace: smoke
  labels: {topology.istio.io/network: "@NETWORK@"}
spec:
  type: LoadBalancer
  ipFamilyPolicy: PreferDualStack
  selector: {app: gateway}
  ports: [{name: tls, port: 15443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: smoke}
spec:
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
        - name: haproxy
          image: haproxy:2.6
          volumeMounts: [{name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}]
          readinessProbe:
            tcpSocket: {port: 15443}
            periodSeconds: 2
      volumes: [{name: config, configMap: {name: gateway}}]
