"""The guests' disks and the programs that run them, all from Debian 13 and all cached."""

import hashlib
import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass

from tests.kernel import layout
from trainops.lab import parts
from trainops.lab.shell import cached, run
from trainops.provision import apt
from trainops.provision.platforms import Platform

TOOLS = ("qemu-system-x86", "qemu-utils", "chrony", "e2fsprogs", "fdisk", "util-linux")
PACKAGES = (
    *("linux-image-cloud-amd64", "systemd", "systemd-sysv", "udev", "dbus", "openssh-server"),
    *("python3", "sudo", "iproute2", "kmod", "procps", "tzdata"),
)

MIB = 2**20
ROOT_MIB, SWAP_MIB = 16384, 64
PARTITIONS = f"""label: gpt
start=1MiB, size={SWAP_MIB}MiB, type=swap, name=swap
size={SWAP_MIB}MiB, type=linux, name=spare
size={ROOT_MIB}MiB, type=linux, name=root
"""
"""systemd activates the first by its type, unless fstab lists some swap."""


@dataclass(frozen=True)
class Disk:
    """A Debian 13 server: what it has beyond PACKAGES, and a script that is run in its root."""

    name: str
    packages: tuple[str, ...] = ()
    script: str = ""

    def build(self):
        """The folder of disk.raw, vmlinuz and initrd.img."""
        recipe = (self, PACKAGES, PARTITIONS, _installer())
        return cached(f"guests/{self.name}-{_digest(recipe)}", self._write)

    def _write(self, folder):
        root = folder / "root"
        root.mkdir(parents=True)
        run("tar", "--extract", "--xattrs", "--numeric-owner", "-f", _debian(), "-C", root)
        if self.packages:
            _install(self.packages, root)
        _in_root(root, _installer() + self.script)
        for name in ("vmlinuz", "initrd.img"):
            (file,) = root.glob(f"boot/{name}-*")
            shutil.copy(file, folder / name)
        _partition(folder / "disk.raw", root)
        shutil.rmtree(root)


STOCK = Disk(
    "stock",
    ("systemd-timesyncd",),
    """
    echo 'PARTLABEL=swap none swap sw 0 0' >>/etc/fstab
    printf '[Swap]\\nWhat=/dev/vda2\\n[Install]\\nWantedBy=swap.target\\n' \
        >/etc/systemd/system/dev-vda2.swap
    systemctl enable dev-vda2.swap
    """,
)
"""With timesyncd, one swap partition in fstab, and one that has a unit."""

MINIMAL = Disk("minimal")
"""With no time daemon, and a swap partition that only its type activates."""

CLIENT = Disk("client", ("nfs-common",))
"""Ready to mount the NAS."""

NAS = Disk(
    "nas",
    ("nfs-kernel-server",),
    f"""
    mkdir {layout.EXPORT}
    echo '{layout.EXPORT} {layout.GATEWAY}/24(rw,no_root_squash,no_subtree_check)' >/etc/exports
    install -d -o nobody -g nogroup {layout.SQUASHED}
    echo '{layout.SQUASHED} {layout.GATEWAY}/24(rw,no_subtree_check)' >>/etc/exports
    """,
)


def tools():
    return parts.unpacked(f"guests/tools-{_digest(TOOLS)}", TOOLS, layout.SUITE, dependencies=True)


def tool(name):
    """The command for one of TOOLS' programs. They need Debian 13's C library and its loader."""
    libraries = tools() / "usr/lib/x86_64-linux-gnu"
    (program,) = tools().glob(f"usr/*bin/{name}")
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, program]


def keys():
    """The folder of the SSH keys and the sudo password that every disk has."""

    def make(folder):
        folder.mkdir(mode=0o700)
        for name in ("user", "host"):
            run("ssh-keygen", "-t", "ed25519", "-N", "", "-C", name, "-f", folder / name)
        (folder / "password").write_text(secrets.token_hex(12))

    return cached("guests/keys", make)


def _digest(recipe):
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]


