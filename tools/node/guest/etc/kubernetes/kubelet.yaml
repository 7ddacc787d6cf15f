apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.250.0.1]
clusterDomain: cluster.local
# The lab's API server has no client certificate, and only the lab can reach the guest.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# Emulation is slow.
runtimeRequestTimeout: 10m
