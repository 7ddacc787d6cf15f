image:
  # Push the image from "make image" to your registry, and name it here. Injected agents use it too.
  repository: pilotd
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# "remote" is for a cluster whose control plane runs in another. It installs only a Service and webhooks that lead there,
# the CRDs and the gateways. Give it the primary's values for revision, service.name and injection.
profile: ""
remote:
  # The IP address or DNS name at which this cluster reaches the primary's pilotd.
  address: ""
  webhookPort: 443

# This cluster's id in the mesh.
clusterID: Kubernetes
domain: cluster.local
# pilotd's value of the label istio.io/rev. Beside istiod, give it one, such as "pilotd". Empty means "default",
# which also injects where istio-injection=enabled.
revision: ""
# For a further release in the namespace: ends each object's name with the revision, and installs no CRDs and no etcd.
revisionedNames: false
# Overwrites each istio-ca-root-cert that holds other roots, also if no pilotd wrote it. Never set it beside istiod.
replaceForeignRoots: false
# Fields of Istio's MeshConfig. pilotd follows changes without a restart.
meshConfig: {}
# Fields of Istio's MeshNetworks.
meshNetworks: {}
# Makes a WorkloadEntry for each VM that connects as a member of a WorkloadGroup.
autoRegister: false

# A CA that speaks Istio's certificate API, as istio-csr does. pilotd then holds no signing key, and publishes no root.
externalCA:
  # Its HOST:PORT.
  address: ""
  # A Secret with pilotd's own tls.crt and tls.key, from that CA.
  tlsSecret: ""
  # A ConfigMap with that CA's root-cert.pem.
  rootConfigMap: istio-ca-root-cert

crds:
  # Turn this off where Istio owns its CRDs. Uninstalling never removes them.
  install: true

service:
  # "pilotd", or "istiod" to take over the address that existing clients dial.
  name: pilotd
  type: ClusterIP
  annotations: {}
# SingleStack, PreferDualStack or RequireDualStack. Empty means the cluster's default.
ipFamilyPolicy: ""
# IPv4, IPv6, or both in order of preference. Empty means the cluster's default.
ipFamilies: []
# More DNS names or IP addresses for the certificate of port 15012.
servingNames: []
# Serves xDS on port 15010 to anyone who can reach it. The grpc-simple template needs this.
plaintext: false

injection:
  enabled: true
  # The template for pods that name none: sidecar, grpc-agent or grpc-simple. Empty leaves them alone.
  defaultTemplate: ""
  # The sidecar's image, with Envoy at /usr/local/bin/envoy. Empty means the release that pilotd is tested with.
  envoyImage: ""
  # A CNI plugin, such as Istio's, sets the capture rules. Sidecar pods then need no privileges.
  cni: false
# What to do with a pod to which the CNI plugin gave no capture rules: label or delete. Empty means nothing.
repair: ""
gateways:
  # Provisions the Gateway API's Gateways, and writes status. pilotd then may read every Secret and ConfigMap, and write Deployments.
  enabled: false
  # Another controller's GatewayClass to serve too, such as istio once istiod is gone.
  takeClass: ""
  # For Istio's Gateways that select istio=ingressgateway.
  ingress:
    enabled: false
    replicas: 2
    serviceType: LoadBalancer
    serviceAnnotations: {}
    # The Secrets of the release's namespace that it may use.
    secrets: []
  # Lets other networks reach this cluster's services, on port 15443.
  eastWest:
    enabled: false
    network: ""
    replicas: 2
    serviceType: LoadBalancer
    serviceAnnotations: {}
validation:
  enabled: true
  # With Fail, nobody can write Istio's resources while pilotd is down or being installed.
  failurePolicy: Ignore
# Writes Findings as events, and to the status of Istio's objects unless istiod shares the cluster.
writeFindings: true
# Has proxyless clients report their calls, for request metrics and the service graph.
loadReports: false

# The number of replicas, or with autoscaling the least number.
replicas: 2
autoscaling:
  enabled: true
  maxReplicas: 5
  cpuUtilization: 80
# pilotd gives the Go runtime the memory limit of its cgroup.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}
# A replica that is told to stop sheds its clients over this time.
shutdownDrainSeconds: 20
# Clients reconnect after about this time, which evens out the replicas.
maxConnectionAge: 30m

logLevel: info
# More flags for "pilotd discovery", such as --remoteClusterExpiry=1h.
extraArgs: []
# More variables, volumes and mounts for pilotd, each as in a pod's spec.
env: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
# For pilotd's pods alone. The three values below it also place etcd and the chart's gateways.
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
serviceAccount:
  annotations: {}
# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  # Empty means Prometheus's own.
  interval: ""
  # Those by which your Prometheus selects monitors.
  labels: {}

etcd:
  # The URLs of an etcd of yours, in which workloads register.
  endpoints: []
  # A Secret with the ca.crt of those endpoints.
  caSecret: ""
  # A Secret with a client's tls.crt and tls.key.
  clientSecret: ""
  # A Secret with a username and a password.
  userSecret: ""
  # Instead of endpoints: one member, with no TLS and no authentication. With revisionedNames, the first release's.
  bundled:
    enabled: false
    image: registry.k8s.io/etcd:3.6.4-0
    storage: 1Gi
    storageClassName: ""
    resources:
      requests: {cpu: 50m, memory: 128Mi}
    # NetworkPolicy peers that may reach it besides pilotd. Each can add endpoints to any service.
    allowFrom: []
