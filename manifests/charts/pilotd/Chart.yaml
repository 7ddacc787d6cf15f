apiVersion: v2
name: pilotd
description: An xDS control plane for proxyless gRPC that takes istiod's place
type: application
# "make chart" sets both versions.
version: 0.0.0
appVersion: dev
# Sidecar containers are on by default since 1.29, and the sleep in preStop since 1.30.
kubeVersion: ">=1.30.0-0"
