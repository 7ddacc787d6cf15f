#!/usr/bin/env bash
# Usage: manifests/charts/package.sh VERSION FOLDER
# Packages the chart, with the CRDs of the istio.io/api version in go.mod.
set -euo pipefail

readonly version="$1" destination="$2"
root="$(cd "$(dirname "$0")/../.." && pwd)"
stage="$(mktemp -d)"
readonly root stage
trap 'rm -rf "$stage"' EXIT

# A chart's version must be semantic, which a commit's name is not.
chart_version="${version#v}"
[[ $chart_version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-.+)?$ ]] || chart_version="0.0.0-g$version"

go -C "$root" mod download istio.io/api
api="$(go -C "$root" list -m -f '{{.Dir}}' istio.io/api)"
cp -R "$root/manifests/charts/pilotd" "$stage/"
mkdir "$stage/pilotd/files"
cp "$api/kubernetes/customresourcedefinitions.gen.yaml" "$stage/pilotd/files/istio-crds.yaml"
cp "$api/LICENSE" "$stage/pilotd/files/istio-crds.LICENSE"

mkdir -p "$destination"
rm -f "$destination"/pilotd-[0-9]*.tgz
"$root/out/tools/bin/helm" package "$stage/pilotd" --version "$chart_version" --app-version "$version" --destination "$destination"
