"""What hosts, bundles and images need for common_io: a wheel, and the packages that it requires."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from filelock import FileLock

from trainops import paths
from trainops.config.bundle import Bundle, Need, drafting
from trainops.config.cluster import Cluster
from trainops.errors import InputError, raise_on_errors
from trainops.images import wheels
from trainops.provision import pinned
from trainops.provision.access import PRINT_VERSION
from trainops.provision.common_io_wheels import VERSION, Python, Wheel, choose
from trainops.provision.platforms import Platform
from trainops.remote.ssh import Ssh

VERSIONED_NAME = re.compile(r"python(\d\.\d+)m?")


def wheel_for(cluster: Cluster, python_version: str, architecture: str) -> Path:
    """The vendor's wheel or ours, on this machine and under its own name."""
    python = Python.usual(python_version, architecture)
    return choose(cluster, python, f"python{python.version}").obtain(cluster)


def interpreters_of(cluster: Cluster, host: str) -> list[str]:
    """`common_io_interpreters` as the role sees it, for code that runs outside a playbook."""
    if host not in cluster.nodes + cluster.header:
        return []
    listed = _listed(cluster, host, "common_io_interpreters")
    if listed is None:
        return ["python3"] if host in cluster.header else []
    return listed


def needs(
    cluster: Cluster,
    platforms: Mapping[str, Platform],
    pythons: Mapping[str, Mapping[str, str]] | None = None,
) -> list[Need]:
    """List what the bundle must hold for these hosts. `pythons` is as in the bundle's facts."""
    found: list[Need] = []
    for host, platform in platforms.items():
        for version in _versions_on(cluster, host, (pythons or {}).get(host, {})):
            python = Python.usual(version, platform.architecture)
            wheel = choose(cluster, python, f"python{version} on {host}")
            if not isinstance(wheel.source, Path):
                found.append(pinned.need(cluster, wheel.source))
            found.append(_packages_need(cluster, wheel, python))
    return list({need.path: need for need in found}.values())


def packages_for(cluster: Cluster, wheel: Wheel, python: Python) -> Path:
    """Return a zip of all the packages that the wheel requires."""
    need = _packages_need(cluster, wheel, python)
    digest = hashlib.sha256(repr(need.about).encode()).hexdigest()
    return obtain_packages(cluster, need, digest[:24])


def obtain_packages(cluster: Cluster, need: Need, cache_key: str = "") -> Path:
    """Return the bundle's zip of wheels. With no bundle, fetch it once into the cache."""
    if bundle := Bundle.of(cluster):
        raise_on_errors(bundle.lacks([need]))
        return bundle.folder / need.path
    path = paths.cache() / "wheels" / cache_key / need.path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # Ansible works on each host in a process.
        if not path.exists():
            with drafting(path, path.parent) as draft:
                need.make(draft)
    return path


def _packages_need(cluster: Cluster, wheel: Wheel, python: Python) -> Need:
    # Ours is known by what it requires, so that a change to its code spoils no bundle.
    about: dict[str, object] = (
        {"requirements": sorted(map(str, wheels.requirements_of(wheel.source)))}
        if isinstance(wheel.source, Path)
        else {"wheel": wheel.sha256}
    )
    path = f"common_io/{python.machine}/python{python.version}.zip"
    return Need(path, about | {"abi": python.abi}, partial(_fetch_packages, cluster, wheel, python))


def _fetch_packages(cluster: Cluster, wheel: Wheel, python: Python, target: Path) -> None:
    requirements = wheels.requirements_of(wheel.obtain(cluster))
    wheels.fetch(requirements, python.version, python.abi, python.machine, target)


def _versions_on(cluster: Cluster, host: str, known: Mapping[str, str]) -> list[str]:
    """Return the interpreters' versions. The host is asked only if nothing else gives them."""
    interpreters = interpreters_of(cluster, host)
    stated = _listed(cluster, host, "common_io_python_versions") if interpreters else None
    for version in stated or ():
        if not VERSION.fullmatch(version):
            problem = f"common_io_python_versions has {version}, which common_io does not run on"
            remedy = 'Write each in quotes, like "3.10": unquoted, YAML reads it as 3.1.'
            raise InputError.at(host, problem, remedy)
    return stated or [known.get(name) or version_of(cluster, host, name) for name in interpreters]


def version_of(cluster: Cluster, host: str, interpreter: str) -> str:
    if named := VERSIONED_NAME.fullmatch(Path(interpreter).name):
        return named[1]
    ssh = Ssh.to(cluster.environment, host)
    return ssh.run(*command_for(interpreter), "-c", PRINT_VERSION).split()[-1]


def command_for(interpreter: str) -> list[str]:
    """Return the command that starts it over SSH, where quoting would keep ~/ from expanding."""
    if interpreter.startswith("~/"):
        return ["sh", "-c", 'exec "$HOME/$0" "$@"', interpreter.removeprefix("~/")]
    return [interpreter]


def _listed(cluster: Cluster, host: str, name: str) -> list[str] | None:
    document = cluster.environment.inventory.resolve(host, [name])
    raise_on_errors(document.findings)
    value = document.data.get(name)
    if value is not None and not isinstance(value, list):
        raise InputError.at(document.where((name,)), f"{name} must be a list", "Put it in [ ].")
    return None if value is None else [str(item) for item in value]
