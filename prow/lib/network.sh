# Gives a cluster its routes, its DNS and its load balancer.
# shellcheck shell=bash disable=SC2154 # integ-suite-kind.sh sets the shared variables

readonly metallb_version=0.15.2
readonly metallb_manifest="https://raw.githubusercontent.com/metallb/metallb/v$metallb_version/config/manifests/metallb-native.yaml"

has_peer_on_network() {
  local peer
  for peer in "${clusters[@]}"; do
    [[ $peer == "$1" || ${network_of[$peer]} != "${network_of[$1]}" ]] || return 0
  done
  return 1
}

add_routes() {
  local node nodes
  has_peer_on_network "$1" || return 0
  run --to "$work/$1/routes" plan routes "$1" "$work"
  read -ra nodes <<<"${nodes_of[$1]}"
  for node in "${nodes[@]}"; do
    retry run --from "$work/$1/routes" docker exec --interactive "$node" ip -batch -
  done
}

# The whole Corefile is replaced, since kubeadm's changes shape between releases.
corefile_patch() {
  printf 'data:\n  Corefile: |\n'
  sed 's/^/    /' "$root/prow/config/Corefile"
}

make_dns_offline() {
  run --to "$work/$1/coredns.yaml" corefile_patch
  retry kube "$1" --namespace=kube-system patch configmap coredns --type=merge --patch-file "$work/$1/coredns.yaml"
  # Left alone, CoreDNS would take minutes to notice.
  retry kube "$1" --namespace=kube-system rollout restart deployment/coredns
  kube "$1" --namespace=kube-system rollout status deployment/coredns --timeout=180s
}

install_metallb() {
  local workload
  # The network exists only once a cluster does. One reading serves all, so that the pools cannot overlap.
  [[ $1 != "${clusters[0]}" ]] || retry run --to "$scratch/network.json" docker network inspect kind
  run --to "$work/$1/pool.yaml" plan pool "$1" "$scratch/network.json"
  # kubeadm gives a control plane this label, and MetalLB announces nothing from a node that has it.
  retry kube "$1" label nodes --all node.kubernetes.io/exclude-from-external-load-balancers-
  retry kube "$1" apply --filename "$metallb_manifest"
  for workload in deployment/controller daemonset/speaker; do
    kube "$1" --namespace=metallb-system rollout status "$workload" --timeout=300s
  done
  # MetalLB's webhook fails closed, and answers only some time after its pod is ready.
  retry kube "$1" apply --filename "$work/$1/pool.yaml"
}
