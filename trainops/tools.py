"""The system's programs that trainops starts, and the command that installs each."""

import os
import platform
import re
import shutil
import sys
import traceback

from trainops.errors import InputError

# Its package for apt-get, dnf and brew. None where there is none.
PACKAGES: dict[str, tuple[str | None, str | None, str | None]] = {
    "apt-get": (None, None, None),
    "bash": ("bash", "bash", "bash"),
    "createrepo_c": ("createrepo-c", "createrepo_c", None),
    "dnf": ("dnf dnf-plugins-core", "dnf dnf-plugins-core", None),
    "docker": ("docker.io", "moby-engine", "--cask docker"),
    "dpkg-deb": ("dpkg", None, "dpkg"),
    "dpkg-query": ("dpkg", None, None),
    "g++": ("g++", "gcc-c++", "gcc"),
    "gcc": ("gcc libc6-dev", "gcc", "gcc"),
    "git": ("git", "git", "git"),
    "ip": ("iproute2", "iproute", None),
    "kubectl": ("kubernetes-client", "kubernetes-client", "kubectl"),
    "mmdebstrap": ("mmdebstrap", None, None),
    "mount": ("mount", "util-linux", None),
    "nsenter": ("util-linux", "util-linux", None),
    "setsid": ("util-linux", "util-linux", None),
    "skopeo": ("skopeo", "skopeo", "skopeo"),
    "ssh": ("openssh-client", "openssh-clients", "openssh"),
    "ssh-keygen": ("openssh-client", "openssh", "openssh"),
    "tar": ("tar", "tar", "gnu-tar"),
    "umount": ("mount", "util-linux", None),
    "unshare": ("util-linux", "util-linux", None),
}
# What setuptools says when a package with no wheel finds no compiler.
NO_COMPILER = re.compile(r"(?:command|execute|directory:) '(?:\S*[-/])?(gcc|cc|g\+\+|c\+\+)'")


def missing(name: str) -> InputError:
    return InputError.at("this machine", f"has no {name}", how_to_install(name))


def require(*names: str) -> None:
    """Raise an error that lists every missing program, before the work starts."""
    if absent := [name for name in names if shutil.which(name) is None]:
        raise InputError(*(finding for name in absent for finding in missing(name).findings))


def require_compiler(build_output: str) -> None:
    """Raise if a failed build's output asks for a compiler that is missing."""
    if asked := NO_COMPILER.search(build_output):
        require("g++" if "+" in asked[1] else "gcc")


def not_started(error: BaseException) -> InputError | None:
    """The explanation, if the error is subprocess failing to find a program on PATH."""
    if not isinstance(error, FileNotFoundError) or error.__traceback__ is None:
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    name = str(error.filename)
    is_program = frame.f_globals["__name__"] == "subprocess" and "/" not in name
    return missing(name) if is_program else None


def how_to_install(name: str) -> str:
    if name not in PACKAGES:
        return "Install it, or add its folder to PATH."
    apt, dnf, brew = PACKAGES[name]
    sudo = "sudo " if os.geteuid() else ""
    if sys.platform == "darwin":
        installer, package = "brew", brew
    elif _family() & {"fedora", "rhel", "centos", "openeuler", "kylin"}:
        installer, package = f"{sudo}dnf", dnf
    else:
        installer, package = f"{sudo}apt-get", apt
    if package is None:
        return "Do this on Debian or Ubuntu."
    return f"Install it: {installer} install {package}"


def _family() -> set[str]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return set()
    return set(f"{release['ID']} {release.get('ID_LIKE', '')}".lower().split())
