"""A host's gpu_* variables. roles/gpu has their defaults and descriptions."""

from trainops.config.cluster import Cluster
from trainops.config.schema import Section
from trainops.config.settings import PinnedFile
from trainops.provision.cards import role_settings


class GpuSettings(Section):
    gpu_packages: list[PinnedFile]
    gpu_build_tools: bool
    gpu_modules_are_signed: bool
    gpu_allow_upgrade: bool
    gpu_allow_reboot: bool
    gpu_persistence: bool
    gpu_fabric_manager: bool | None = None
    gpu_device_plugin: PinnedFile | None = None


def settings_of(cluster: Cluster, host: str) -> GpuSettings:
    return role_settings(GpuSettings, "gpu", cluster, host)
