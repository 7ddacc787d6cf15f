# Runs an echo server in every cluster, and calls them all from each.
# shellcheck shell=bash disable=SC2154 # integ-suite-kind.sh sets the shared variables

# render NAME CLUSTER fills in a manifest. kindplan allows no name that sed or YAML would misread.
render() {
  sed -e "s/@CLUSTER@/$2/g" -e "s/@NETWORK@/${network_of[$2]}/g" "$root/prow/config/smoke/$1.yaml"
}

# deploy NAME CLUSTER
deploy() {
  run --to "$work/$2/$1.yaml" render "$1" "$2"
  retry kube "$2" apply --filename "$work/$2/$1.yaml"
  kube "$2" --namespace=smoke rollout status "deployment/$1" --timeout=300s
}

deploy_echo() { deploy echo "$1"; }

deploy_gateway() {
  deploy gateway "$1"
  kube "$1" --namespace=smoke wait service/gateway '--for=jsonpath={.status.loadBalancer.ingress[0].ip}' --timeout=120s ||
    fail "no load balancer gave the gateway of $1 an address"
}

# The client runs in the server's container, with its bootstrap, and does its own retrying.
call_every_cluster() {
  kube "$1" --namespace=smoke exec deployment/echo --container=echo -- \
    /usr/local/bin/smoke call xds:///echo.smoke.svc.cluster.local:7070 "${clusters[@]}" ||
    fail "the smoke test failed in $1; the logs go to $artifacts"
}
