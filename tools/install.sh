#!/usr/bin/env bash
# Usage: tools/install.sh TOOL...
# Puts tools for the tests and the linters in out/tools/bin. It needs no root,
# except to install Chromium or ip, or shellcheck on a machine without micromamba.
set -euo pipefail

readonly kubernetes_version=1.34.3
readonly envtest_version=0.25.3
readonly helm_version=4.2.0
readonly helm_go_version=4.2.4
readonly grpcio_version=1.83.1
readonly golangci_lint_version=2.12.2
readonly coredns_version=1.8.4
readonly shellcheck_version=0.11.0
readonly biome_version=2.4.10
readonly typescript_version=5.9.3
readonly jdk_version=21.0.10
readonly maven_version=3.9.16
readonly maven_dependency_plugin_version=3.8.1
readonly grpc_java_version=1.85.1
readonly grpc_java_old_version=1.68.2
readonly checkstyle_version=12.3.1

root="$(cd "$(dirname "$0")/.." && pwd)"
readonly root tools="$root/out/tools"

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

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --non-interactive "$@"; fi
}

from_apt() {
  have apt-get && as_root apt-get update -qq && as_root apt-get install -qq --yes --no-install-recommends "$1"
}

# unpack PACKAGE PATH unpacks the system's package and the libraries that it lacks, for the
# program at that path. Unlike installing, that needs no root and starts no service.
unpack() {
  local prefix="$tools/$1" tool="${2##*/}" packages deb libraries
  echo "Unpacking $1 with apt-get" >&2
  mapfile -t packages < <(apt-get install --simulate --no-install-recommends "$1" | awk '$1 == "Inst" { print $2 }')
  rm -rf "$prefix" && mkdir -p "$prefix" "$tools/bin" && (cd "$prefix" && apt-get download -qq "$1" "${packages[@]}") || return 1
  for deb in "$prefix"/*.deb; do
    dpkg-deb --extract "$deb" "$prefix" || return 1
  done
  libraries="$(find "$prefix" -name '*.so*' -printf '%h\n' | sort -u | paste -sd:)"
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$prefix$2" >"$prefix/$tool"
  chmod +x "$prefix/$tool" && [[ -x $prefix$2 ]] && link "$prefix/$tool"
}

# from_system PACKAGE PATH takes the program if it is there, and else unpacks it.
from_system() {
  local tool="${2##*/}"
  [[ -x $tools/bin/$tool ]] || link "$(PATH="$PATH:/usr/sbin" command -v "$tool")" ||
    { have apt-get && { unpack "$@" || { as_root apt-get update -qq && unpack "$@"; }; }; } ||
    fail "The tests need $tool, and apt-get could not fetch it." \
      "Run \"sudo apt-get update\", or install $1 with your system's package manager, and try again."
}

# has_grpcio PYTHON
has_grpcio() {
  "$1" -c "import grpc, sys; sys.exit(grpc.__version__ != '$grpcio_version')" 2>/dev/null
}

# grpc_js installs the locked packages, unless that lock file is the one installed.
grpc_js() {
  local from="$root/tools/interop/node" prefix="$tools/grpc-js"
  have node || return 1
  cmp -s "$from/package-lock.json" "$prefix/installed.json" && return
  echo "Installing @grpc/grpc-js-xds with npm" >&2
  mkdir -p "$prefix" && cp "$from/package.json" "$from/package-lock.json" "$prefix/" &&
    npm ci --prefix "$prefix" --ignore-scripts --no-audit --no-fund >&2 &&
    cp "$from/package-lock.json" "$prefix/installed.json"
}

# jdk provides java, javac and mvn.
jdk() {
  local prefix="$tools/openjdk-$jdk_version" tool
  if [[ ! -x $prefix/bin/mvn ]] && have micromamba; then
    echo "Installing OpenJDK $jdk_version and Maven $maven_version with micromamba" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "openjdk=$jdk_version" "maven=$maven_version" >&2
  fi
  for tool in java javac mvn; do
    link "$(PATH="$prefix/bin:$PATH" command -v "$tool")" || return 1
  done
}

# from_maven FOLDER PROFILE VERSION puts the libraries of one profile of the Java peer's pom.xml in out/tools/java/FOLDER.
from_maven() {
  local folder="$tools/java/$1" roots=/etc/ssl/certs/java/cacerts options=
  [[ -f $folder/version && $(<"$folder/version") == "$3" ]] && return
  echo "Installing $2 $3 with Maven" >&2
  # A JDK of our own does not know the roots that the system trusts.
  [[ -f $roots ]] && options="-Djavax.net.ssl.trustStore=$roots"
  rm -rf "$folder"
  JAVA_HOME='' PATH="$tools/bin:$PATH" MAVEN_OPTS="$options ${MAVEN_OPTS:-}" mvn --quiet --batch-mode --strict-checksums \
    --file "$root/tools/interop/java/pom.xml" --activate-profiles "$2" -Drelease="$3" -DoutputDirectory="$folder" \
    "org.apache.maven.plugins:maven-dependency-plugin:$maven_dependency_plugin_version:copy-dependencies" >&2 &&
    echo "$3" >"$folder/version"
}

