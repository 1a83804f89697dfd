"""Distributions differ by the data in distributions/, and by nothing else."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from trainops.config.cluster import Cluster
from trainops.config.document import read_yaml
from trainops.config.values import is_on
from trainops.errors import InputError, listing
from trainops.provision.gpu import catalog
from trainops.provision.gpu.settings import settings_of as gpu_settings_of

ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def architecture_of(where: str, machine: str) -> str:
    if machine not in ARCHITECTURES:
        raise InputError.at(where, f"{machine} is not supported", "Use amd64 or arm64.")
    return ARCHITECTURES[machine]


@cache
def families() -> dict[str, dict[str, Any]]:
    files = sorted(Path(__file__).with_name("distributions").glob("*.yml"))
    return {file.stem: read_yaml(file).data for file in files}


@dataclass(frozen=True)
class Platform:
    distribution: str
    """The ID of /etc/os-release, in lower case."""
    release: str
    """Its VERSION_ID."""
    architecture: str
    kernel: str = ""

    @classmethod
    def of(
        cls, where: str, distribution: str, release: str, machine: str, kernel: str = ""
    ) -> Self:
        known = [name for family in families().values() for name in family["ids"]]
        if distribution.lower() not in known:
            remedy = f"Supported: {listing(known)}."
            raise InputError.at(where, f"{distribution} is not a supported distribution", remedy)
        return cls(distribution.lower(), release, architecture_of(where, machine), kernel)

    @property
    def key(self) -> str:
        return f"{self.distribution}-{self.release}-{self.architecture}"

    @property
    def family(self) -> str:
        return next(name for name, data in families().items() if self.distribution in data["ids"])

    @property
    def data(self) -> dict[str, Any]:
        return families()[self.family]

    @property
    def packages(self) -> dict[str, list[str]]:
        """The names of its packages, by purpose."""
        lists: dict[str, list[str]] = self.data["packages"]
        for key in (self.distribution, f"{self.distribution}-{self.release}"):
            lists = lists | self.data["differences"].get(key, {})
        return lists


def system_packages(
    cluster: Cluster, host: str, platform: Platform, met: Collection[str] = ()
) -> list[str]:
    """All that site.yml installs on this host, but for the purposes that are `met` there."""
    settings = cluster.settings
    names = ("base_manage_clock", "base_storage_type", "base_extra_packages", "docker_enabled")
    variables = cluster.environment.inventory.resolve(host, names).data
    is_node = host in cluster.nodes
    purposes = {
        **dict.fromkeys(("node", "containerd", "apparmor"), is_node),
        "docker": is_node and is_on(variables.get("docker_enabled")),
        "clock": is_node and is_on(variables.get("base_manage_clock")),
        "nfs": is_node
        and settings.trainops_storage_source
        and variables.get("base_storage_type", "nfs").startswith("nfs"),
        "registry": host in cluster.registry,
        "kubernetes": is_node and not settings.trainops_bundle,
    }
    extra = variables.get("base_extra_packages", []) if is_node else []
    return _packages(platform, purposes | dict.fromkeys(met, False), extra)


def trainer_packages(
    cluster: Cluster, host: str, platform: Platform, met: Collection[str] = ()
) -> list[str]:
    """All that trainers.yml installs on this host, for npu.yml and gpu.yml too."""
    if host not in cluster.trainers:
        return []
    names = ("docker_enabled", "npu_build_tools", "trainer_extra_packages")
    variables = cluster.environment.inventory.resolve(host, names).data
    purposes = {
        "trainer": True,
        **dict.fromkeys(("docker", "apparmor"), is_on(variables.get("docker_enabled"))),
        "npu": host in cluster.npu,
        "npu_build": host in cluster.npu and is_on(variables.get("npu_build_tools")),
        "gpu_build": host in cluster.gpu and _builds_gpu_driver(cluster, host),
    }
    extra = variables.get("trainer_extra_packages", [])
    return _packages(platform, purposes | dict.fromkeys(met, False), extra)


def _builds_gpu_driver(cluster: Cluster, host: str) -> bool:
    settings = gpu_settings_of(cluster, host)
    listed = catalog.recognise(settings.gpu_packages, host)
    return settings.gpu_build_tools and catalog.builds_modules(one.name for one in listed)


def monitoring_packages(
    cluster: Cluster, host: str, platform: Platform, met: Collection[str] = ()
) -> list[str]:
    """All that monitoring.yml installs on this host."""
    purposes = {
        "node_exporter": host in cluster.with_node_exporter,
        "prometheus": host in cluster.monitoring,
    }
    return _packages(platform, purposes | dict.fromkeys(met, False), [])


PACKAGES_OF = {
    "cluster": system_packages,
    "trainers": trainer_packages,
    "monitoring": monitoring_packages,
}
"""The parts that playbooks set up: site.yml's, trainers.yml's and monitoring.yml's."""


def _packages(platform: Platform, purposes: dict[str, Any], extra: list[str]) -> list[str]:
    """`{kernel}` in a name is the host's kernel release."""
    lists = platform.packages
    packages = [name for purpose, wanted in purposes.items() if wanted for name in lists[purpose]]
    return [name.replace("{kernel}", platform.kernel) for name in dict.fromkeys(packages + extra)]
