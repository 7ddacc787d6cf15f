#!/usr/bin/env bash
# Usage: tools/pack/test-dist.sh VERSION
# Gets pilotd in each way that users do, outside the checkout, and runs the demo's calls through it.
set -euo pipefail

readonly version=${1:?usage: test-dist.sh VERSION}
readonly module=github.com/pilotd/pilotd
root="$(cd "$(dirname "$0")/../.." && pwd)"
arch="$(go env GOARCH)"
work="$(mktemp -d)"
readonly root arch work
trap 'rm -rf "$work"' EXIT

fail() {
  echo "test-dist: $*" >&2
  exit 1
}

# prove BINARY VERSION
prove() {
  local reported
  reported="$("$1" version)"
  echo "$reported"
  [[ $reported == "pilotd $2 ("* ]] || fail "$1 should report the version $2"
  "$work/demo" -pilotd "$1" -once
}

[[ $(uname) == Linux ]] || fail "this runs the image's binary, so it needs Linux"
cd "$root"
make dist image VERSION="$version" PLATFORMS="linux/$arch" ARCH="$arch"
go build -o "$work/demo" ./tools/demo
go mod download
proxy="file://$(go env GOMODCACHE)/cache/download"
go="$(go env GOROOT)/bin/go"
cd "$work"

echo "--- the archive"
(cd "$root/out/dist" && sha256sum --check --strict SHA256SUMS)
tar -xzf "$root/out/dist/pilotd-$version-linux-$arch.tar.gz"
prove "$work/pilotd-$version-linux-$arch/pilotd" "$version"

echo "--- the image"
mkdir image rootfs
tar -xf "$root/out/dist/pilotd-image.tar" -C image
grep -qF "\"RepoTags\":[\"pilotd:$version\"]" image/manifest.json || fail "the image should be named pilotd:$version"
tar -xzf image/*.tar.gz -C rootfs
prove "$work/rootfs/usr/local/bin/pilotd" "$version"
[[ rootfs/usr/local/bin/pilot-agent -ef rootfs/usr/local/bin/pilotd ]] || fail "pilot-agent should be a link to pilotd"

echo "--- go install, of the last commit"
readonly tag=v0.0.0-test-dist
git clone --quiet --bare "$root" clone.git
git -C clone.git update-ref "refs/tags/$tag" HEAD
# A module cache of its own keeps the made-up tag out of the user's, which serves the dependencies
# that go.sum has vouched for. With the flags of "make dist", they need no second compilation.
GOMODCACHE="$work/modules" GOPROXY="$proxy" GOSUMDB=off GOPRIVATE="$module" \
  GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
  GIT_CONFIG_KEY_0="url.file://$work/clone.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
  GOBIN="$work/bin" GOTOOLCHAIN=local GOFLAGS=-modcacherw CGO_ENABLED=0 \
  "$go" install -trimpath "$module/pilot/cmd/pilotd@$tag"
prove "$work/bin/pilotd" "$tag"
