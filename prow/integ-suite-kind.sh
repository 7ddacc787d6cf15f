#!/usr/bin/env bash
# Runs pilotd on kind clusters and makes gRPC calls between them. See docs/testing.md.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

root="$(cd "$(dirname "$0")/.." && pwd)"
readonly root

source "$root/prow/lib/commands.sh"
source "$root/prow/lib/prepare.sh"
source "$root/prow/lib/clusters.sh"
source "$root/prow/lib/network.sh"
source "$root/prow/lib/mesh.sh"
source "$root/prow/lib/smoke.sh"

usage() {
  cat <<'TEXT'
Usage: prow/integ-suite-kind.sh [OPTION]...
  --topology FILE   the clusters to create (default: prow/config/topology/ipv4.yaml)
  --skip-cleanup    leave the clusters running
  --dry-run         check the topology and print the commands; needs only Go

Environment:
  ARTIFACTS         the folder for logs (default: out/kind-logs)
  NOMETALBINSTALL   if not empty, MetalLB is left out

Any kind cluster that has a name from the topology is deleted first.
TEXT
}

topology="$root/prow/config/topology/ipv4.yaml"
dry_run=false
skip_cleanup=false
while (($#)); do
  case "$1" in
    --topology)
      (($# > 1)) || fail "--topology needs a file"
      topology="$2"
      shift
      ;;
    --topology=*) topology="${1#*=}" ;;
    --skip-cleanup) skip_cleanup=true ;;
    --dry-run) dry_run=true ;;
    -h | --help)
      usage
      exit
      ;;
    *) fail "unknown argument \"$1\"; see --help" ;;
  esac
  shift
done
[[ -e $topology && ! -d $topology ]] || fail "the topology \"$topology\" is not a file"

# This holds credentials, so it is apart from the logs, which CI publishes.
readonly work="$root/out/kind"
readonly artifacts="${ARTIFACTS:-$root/out/kind-logs}"

# A shell has one exit trap, so this is the only one.
finish() {
  local status=$?
  export_logs
  delete_clusters || ((status)) || status=1
  rm -rf "$scratch"
  exit "$status"
}

check_prerequisites
scratch="$(mktemp -d)"
trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

read_topology
check_kernel
build

for_each_cluster create_cluster
for_each_cluster add_routes
[[ $family == ipv4 ]] || for_each_cluster make_dns_offline
[[ -n ${NOMETALBINSTALL:-} ]] || for_each_cluster install_metallb
for_each_cluster install_pilotd
for_each_cluster share_remote_secret
for_each_cluster deploy_echo
((${#networks[@]} == 1)) || for_each_cluster deploy_gateway
for_each_cluster call_every_cluster
$dry_run || say "passed: every cluster's calls reached ${clusters[*]}"
