#!/bin/busybox sh
# shellcheck shell=busybox
# The guest's first process. When it fails, the kernel panics and QEMU exits.
set -e
export PATH=/usr/sbin:/usr/bin

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /run
mount --make-rshared /
mkdir -p /var/log

modprobe -a virtio_pci virtio_net overlay nf_conntrack
# As on the nodes of any common distribution.
sysctl -w fs.protected_symlinks=1 fs.protected_hardlinks=1 net.ipv4.ip_forward=1

hostname guest
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
echo 'root:x:0:0::/:/bin/false' >/etc/passwd
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
ip link set lo up
ip link set eth0 up
ip address add 10.250.0.2/24 dev eth0
ip route add default via 10.250.0.1

containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in /*-image.tar; do
  ctr --namespace k8s.io images import "$image"
done
kube-proxy --kubeconfig /etc/kubernetes/kubeconfig &
kubelet --kubeconfig /etc/kubernetes/kubeconfig --config /etc/kubernetes/kubelet.yaml --node-ip 10.250.0.2
