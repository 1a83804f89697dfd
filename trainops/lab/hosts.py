"""The lab's hosts: containers that look like Debian servers which somebody else has installed."""

import shutil
from functools import partial
from pathlib import Path

from trainops.lab import credentials, layout, parts, site_packages
from trainops.lab.services import docker, is_listening
from trainops.lab.shell import run, succeeds, wait_until

IMAGE = f"{layout.REGISTRY}/lab/host:bare"
SSH_CONFIG = layout.LIVE / "ssh_config"
SSH_SOCKETS = layout.LIVE / "ssh"

# Beyond Docker's defaults. SYS_TIME, SYS_MODULE and SYS_BOOT are left out, since the hosts share
# this machine's kernel, and SYS_RESOURCE because many machines withhold it.
CAPABILITIES = (
    *("AUDIT_CONTROL", "DAC_READ_SEARCH", "IPC_LOCK", "IPC_OWNER", "LINUX_IMMUTABLE", "NET_ADMIN"),
    *("SYS_ADMIN", "SYS_NICE", "SYS_PTRACE", "SYSLOG"),
)


def start() -> None:
    _write_ssh_config()
    if not docker("images", "--quiet", IMAGE):
        docker("import", parts.host_file_system(), IMAGE)
    existing = docker("ps", "--all", "--format={{.Names}}").split()
    for name in layout.HOSTS:
        if name not in existing:
            _create(name)
    docker("start", *layout.HOSTS)
    for name, address in layout.HOSTS.items():
        wait_until(partial(is_listening, address, 22), f"sshd on {name}")
        # sshd answers before the other units have started. A degraded host has booted too.
        docker("exec", name, "sh", "-c", "systemctl is-system-running --wait || true")


def mount_nas() -> None:
    """Mount the NAS. Call it before the lab's namespaces are made, as they copy the mounts."""
    layout.NAS.mkdir(exist_ok=True)
    if not layout.NAS.is_mount():
        run("mount", "-t", "tmpfs", "-o", f"size={layout.NAS_SIZE},mode=755", "nas", layout.NAS)


def unmount_nas() -> None:
    if layout.NAS.is_mount():
        run("umount", "--lazy", layout.NAS)


def close_connections() -> None:
    for socket in SSH_SOCKETS.glob("*"):
        succeeds("ssh", "-F", "/dev/null", "-S", socket, "-O", "exit", "lab")


def _create(name: str) -> None:
    own = layout.STATE / "hosts" / name
    own.mkdir(parents=True, exist_ok=True)
    for source, target in (
        (Path(__file__).with_name("host-init.sh"), "init"),
        (Path(__file__).with_name("host-sites.sh"), "sites"),
        *(
            (Path(__file__).with_name("ascend") / tool, tool)
            for tool in ("lspci", "ascend-stand-in")
        ),
        (credentials.FOLDER / f"{name}.key", "host.key"),
        (credentials.FOLDER / "ca.crt", "ca.crt"),
        (credentials.FOLDER / "sudo", "password"),
        (credentials.FOLDER / "ssh.pub", "authorized_keys"),
    ):
        shutil.copy(source, own / target)
    admitted = ",".join(layout.HOSTS.values()) if name in layout.BEHIND else "*"
    docker(
        *("create", "--tty", f"--name={name}", f"--hostname={name}", "--cgroupns=private"),
        *(f"--network={layout.NAME}", f"--ip={layout.HOSTS[name]}", "--stop-signal=SIGRTMIN+3"),
        # Without SYS_BOOT, systemd ends a reboot by exiting. The engine then starts it again.
        "--restart=unless-stopped",
        *(f"--cap-add={capability}" for capability in CAPABILITIES),
        *(f"--security-opt={k}=unconfined" for k in ("seccomp", "systempaths", "apparmor")),
        *("--device=/dev/kmsg", "--tmpfs=/run:exec", "--tmpfs=/tmp:exec"),
        # overlayfs cannot be stacked on overlayfs.
        *(f"--volume=/var/lib/{folder}" for folder in ("containerd", "docker", "kubelet")),
        *(f"--volume={own}:/etc/lab:ro", f"--volume={layout.NAS}:/srv/nas"),
        f"--volume={site_packages.repository()}:/etc/lab-packages:ro",
        *("--env=container=docker", IMAGE, "sh", "/etc/lab/init", layout.USER, admitted),
        *(f"{layout.HOSTS[name]}/24", layout.GATEWAY, *layout.SITES.get(name, ())),
    )


def _write_ssh_config() -> None:
    SSH_SOCKETS.mkdir(parents=True, exist_ok=True, mode=0o700)
    keys = (f"{a} {(credentials.FOLDER / f'{n}.pub').read_text()}" for n, a in layout.HOSTS.items())
    (layout.LIVE / "known_hosts").write_text("".join(keys))
    lines = []
    for name, address in layout.HOSTS.items():
        lines += [f"Host {name} {address}", f"  HostName {address}"]
        lines += [f"  ProxyJump {layout.BEHIND[name]}"] if name in layout.BEHIND else []
    lines += [
        "Host *",
        f"  User {layout.USER}",
        f"  IdentityFile {credentials.FOLDER}/ssh.key",
        "  IdentitiesOnly yes",
        "  Ciphers aes128-gcm@openssh.com",  # The cheapest, and both ends share this machine.
        f"  UserKnownHostsFile {layout.LIVE}/known_hosts",
        "  StrictHostKeyChecking yes",
    ]
    SSH_CONFIG.write_text("\n".join(lines) + "\n")
