# Jobs for Prow's job config. The presets are those of Kubernetes's own Prow:
# they turn on Docker in Docker, and mount the host's modules and cgroups.
presubmits:
  pilotd/pilotd:
    - &job
      name: pull-pilotd-kind-ipv4
      always_run: true
      decorate: true
      decoration_config: {timeout: 90m, grace_period: 5m}
      labels:
        preset-dind-enabled: "true"
        preset-kind-volume-mounts: "true"
      spec:
        containers:
          - &container
            image: gcr.io/k8s-staging-test-infra/krte:v20250717-57d1ca3de9-master
            command: [wrapper.sh, prow/integ-suite-kind.sh]
            args: [--topology, prow/config/topology/ipv4.yaml]
            env:
              - {name: DOCKER_IN_DOCKER_IPV6_ENABLED, value: "true"}
              # The image's Go is older than go.mod's.
              - {name: GOTOOLCHAIN, value: auto}
            securityContext: {privileged: true}
            resources:
              requests: {cpu: "4", memory: 10Gi}
              limits: {cpu: "4", memory: 10Gi}
    - <<: *job
      name: pull-pilotd-kind-ipv6
      spec:
        containers:
          - <<: *container
            args: [--topology, prow/config/topology/ipv6.yaml]
    - <<: *job
      name: pull-pilotd-kind-dual
      spec:
        containers:
          - <<: *container
            args: [--topology, prow/config/topology/dual.yaml]
    - <<: *job
      name: pull-pilotd-kind-ipv4-networks
      spec:
        containers:
          - <<: *container
            args: [--topology, prow/config/topology/ipv4-networks.yaml]
    - <<: *job
      name: pull-pilotd-kind-ipv6-networks
      spec:
        containers:
          - <<: *container
            args: [--topology, prow/config/topology/ipv6-networks.yaml]
    - <<: *job
      name: pull-pilotd-kind-dual-networks
      spec:
        containers:
          - <<: *container
            args: [--topology, prow/config/topology/dual-networks.yaml]
