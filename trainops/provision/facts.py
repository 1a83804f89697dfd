"""The machines that a bundle is made for: asked over SSH, carried in a file, or stated."""

import platform as this_machine
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from trainops import paths
from trainops.compatibility.stack import Machine
from trainops.config.cluster import Cluster
from trainops.errors import Finding, InputError, listing, raise_on_errors
from trainops.provision import hardware
from trainops.provision.access import platforms_of
from trainops.provision.common_io import VERSIONED_NAME, interpreters_of, version_of
from trainops.provision.platforms import ARCHITECTURES, Platform, architecture_of
from trainops.remote.ssh import Ssh
from trainops_supervisor import folder as files

ASK_AGAIN = "Run `invoke bundle --check` where the hosts are in reach, and carry the file it names."
OUT_OF_REACH = Finding(
    "invoke bundle",
    "asks the hosts what they run",
    "Where they are out of reach, give --facts FILE, or --platform such as debian-12-amd64.",
    "warning",
)


@dataclass(frozen=True)
class Facts:
    layouts: list[dict[str, Platform]]
    """Each gives a platform for every host. The bundle serves them all."""
    control: set[str]
    """The architectures that the control machine may have."""
    pythons: dict[str, dict[str, str]] = field(default_factory=dict)
    """By host, the version of each interpreter whose name does not say it."""
    machines: list[Machine] = field(default_factory=list)
    """The cards and drivers of the groups gpu and npu."""


class FactsFile(BaseModel):
    format: Literal[1] = 1
    control: list[str]
    hosts: dict[str, Platform]
    pythons: dict[str, dict[str, Annotated[str, Field(pattern=r"^\d\.\d+$")]]] = {}
    machines: list[Machine] = []


def saved_at(cluster: Cluster) -> Path:
    return paths.home() / cluster.environment.name / "facts.json"


def ask(cluster: Cluster) -> Facts:
    """Ask the hosts for their facts, and save them to be carried to a machine with internet."""
    try:
        hosts = platforms_of(cluster, with_packages(cluster))
        hosts |= {host: _ask_header(cluster, host) for host in _served(cluster) - hosts.keys()}
        pythons = {host: _ask_pythons(cluster, host) for host in hosts}
    except InputError as error:
        raise InputError(*error.findings, OUT_OF_REACH) from error
    machines = hardware.survey(cluster.environment, cluster.gpu + cluster.npu)
    saved = FactsFile(control=_control(), hosts=hosts, pythons=pythons, machines=machines)
    files.write(str(saved_at(cluster)), saved.model_dump())
    return Facts([hosts], set(saved.control), pythons, machines)


def read(cluster: Cluster, file: Path) -> Facts:
    try:
        saved = FactsFile.model_validate_json(file.read_bytes())
    except OSError as error:
        raise InputError.at(file, f"cannot be read: {error.strerror}", ASK_AGAIN) from error
    except ValidationError as error:
        problem = "holds no facts, or is in a format newer than this trainops"
        raise InputError.at(file, problem, ASK_AGAIN) from error
    hosts = {}
    for host in sorted(_served(cluster)):
        unasked = _unversioned(cluster, host) - saved.pythons.get(host, {}).keys()
        if host not in saved.hosts or unasked:
            subject = f"{listing(sorted(unasked))} on {host}" if unasked else host
            raise InputError.at(file, f"says nothing of {subject}", ASK_AGAIN)
        where, entry = f"{file}: {host}", saved.hosts[host]
        if host in with_packages(cluster):
            hosts[host] = _platform(where, entry.key, entry.kernel)
        else:
            hosts[host] = Platform("", "", architecture_of(where, entry.architecture))
    control = {architecture_of(str(file), machine) for machine in saved.control}
    return Facts([hosts], control, saved.pythons, saved.machines)


def saved_machines(cluster: Cluster) -> list[Machine]:
    """What the hosts had when `invoke bundle` last asked them from this machine."""
    try:
        machines = FactsFile.model_validate_json(saved_at(cluster).read_bytes()).machines
    except (OSError, ValidationError):
        return []
    return [each for each in machines if each.name in cluster.hosts]


def stated(cluster: Cluster, keys: Sequence[str], kernels: Sequence[str]) -> Facts:
    """Make facts from --platform and --kernel. Any host may have any of those."""
    platforms = [_platform("--platform", key, kernel) for key in keys for kernel in kernels or [""]]
    hosts = sorted(_served(cluster))
    remedy = 'Say it in the inventory, as common_io_python_versions: ["3.11"], or use --facts.'
    raise_on_errors(
        Finding(host, f"--platform does not say which version {listing(sorted(names))} is", remedy)
        for host in hosts
        if (names := _unversioned(cluster, host))
    )
    layouts = [dict.fromkeys(hosts, platform) for platform in platforms]
    return Facts(layouts, {*_control(), *(platform.architecture for platform in platforms)})


def with_packages(cluster: Cluster) -> list[str]:
    """List the hosts that get system packages. A header alone may run any distribution."""
    watching = cluster.monitoring + cluster.with_node_exporter
    return list(dict.fromkeys(cluster.nodes + cluster.registry + cluster.trainers + watching))


def _served(cluster: Cluster) -> set[str]:
    return {*with_packages(cluster), *(h for h in cluster.header if interpreters_of(cluster, h))}


def _unversioned(cluster: Cluster, host: str) -> set[str]:
    """The common_io interpreters whose version only the host can tell."""
    if cluster.environment.inventory.raw(host).get("common_io_python_versions"):
        return set()
    names = interpreters_of(cluster, host)
    return {name for name in names if not VERSIONED_NAME.fullmatch(Path(name).name)}


def _ask_header(cluster: Cluster, host: str) -> Platform:
    machine = Ssh.to(cluster.environment, host).run("uname", "-m").split()[-1]
    return Platform("", "", architecture_of(host, machine))


def _ask_pythons(cluster: Cluster, host: str) -> dict[str, str]:
    return {name: version_of(cluster, host, name) for name in sorted(_unversioned(cluster, host))}


def _platform(where: str, key: str, kernel: str) -> Platform:
    if not (match := re.fullmatch(r"([A-Za-z]+)-(\d[\w.]*)-(\w+)", key)):
        remedy = "Write ID-VERSION_ID-ARCHITECTURE as in /etc/os-release, like ubuntu-22.04-arm64."
        raise InputError.at(where, f'"{key}" is not a platform', remedy)
    return Platform.of(where, match[1], match[2], match[3], kernel)


def _control() -> list[str]:
    """Return this machine's architecture, or none if it cannot run the bundle, as on macOS."""
    architecture = ARCHITECTURES.get(this_machine.machine())
    return [architecture] if architecture and this_machine.system() == "Linux" else []
