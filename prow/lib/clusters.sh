# Creates kind clusters, exports their logs and deletes them.
# shellcheck shell=bash disable=SC2154 # integ-suite-kind.sh sets the shared variables

# The pools and the routes rely on Docker's network "kind".
export KIND_EXPERIMENTAL_PROVIDER=docker
unset KIND_EXPERIMENTAL_DOCKER_NETWORK

readonly kind="$root/out/tools/bin/kind"

# The clusters that this run has begun to create. It cleans up no others.
started=()

delete_cluster() {
  run "$kind" delete cluster --name "$1" --kubeconfig "$work/$1/kubeconfig"
}

# --retain keeps the nodes of a failed attempt, for their logs.
replace_cluster() {
  delete_cluster "$1" &&
    run "$kind" create cluster --name "$1" --config "$work/$1/kind.yaml" --kubeconfig "$work/$1/kubeconfig" --retain --wait 180s
}

create_cluster() {
  local dir="$work/$1" image
  run rm -rf "$dir" "$artifacts/$1"
  run mkdir -p "$work" "$artifacts/$1"
  run mkdir -m 700 "$dir"
  run --to "$dir/kind.yaml" plan config "$1"
  started+=("$1")
  retry replace_cluster "$1"
  # kind waits only for the control plane, and a worker may not have its pod range yet.
  kube "$1" wait nodes --all --for=condition=Ready --timeout=180s
  retry kube --to "$dir/nodes.json" "$1" get nodes --output=json
  for image in pilotd smoke; do
    retry run "$kind" load image-archive "$root/out/dist/$image-image.tar" --name "$1"
  done
}

# A broken cluster may have nothing to give, which must not hold up the cleanup.
export_logs() {
  local cluster
  for cluster in "${started[@]}"; do
    run "$kind" export logs "$artifacts/$cluster" --name "$cluster" || say "warning: kind exported no logs of $cluster"
    kube --to "$artifacts/$cluster/objects.txt" "$cluster" get nodes,pods,services,endpointslices,events \
      --all-namespaces --output=wide --request-timeout=30s || say "warning: could not list the objects of $cluster"
  done
}

delete_clusters() {
  local cluster status=0
  for cluster in "${started[@]}"; do
    if $skip_cleanup; then
      say "$cluster is left running; its kubeconfig is $work/$cluster/kubeconfig"
    elif ! { delete_cluster "$cluster" && run rm -rf "$work/$cluster"; }; then
      say "could not delete $cluster"
      status=1
    fi
  done
  return "$status"
}
