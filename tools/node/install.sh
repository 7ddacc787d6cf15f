#!/usr/bin/env bash
# Usage: tools/node/install.sh
# Unpacks QEMU, Kubernetes and the guest's files into out/node. It installs nothing and needs no root.
# Debian drops a package's old versions, so only Kubernetes is pinned; out/node/*/packages lists the rest.
set -euo pipefail

root="$(cd "$(dirname "$0")/../.." && pwd)"
version="$(sed -n 's/^readonly kubernetes_version=//p' "$root/tools/install.sh")"
readonly root version out="$root/out/node"

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# needs STATUS PACKAGE... lists the packages, and those that they need beyond what dpkg's file STATUS holds.
needs() {
  printf '%s\n' "${@:2}"
  apt-get install --simulate --no-install-recommends -o Dir::State::status="$1" "${@:2}" | awk '$1 == "Inst" { print $2 }'
}

# unpack FOLDER unpacks the packages that standard input lists.
unpack() {
  local debs="$out/debs" deb
  echo "Unpacking Debian's packages into $1" >&2
  mkdir -p "$debs"
  (cd "$debs" && sort -u | xargs apt-get download -qq -o APT::Sandbox::User="$(id -un)") ||
    fail 'apt-get could not fetch them. Run "sudo apt-get update", and try again.'
  for deb in "$debs"/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink --directory "$1"
    dpkg-deb --show "$deb" >>"$1/packages"
  done
  rm -r "$debs"
}

# new_root FOLDER
new_root() {
  local name
  mkdir -p "$1"/{dev,proc,run,sys,tmp}
  for name in bin lib lib64 sbin; do
    mkdir -p "$1/usr/$name" && ln -s "usr/$name" "$1/$name"
  done
}

install_host() {
  new_root "$out/host"
  needs /var/lib/dpkg/status qemu-system-{x86,common,data} seabios e2fsprogs | unpack "$out/host"
}

install_kubernetes() {
  echo "Installing Kubernetes $version with micromamba" >&2
  micromamba create --quiet --yes --prefix "$out/kubernetes" --channel conda-forge kubernetes-{server,client}="$version" >&2 ||
    fail "micromamba could not install kubernetes-server and kubernetes-client $version."
}

install_guest() {
  local guest="$out/guest" name
  new_root "$guest"
  needs /dev/null busybox-static containerd containernetworking-plugins iptables mount runc | unpack "$guest"
  # The kernel's dependencies only build an initial RAM disk, which an NVMe root does not need.
  unpack "$guest" <<<"$kernel"

  # What the packages' own scripts would do.
  ln -s "boot/vmlinuz-${kernel#linux-image-}" "$guest/vmlinuz"
  "$guest/bin/busybox" depmod -b "$guest" "${kernel#linux-image-}"
  for name in iptables{,-save,-restore}; do
    ln -s xtables-nft-multi "$guest/sbin/$name"
  done
  ln -s ../bin/busybox "$guest/sbin/modprobe"
  cp "$out"/kubernetes/bin/{kubelet,kube-proxy} "$guest/bin/"
}

stamp="$version $(cksum <"$0")"
[[ -f $out/installed && $(<"$out/installed") == "$stamp" ]] && exit
[[ $(dpkg --print-architecture 2>/dev/null) == amd64 ]] || fail "The guest is built from Debian's packages, so this needs Debian on amd64."
command -v micromamba >/dev/null || fail "This needs micromamba on PATH, to install the kubelet and the controllers."
kernel="$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')" || true
[[ -n $kernel ]] || fail 'apt does not know linux-image-cloud-amd64, a package of Debian. Run "sudo apt-get update", and try again.'
rm -rf "$out"
install_host
install_kubernetes
install_guest
echo "$stamp" >"$out/installed"
