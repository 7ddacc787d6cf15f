#!/usr/bin/env bash
# Stands in for the program that it is linked as, and keeps its state in $STATE.
# A call that contains $FAIL fails, the first $FAIL_TIMES times.
set -euo pipefail
call="${0##*/} $*"
echo "$call" >>"$STATE/calls"

# flag NAME ARGUMENT... prints the value that follows NAME.
flag() {
  local name="$1"
  while shift; do [[ ${1:-} != "$name" ]] || { echo "$2" && return; }; done
  return 1
}

refuse() {
  echo "$*" >&2
  exit 1
}

# A failed "kind create" leaves its nodes behind too, so this comes before the faults.
if [[ $call == "kind create cluster "* ]]; then
  name="$(flag --name "$@")"
  [[ ! -e $STATE/$name ]] ||
    refuse "ERROR: failed to create cluster: node(s) already exist for a cluster with the name \"$name\""
  echo "Creating cluster \"$name\" ..." >&2
  mkdir "$STATE/$name"
  cp "$(flag --config "$@")" "$STATE/$name/kind.yaml"
  echo "$name" >"$(flag --kubeconfig "$@")"
  : >"$STATE/network"
fi

if [[ -n ${FAIL:-} && $call == *"$FAIL"* ]]; then
  echo >>"$STATE/failures"
  mapfile -t failures <"$STATE/failures"
  ((${#failures[@]} > FAIL_TIMES)) || refuse "the test made this fail: $call"
fi

if [[ $call =~ ^(kubectl|helm|pilotd) ]]; then
  read -r name <"$(flag --kubeconfig "$@")"
  cluster="$STATE/$name"
  [[ -d $cluster ]] || refuse "The connection to the server was refused"
fi

case "$call" in
  "go env GOARCH") echo amd64 ;;
  "go "*/kindplan) ln -s "$KINDPLAN" "$(flag -o "$@")" ;;
  "kind delete cluster "*) rm -rf "${STATE:?}/$(flag --name "$@")" ;;
  "kind export logs "*) cp "$STATE/$(flag --name "$@")/kind.yaml" "$3/exported" ;;
  "docker network inspect kind")
    [[ -e $STATE/network ]] || refuse "Error response from daemon: network kind not found"
    cat "$NETWORK"
    ;;
  "docker exec --interactive "*) { echo "${*:4}" && cat; } >"$STATE/$3.exec" ;;
  "kubectl "*" get nodes --output=json") cat "$STATE/$name.nodes" ;;
  "kubectl "*" get secret "*) echo "the CA of $name through ${*: -1}" ;;
  "kubectl "*" label nodes --all node.kubernetes.io/exclude-from-external-load-balancers-") : >"$cluster/announces" ;;
  "kubectl "*" patch configmap coredns "*) cp "$(flag --patch-file "$@")" "$cluster/" ;;
  "kubectl "*" apply --filename /"*)
    file="$(flag --filename "$@")"
    cat "$file" >>"$cluster/${file##*/}"
    ;;
  "helm "*) printf '%s\n' "$@" >"$cluster/helm" ;;
  "pilotd remote-secret "*) echo "$(flag --name "$@") is $name at $(flag --server "$@")" ;;
  "kubectl "*" exec "*) [[ -z ${SIGNAL:-} ]] || kill -s "$SIGNAL" "$PPID" ;;
esac
