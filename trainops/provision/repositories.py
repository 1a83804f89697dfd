"""System packages with all their dependencies, as a flat repository in one tar file."""

import hashlib
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trainops.config.cluster import Cluster
from trainops.errors import InputError
from trainops.provision import apt, rpm
from trainops.provision.platforms import Platform


def make(cluster: Cluster, platform: Platform, names: Sequence[str], target: Path) -> None:
    is_debian = platform.family == "debian"
    sources = _stated_sources(cluster, platform) or (apt.mirror_for(platform) if is_debian else [])
    if not sources:
        release = f"{platform.distribution}-{platform.release}"
        example = "deb URL SUITE main" if is_debian else "URL"
        remedy = f"Name them: trainops_bundle_sources: {{{release}: [{example}]}}."
        raise InputError.at(release, "this machine has no package sources for it", remedy)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        make_repository = apt.make_repository if is_debian else rpm.make_repository
        make_repository(names, sources, platform, Path(folder))
        with tarfile.open(target, "w") as tar:
            for file in sorted(Path(folder).iterdir()):
                tar.add(file, file.name, filter=_readable)


def origin(cluster: Cluster, platform: Platform) -> str:
    """Hash the stated sources, which may hold a login. Machines' own mirrors all count as one."""
    sources = _stated_sources(cluster, platform)
    return hashlib.sha256("\n".join(sources).encode()).hexdigest() if sources else ""


def _stated_sources(cluster: Cluster, platform: Platform) -> list[str]:
    stated = cluster.settings.trainops_bundle_sources
    return stated.get(platform.key) or stated.get(f"{platform.distribution}-{platform.release}", [])


def _readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make a member readable by everybody, since apt on a host reads as a user of its own."""
    member.mode = 0o755 if member.isdir() else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member
