#!/usr/bin/env bash
# Usage: tools/install.sh TOOL...
# Puts tools for the tests and the linters in out/tools/bin. It needs no root,
# except for shellcheck on a machine without micromamba.
set -euo pipefail

readonly kubernetes_version=1.34.3
readonly envtest_version=0.25.3
readonly golangci_lint_version=2.12.2
readonly shellcheck_version=0.11.0

tools="$(cd "$(dirname "$0")/.." && pwd)/out/tools"
readonly tools

have() { command -v "$1" >/dev/null; }

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# link PROGRAM makes a program the project's tool of that name.
link() {
  [[ -x $1 ]] && mkdir -p "$tools/bin" && ln -sf "$1" "$tools/bin/"
}

# from_conda TOOL PACKAGE VERSION
from_conda() {
  local prefix="$tools/$2-$3"
  if [[ ! -x $prefix/bin/$1 ]]; then
    have micromamba || return 1
    echo "Installing $2 $3 with micromamba" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2=$3" >&2 || return 1
  fi
  link "$prefix/bin/$1"
}

# from_go PACKAGE VERSION
from_go() {
  local tool="${1##*/}"
  local bin="$tools/$tool-$2/bin"
  if [[ ! -x $bin/$tool ]]; then
    echo "Installing $tool $2 with go install" >&2
    GOBIN="$bin" go install -race=false "$1@v$2" || return 1
  fi
  link "$bin/$tool"
}

from_envtest() {
  local assets
  from_go sigs.k8s.io/controller-runtime/tools/setup-envtest "$envtest_version" &&
    assets="$("$tools/bin/setup-envtest" use "${kubernetes_version%.*}.x" --bin-dir "$tools/envtest" --print path)" &&
    chmod -R u+w "$tools/envtest" && # it is left read-only, which would stop "make clean"
    link "$assets/kube-apiserver"
}

from_apt() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo --non-interactive)
  have apt-get && "${sudo[@]}" apt-get update -qq && "${sudo[@]}" apt-get install -qq --yes "$1"
}

for tool in "$@"; do
  case "$tool" in
    kube-apiserver)
      [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/kube-apiserver ]] || have kube-apiserver ||
        from_conda kube-apiserver kubernetes-server "$kubernetes_version" || [[ -x $tools/bin/kube-apiserver ]] || from_envtest ||
        fail "The tests need kube-apiserver, and neither micromamba nor setup-envtest could install it." \
          "Put kube-apiserver ${kubernetes_version%.*} or later on PATH, or set KUBEBUILDER_ASSETS to the folder that holds it."
      ;;
    golangci-lint)
      from_conda golangci-lint golangci-lint "$golangci_lint_version" ||
        from_go github.com/golangci/golangci-lint/v2/cmd/golangci-lint "$golangci_lint_version" ||
        fail "Neither micromamba nor go install could install golangci-lint $golangci_lint_version."
      ;;
    shellcheck)
      from_conda shellcheck shellcheck "$shellcheck_version" ||
        { { have shellcheck || from_apt shellcheck; } && link "$(command -v shellcheck)"; } ||
        fail "Install shellcheck with your system's package manager, and try again."
      ;;
    *) fail "Unknown tool \"$tool\": choose from kube-apiserver, golangci-lint and shellcheck." ;;
  esac
done
