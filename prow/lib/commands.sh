# Runs, prints and retries commands. Whatever changes anything goes through here, for --dry-run.
# shellcheck shell=bash disable=SC2154 # integ-suite-kind.sh sets the shared variables

readonly attempts=5 pause_seconds=5

# Commands are shown on the script's own output, even when theirs is redirected.
exec 3>&1

say() { printf '%s\n' "--- $*" >&2; }

fail() {
  printf '%s\n' "integ-suite-kind: $*" >&2
  exit 1
}

# run [--from FILE | --to FILE] COMMAND... takes its input from, or puts its output in, the file.
run() {
  local mode='' file='' line
  if [[ $1 == --from || $1 == --to ]]; then
    mode="$1" file="$2"
    shift 2
  fi
  printf -v line ' %q' "$@"
  case "$mode" in
    --from) printf '+%s < %q\n' "$line" "$file" >&3 && { $dry_run || "$@" <"$file"; } ;;
    --to) printf '+%s > %q\n' "$line" "$file" >&3 && { $dry_run || "$@" >"$file"; } ;;
    *) printf '+%s\n' "$line" >&3 && { $dry_run || "$@"; } ;;
  esac
}

# retry COMMAND... ends the script if every attempt fails. Bash ignores "set -e" in the command.
retry() {
  local attempt
  for ((attempt = 1; attempt < attempts; attempt++)); do
    "$@" && return
    say "attempt $attempt of $attempts failed; the next is in ${pause_seconds}s"
    sleep "$pause_seconds"
  done
  "$@" || fail "gave up after $attempts attempts: $*"
}

# kube [--to FILE] CLUSTER ARGUMENT... never reads or changes the user's own kubeconfig.
kube() {
  local redirect=()
  if [[ $1 == --to ]]; then
    redirect=("$1" "$2")
    shift 2
  fi
  run "${redirect[@]}" kubectl --kubeconfig "$work/$1/kubeconfig" "${@:2}"
}

for_each_cluster() {
  local cluster
  for cluster in "${clusters[@]}"; do
    say "${1//_/ }: $cluster"
    "$1" "$cluster"
  done
}
