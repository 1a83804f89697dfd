"""What the inventory gives its NPU hosts: checked as a whole, and carried in the bundle."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from ipaddress import IPv4Network
from itertools import combinations, product

from trainops.ascend.versions import VersionFile
from trainops.compatibility.table import Table
from trainops.config.bundle import Bundle, Need
from trainops.config.cluster import Cluster
from trainops.config.settings import PinnedFile
from trainops.errors import Finding, raise_on_errors
from trainops.provision import pinned
from trainops.provision.common_io import obtain_packages
from trainops.provision.npu import catalog, python_packages
from trainops.provision.npu.compatibility import conflicts
from trainops.provision.npu.run_file import driver_version_file
from trainops.provision.npu.settings import NpuSettings, settings_of
from trainops.provision.npu.state import State
from trainops.provision.platforms import MACHINES, Platform


def needs(cluster: Cluster, platforms: Mapping[str, Platform]) -> Iterator[Need]:
    """Yield the NPU hosts' files. The chips are not known here, so those for all are carried."""
    for host in (host for host in cluster.npu if host in platforms):
        settings, architecture = settings_of(cluster, host), platforms[host].architecture
        for file in _files(cluster, settings, architecture):
            yield pinned.need(cluster, file)
        if settings.npu_python_version:
            yield python_packages.need(settings, architecture)


def refuse_mistakes(cluster: Cluster, architectures: Mapping[str, str]) -> None:
    """Raise whatever would stop these hosts half way, before any of them is changed."""
    settings = {host: settings_of(cluster, host) for host in cluster.npu}
    files = [f for h, a in architectures.items() for f in _files(cluster, settings[h], a)]
    raise_on_errors([*_shared_numbers(settings), *pinned.problems(cluster, files)])
    for host, architecture in architectures.items():
        if settings[host].npu_python_version:
            obtain_packages(cluster, python_packages.need(settings[host], architecture))


def conflicts_among(
    cluster: Cluster, host: str, chosen: Mapping[str, catalog.Installer], table: Table
) -> list[Finding]:
    """What npu.yml would refuse on a bare host. With no driver or CANN, the host's own decide."""
    if "driver" not in chosen or chosen.keys().isdisjoint(catalog.CANN):
        return []
    bare = State(host, "", {"files": {}, "notes": {}})
    python = settings_of(cluster, host).npu_python_version
    found = conflicts(chosen, bare, python, partial(_carried_driver, cluster), table)
    return [finding for finding in found if finding.severity == "error"]


def _carried_driver(cluster: Cluster, driver: catalog.Installer) -> VersionFile | None:
    bundle, need = Bundle.of(cluster), pinned.need(cluster, driver.file)
    is_carried = bundle and (bundle.folder / need.path).is_file()
    return driver_version_file(bundle.folder / need.path) if bundle and is_carried else None


def _files(cluster: Cluster, settings: NpuSettings, architecture: str) -> list[PinnedFile]:
    listed = catalog.recognise(settings.npu_installers, cluster.environment.where())
    files = [one.file for one in listed if one.machine in (None, MACHINES[architecture])]
    return files + ([settings.npu_device_plugin] if settings.npu_device_plugin else [])


def _shared_numbers(settings: Mapping[str, NpuSettings]) -> Iterator[Finding]:
    for (host, own), (other, theirs) in combinations(settings.items(), 2):
        if not (spans := _span(own)) or not (others := _span(theirs)):
            continue
        is_near = max(spans.start, others.start) < min(spans.stop, others.stop)
        if is_near and _overlap(own.npu_subnets, theirs.npu_subnets):
            problem = f"its cards would get addresses that {host}'s get too"
            yield Finding(other, problem, "Give each host an npu_host_number of its own.")


def _span(settings: NpuSettings) -> range:
    """The places that a host takes in each of its subnets."""
    if not settings.npu_subnets:
        return range(0)
    share = -(-settings.npu_cards_per_host // len(settings.npu_subnets))
    return range((settings.npu_host_number - 1) * share, settings.npu_host_number * share)


def _overlap(own: Sequence[str], theirs: Sequence[str]) -> bool:
    try:
        return any(IPv4Network(a).overlaps(IPv4Network(b)) for a, b in product(own, theirs))
    except ValueError:  # The host's own plan names the mistake.
        return False
