# What comes before any cluster: the checks, the topology and the build.
# shellcheck shell=bash disable=SC2154,SC2034 # the variables are shared with integ-suite-kind.sh

readonly version=0.0.0-kind

check_prerequisites() {
  local tool tools=(go make docker kubectl) missing=()
  ! $dry_run || tools=(go)
  for tool in "${tools[@]}"; do
    command -v "$tool" >/dev/null || missing+=("$tool")
  done
  ((${#missing[@]} == 0)) || fail "install these and put them on PATH: ${missing[*]}"
  ! $dry_run || return 0
  [[ $OSTYPE == linux* ]] || fail "this needs Linux, where the host can reach the nodes' addresses"
  docker info >/dev/null || fail "the Docker engine does not answer; start it, and check that this user may use it"
}

# plan COMMAND... asks kindplan about the topology.
plan() { "$scratch/kindplan" "$scratch/topology.yaml" "$@"; }

# read_topology sets family, clusters, network_of, nodes_of, and the set networks.
read_topology() {
  local table name network nodes
  go -C "$root" build -o "$scratch/kindplan" ./prow/internal/kindplan
  # The copy can be read many times, which a pipe cannot.
  cat -- "$topology" >"$scratch/topology.yaml"
  family="$(plan family 2>&1)" || fail "$topology: ${family#*topology.yaml: }"
  table="$(plan clusters)"
  clusters=()
  declare -gA network_of=() nodes_of=() networks=()
  while read -r name network nodes; do
    clusters+=("$name")
    network_of[$name]="$network" nodes_of[$name]="$nodes" networks[$network]=1
  done <<<"$table"
}

# setting NAME prints a kernel setting, or nothing if this kernel lacks it.
setting() { cat "/proc/sys/${1//.//}" 2>/dev/null || true; }

check_kernel() {
  if [[ -n ${NOMETALBINSTALL:-} ]] && ((${#networks[@]} > 1)); then
    say "warning: NOMETALBINSTALL is set, so something else must give the gateways their addresses"
  fi
  ! $dry_run || return 0
  [[ $family == ipv4 || $(setting net.ipv6.conf.all.disable_ipv6) == 0 ]] ||
    fail "the topology is $family, and IPv6 is off; run: sysctl net.ipv6.conf.all.disable_ipv6=0"
  local instances watches
  instances="$(setting fs.inotify.max_user_instances)" watches="$(setting fs.inotify.max_user_watches)"
  if ((${#clusters[@]} > 1 && (instances < 512 || watches < 524288))); then
    say "warning: several clusters may need: sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288"
  fi
}

build() {
  pilotd="$root/out/static/linux/$(go env GOARCH)/pilotd"
  say build
  run "$root/tools/install.sh" kind helm
  run make -C "$root" chart image sample-image "VERSION=$version"
}
