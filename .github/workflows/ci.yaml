name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test RACE=1, make test-interop RACE=1]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: actions/setup-node@v5
        with: {node-version: 22}
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the tests their namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ matrix.command }}

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        topology: [ipv4, ipv6, dual, ipv4-networks, ipv6-networks, dual-networks]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - name: Make room for several clusters
        run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: prow/integ-suite-kind.sh --topology "prow/config/topology/$TOPOLOGY.yaml"
        env:
          TOPOLOGY: ${{ matrix.topology }}
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: kind-logs-${{ matrix.topology }}
          path: out/kind-logs
