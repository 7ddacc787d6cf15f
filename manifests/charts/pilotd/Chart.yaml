apiVersion: v2
name: pilotd
description: An xDS control plane for proxyless gRPC that takes istiod's place
type: application
# "make chart" sets both versions.
version: 0.0.0
appVersion: dev
# Webhooks have had matchConditions by default since 1.28.
kubeVersion: ">=1.28.0-0"