def _debian():
    def bootstrap(tar):
        options = ["--variant=minbase", "--format=tar", f"--include={','.join(PACKAGES)}"]
        options += [f"--dpkgopt=path-exclude=/usr/share/{p}/*" for p in ("doc", "man", "locale")]
        # This machine's mirror, proxy and logins serve the download, and must not stay.
        options.append('--customize-hook=rm "$1/etc/apt/apt.conf.d/99mmdebstrap"')
        options.append('--customize-hook=: >"$1/etc/apt/sources.list"')
        sources = "\n".join([*parts.sources(layout.SUITE), ""])
        with tempfile.NamedTemporaryFile("w") as settings:
            settings.write(apt.network_settings())
            settings.flush()
            command = ["mmdebstrap", *options, f"--aptopt={settings.name}", layout.SUITE, tar, "-"]
            run("unshare", "--mount", *command, stdin=sources)

    return cached(f"guests/debian-{_digest(PACKAGES)}.tar", bootstrap)


def _install(packages, root):
    platform = Platform.of("guest", "debian", "13", "x86_64", "")
    apt.make_repository(packages, parts.sources(layout.SUITE), platform, root / "debs")
    script = f"""
        printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
        echo 'deb [trusted=yes] file:/debs ./' >/etc/apt/sources.list
        apt-get update
        apt-get install --yes --no-install-recommends {" ".join(packages)}
        : >/etc/apt/sources.list
        rm -r /debs /usr/sbin/policy-rc.d /var/lib/apt/lists/*
        """
    _in_root(root, script)


def _in_root(root, script):
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
    apart = ("unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", f"--root={root}")
    run(*apart, "sh", "-ec", 'eval "$(cat)"', stdin=script, env=env)


def _installer():
    """What Debian's installer and the server's owner would have done."""
    key = {file.name: file.read_text().strip() for file in keys().iterdir()}
    script = f"""
        useradd --create-home --shell /bin/bash --groups sudo {layout.USER}
        echo '{layout.USER}:{key["password"]}' | chpasswd --crypt-method SHA512
        for home in /root /home/{layout.USER}; do
            mkdir -p $home/.ssh; echo '{key["user.pub"]}' >$home/.ssh/authorized_keys
        done
        rm /etc/ssh/ssh_host_* /etc/hostname /etc/resolv.conf
        (umask 077; echo '{key["host"]}' >/etc/ssh/ssh_host_ed25519_key)
        echo 'LoginGraceTime 0' >/etc/ssh/sshd_config.d/slow.conf
        : >/etc/machine-id
        echo 'PARTLABEL=root / ext4 defaults 0 0' >/etc/fstab
        echo 'nameserver {layout.GATEWAY}' >/etc/resolv.conf
        echo '127.0.0.1 localhost' >/etc/hosts
        systemctl enable systemd-networkd
        # QEMU loads the initramfs from outside, and making one under emulation takes minutes.
        echo update_initramfs=no >/etc/initramfs-tools/update-initramfs.conf
        """
    for name, address in layout.ADDRESSES.items():
        network = ["[Match]", f"MACAddress={layout.mac(name)}", "[Network]"]
        network += [f"Address={address}/24", f"Gateway={layout.GATEWAY}"]
        script += f"""
        printf '%s\\n' {" ".join(map(repr, network))} >/etc/systemd/network/10-{name}.network
        echo '{address} {name}' >>/etc/hosts
        """
    return script


def _partition(disk, root):
    """Write a sparse GPT disk. Nothing is mounted for it."""
    root_start = (1 + 2 * SWAP_MIB) * MIB
    disk.touch()
    os.truncate(disk, root_start + (ROOT_MIB + 1) * MIB)
    run(*tool("sfdisk"), "--no-tell-kernel", disk, stdin=PARTITIONS)
    for start in (1, 1 + SWAP_MIB):
        run(*tool("mkswap"), f"--offset={start * MIB}", disk, SWAP_MIB * 1024)
    options = f"offset={root_start},nodiscard,assume_storage_prezeroed=1"
    run(*tool("mke2fs"), "-F", "-t", "ext4", "-E", options, "-d", root, disk, f"{ROOT_MIB}M")