# grpc_java FOLDER VERSION compiles the peer against one release, unless that is done.
grpc_java() {
  local folder="$tools/java/$1" source="$root/tools/interop/java/Peer.java"
  from_maven "$1" grpc "$2" || return 1
  cmp -s "$source" "$folder/Peer.java" && return
  "$tools/bin/javac" --release 17 -proc:none -Xlint:all,-classfile -Werror -cp "$folder/*" -d "$folder" "$source" && cp "$source" "$folder/"
}

for tool in "$@"; do
  case "$tool" in
    kube-apiserver)
      [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/kube-apiserver ]] || have kube-apiserver ||
        from_conda kube-apiserver kubernetes-server "$kubernetes_version" || [[ -x $tools/bin/kube-apiserver ]] || from_envtest ||
        fail "The tests need kube-apiserver, and neither micromamba nor setup-envtest could install it." \
          "Put kube-apiserver ${kubernetes_version%.*} or later on PATH, or set KUBEBUILDER_ASSETS to the folder that holds it."
      ;;
    haproxy) from_system haproxy /usr/sbin/haproxy ;;
    promtool) from_system prometheus /usr/bin/promtool ;;
    coredns)
      from_conda coredns coredns "$coredns_version" || { have coredns && link "$(command -v coredns)"; } ||
        fail "The tests need CoreDNS, and micromamba could not install it." \
          "Install micromamba, or put coredns $coredns_version or later on PATH."
      ;;
    iproute2)
      link "$(PATH="$PATH:/usr/sbin:/sbin" command -v ip)" || { from_apt iproute2 && link "$(PATH="$PATH:/usr/sbin:/sbin" command -v ip)"; } ||
        fail "The tests need the ip command. Install iproute2 with your system's package manager, and try again."
      ;;
    helm)
      from_conda helm kubernetes-helm "$helm_version" || link "$(command -v helm)" ||
        from_go helm.sh/helm/v4/cmd/helm "$helm_go_version" ||
        fail "Neither micromamba nor go install could install helm. Put helm on PATH, and try again."
      ;;
    kind) # at the version whose types the tests use
      kind_version="$(go -C "$root" list -m -f '{{.Version}}' sigs.k8s.io/kind)"
      from_go sigs.k8s.io/kind "${kind_version#v}" || fail "go install could not install kind $kind_version."
      ;;
    chromium)
      { { have chromium || from_apt chromium; } && link "$(command -v chromium)"; } ||
        fail "Install Chromium with your system's package manager, so that \"chromium\" is on PATH, and try again."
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
    biome) from_conda biome biome "$biome_version" || link "$(command -v biome)" || fail "Install micromamba, or put biome on PATH, and try again." ;;
    tsc) # conda's own wrapper works only in an activated environment.
      { from_conda tsc typescript "$typescript_version" && link "$tools/typescript-$typescript_version/lib/node_modules/typescript/bin/tsc"; } ||
        link "$(command -v tsc)" || fail "Install micromamba, or put tsc on PATH, and try again."
      ;;
    grpcio)
      from_conda python grpcio "$grpcio_version" ||
        { has_grpcio python3 && rm -f "$tools/bin/python"; } ||
        fail "The interop tests need Python's grpcio $grpcio_version, and micromamba could not install it." \
          "Install micromamba, or put a python3 on PATH that has it: pip install grpcio==$grpcio_version"
      ;;
    grpc-js)
      grpc_js || fail "The interop tests need Node.js 20 or later and npm, to install @grpc/grpc-js-xds."
      ;;
    java)
      jdk || fail "The interop tests need a JDK and Maven, and micromamba could not install them." \
        "Install micromamba, or put java and javac 17 or later, and mvn, on PATH."
      { grpc_java new "$grpc_java_version" && grpc_java old "$grpc_java_old_version"; } ||
        fail "gRPC for Java $grpc_java_version and $grpc_java_old_version could not be fetched, or the peer does not compile."
      ;;
    checkstyle) { jdk && from_maven checkstyle checkstyle "$checkstyle_version"; } || fail "Maven could not fetch Checkstyle $checkstyle_version." ;;
    envoy) "$root/tools/install-envoy.sh" ;;
    *) fail "Unknown tool \"$tool\": choose from kube-apiserver, helm, kind, haproxy, coredns, iproute2, chromium, promtool, grpcio, grpc-js, java, envoy, golangci-lint, checkstyle, shellcheck, biome and tsc." ;;
  esac
done
