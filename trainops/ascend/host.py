"""An Ascend host and its cards, as a survey found them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from trainops.errors import Finding
from trainops_ascend.smi_table import WORKING

GROUP = "npu"
"""The inventory group of Ascend hosts."""
MANAGEMENT_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")


def is_inference(chip: str) -> bool:
    """Whether it is an inference chip. Those have no network port."""
    return chip.startswith("310")


@dataclass(frozen=True)
class Card:
    """One compute chip. Some boards carry two."""

    id: int
    """The physical id: for the rank table, `hccn_tool -i` and /dev/davinciN."""
    logical_id: int
    """The id for ASCEND_DEVICE_ID on the host. A container counts its own cards from 0."""
    name: str
    health: str
    pids: tuple[int, ...] = ()
    address: str | None = None
    cpus: tuple[int, ...] = ()
    memory_used_mb: int | None = None
    memory_total_mb: int | None = None
    containers: tuple[str, ...] = ()
    """Running containers that were given the card. They hold it even while they are idle."""
    saved_address: str | None = None
    """The address in /etc/hccn.conf."""
    link_up: bool | None = None
    tls: bool | None = None
    port_problem: Finding | None = None
    """Why the address, the link or the TLS switch is not known."""

    @property
    def is_usable(self) -> bool:
        return self.health.lower() in WORKING

    @property
    def is_idle(self) -> bool:
        return not (self.pids or self.containers)


@dataclass(frozen=True)
class NpuHost:
    resource: ClassVar[str] = GROUP

    name: str
    address: str
    chip: str
    """The kind of chip, by its PCI id: 910, 910b, 310p and so on."""
    cards: dict[int, Card]
    env_scripts: list[str] = field(default_factory=list)
    """CANN's set_env.sh files, in the order to source them."""
    container_mounts: list[str] = field(default_factory=list)
    """What a container needs of the driver, read-only at the same paths."""
    driver: str | None = None
    firmware: str | None = None
    user: str = "root"
    nodes: dict[str, bool] = field(default_factory=dict)
    """The device nodes that exist, and whether `user` may open each."""
    warnings: tuple[Finding, ...] = ()

    def devices(self, card_ids: Iterable[int]) -> list[str]:
        own = [f"/dev/davinci{card}" for card in card_ids]
        return own + [node for node in MANAGEMENT_NODES if node in self.nodes]

    def vacated(self) -> Self:
        cards = {n: replace(card, pids=(), containers=()) for n, card in self.cards.items()}
        return replace(self, cards=cards)

    def port_warnings(self) -> list[Finding]:
        findings = dict.fromkeys(card.port_problem for card in self.cards.values())
        return [replace(finding, severity="warning") for finding in findings if finding]
