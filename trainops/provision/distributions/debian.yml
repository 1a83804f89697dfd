---
# System packages by purpose. `differences` replaces lists for one os-release ID, or ID-VERSION_ID.
ids: [debian, ubuntu]
cni_bin_dir: /usr/lib/cni
mpi_bin_dir: /usr/bin
clock: {service: chrony, config: /etc/chrony/chrony.conf}
registry: {service: docker-registry, config: /etc/docker/registry/config.yml, user: docker-registry}
packages:
  # With pigz, containerd and Docker unpack an image faster.
  node: [ca-certificates, conntrack, iproute2, iptables, kmod, procps, containernetworking-plugins, pigz]
  containerd: [containerd]
  # Where the kernel has AppArmor on, containers run unconfined without its parser.
  apparmor: [apparmor]
  docker: [docker.io, pigz]
  clock: [chrony]
  nfs: [nfs-common]
  registry: [docker-registry]
  node_exporter: [prometheus-node-exporter]
  prometheus: [prometheus, prometheus-alertmanager]
  kubernetes: [kubeadm, kubelet, kubectl]
  trainer: [ca-certificates, iproute2, iptables, procps, openssh-client, openmpi-bin]
  npu: [pciutils, net-tools, e2fsprogs, kmod, unzip]
  npu_build: [dkms, udev, "linux-headers-{kernel}", gcc, g++, gfortran, make, cmake, openssl, zlib1g-dev,
              libsqlite3-dev, libssl-dev, libffi-dev, libblas-dev, libopenblas-dev]
  # The driver's packages ask for dkms themselves, but not for the running kernel's headers.
  gpu_build: ["linux-headers-{kernel}", gcc, make]
differences:
  debian-13:
    docker: [docker.io, docker-cli, pigz]
codenames:
  debian-12: bookworm
  debian-13: trixie
  ubuntu-20.04: focal
  ubuntu-22.04: jammy
  ubuntu-24.04: noble
