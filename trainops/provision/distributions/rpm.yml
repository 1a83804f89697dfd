---
# System packages by purpose. `differences` replaces lists for one os-release ID, or ID-VERSION_ID.
ids: [openeuler, alinux, centos, rocky, almalinux, rhel]
# These number their repositories and modules by major release alone.
enterprise_linux: [centos, rocky, almalinux, rhel]
# The platform that a release's modules are built for, if not el and its major release.
module_platforms: {alinux-3: al8}
cni_bin_dir: /usr/libexec/cni
mpi_bin_dir: /usr/lib64/openmpi/bin
clock: {service: chronyd, config: /etc/chrony.conf}
registry: {service: docker-distribution, config: /etc/docker-distribution/registry/config.yml, user: root}
packages:
  node: [ca-certificates, conntrack-tools, iproute, iptables, kmod, procps-ng, containernetworking-plugins]
  containerd: [containerd.io]
  apparmor: []
  docker: [docker-ce]
  clock: [chrony]
  nfs: [nfs-utils]
  registry: [docker-distribution]
  # These distributions have none of their own.
  node_exporter: []
  prometheus: []
  kubernetes: [kubeadm, kubelet, kubectl]
  trainer: [ca-certificates, iproute, iptables, procps-ng, openssh-clients, tar, openmpi]
  npu: [pciutils, net-tools, e2fsprogs, kmod, unzip, which]
  npu_build: [dkms, systemd-udev, kernel-headers, "kernel-devel-{kernel}", gcc, gcc-c++, gcc-gfortran, make, cmake,
              zlib-devel, libffi-devel, openssl-devel, sqlite-devel, lapack-devel, python3-devel]
  gpu_build: [kernel-headers, "kernel-devel-{kernel}", gcc, make]
differences:
  openeuler:
    containerd: [containerd]
    docker: [moby-engine, moby-client]
  # Its own containerd is 1.2, with no CRI. Docker's packages for CentOS 7 run there.
  openeuler-22.03:
    containerd: [containerd.io]
    docker: [docker-ce]
