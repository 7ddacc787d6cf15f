# Installs pilotd in every cluster, and joins the clusters in one mesh.
# shellcheck shell=bash disable=SC2154 # integ-suite-kind.sh sets the shared variables

system_namespace() {
  printf '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "istio-system", "labels": {"topology.istio.io/network": "%s"}}}\n' "$1"
}

# Mutual TLS between clusters needs one root, so the rest start with the CA that the first has made.
copy_ca() {
  local secret='{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "istio-ca-secret"}, "type": "{{.type}}", "data": { '
  # shellcheck disable=SC2016 # these are the Go template's variables
  secret+='{{$comma := ""}}{{range $key, $value := .data}}{{$comma}}"{{$key}}": "{{$value}}"{{$comma = ", "}}{{end}} } }'
  retry kube --to "$work/$1/ca.json" "${clusters[0]}" --namespace=istio-system get secret istio-ca-secret "--output=go-template=$secret"
  retry kube "$1" --namespace=istio-system apply --filename "$work/$1/ca.json"
}

install_pilotd() {
  local values=("--set-string=clusterID=$1" --set=replicas=1 --set=autoscaling.enabled=false)
  [[ $family != dual ]] || values+=(--set=ipFamilyPolicy=RequireDualStack)
  run --to "$work/$1/namespace.json" system_namespace "${network_of[$1]}"
  retry kube "$1" apply --filename "$work/$1/namespace.json"
  [[ $1 == "${clusters[0]}" ]] || copy_ca "$1"
  run "$root/out/tools/bin/helm" upgrade --install pilotd "$root/out/dist/pilotd-$version.tgz" \
    --kubeconfig "$work/$1/kubeconfig" --namespace=istio-system --wait --timeout=5m "${values[@]}"
}

# share_remote_secret CLUSTER lets every other cluster read this one.
share_remote_secret() {
  local peer server=URL-OF-THE-CONTROL-PLANE-NODE
  ((${#clusters[@]} > 1)) || return 0
  # kind's kubeconfig names the host's loopback, and an IPv6 pod cannot resolve a node's name.
  $dry_run || server="$(plan server "$1" "$work")"
  retry run --to "$work/$1/remote-secret.yaml" "$pilotd" remote-secret --kubeconfig "$work/$1/kubeconfig" --name "$1" --server "$server"
  for peer in "${clusters[@]}"; do
    [[ $peer == "$1" ]] || retry kube "$peer" apply --filename "$work/$1/remote-secret.yaml"
  done
}
