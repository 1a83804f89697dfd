"""A host's npu_* variables. roles/npu has their defaults and descriptions."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from trainops.config.cluster import Cluster
from trainops.config.schema import Mistake, Section
from trainops.config.settings import PinnedFile
from trainops.config.values import Count, Text, as_list, python_version
from trainops.provision.cards import role_settings


def _python(value: object) -> str:
    if isinstance(value, float):
        raise Mistake("is a number, so YAML may have changed it", 'Put it in quotes, like "3.10".')
    return ".".join(python_version(value).split(".")[:2]) if value else ""


def _limit(seconds: int) -> int:
    if not seconds:
        raise Mistake("is 0", "Give the seconds that one installer may take, such as 3600.")
    return seconds


Texts = Annotated[list[Text], BeforeValidator(as_list)]


class NpuSettings(Section):
    npu_installers: list[PinnedFile]
    npu_installer_timeout: Annotated[Count, AfterValidator(_limit)]
    npu_allow_upgrade: bool
    npu_allow_readdress: bool
    npu_allow_reboot: bool
    npu_subnets: Texts
    npu_gateways: Texts
    npu_host_number: Count
    npu_cards_per_host: Count
    npu_python_version: Annotated[str, BeforeValidator(_python)]
    npu_python: Text
    npu_python_packages: Texts
    npu_node_labels: dict[str, Text]
    npu_device_plugin: PinnedFile | None = None

    @property
    def interpreter(self) -> str:
        return self.npu_python or f"python{self.npu_python_version}"


def settings_of(cluster: Cluster, host: str) -> NpuSettings:
    settings = role_settings(NpuSettings, "npu", cluster, host)
    # Retired hosts keep their places, so that the others keep their addresses.
    number = settings.npu_host_number or cluster.environment.inventory.groups["npu"].index(host) + 1
    return settings.model_copy(update={"npu_host_number": number})
