"""Compare an NPU host with the inventory: plan what is left to do, or refuse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trainops.compatibility.table import Table, read_table
from trainops.errors import Finding, raise_on_errors
from trainops.provision import cards
from trainops.provision.npu import catalog, python_packages
from trainops.provision.npu.catalog import Installer
from trainops.provision.npu.compatibility import DriverReader, conflicts
from trainops.provision.npu.ports import Addressing, addressing
from trainops.provision.npu.settings import NpuSettings
from trainops.provision.npu.state import State
from trainops.provision.npu.steps import NpuStep, hardware_steps, software_steps

ACCELERATORS = {"910": "huawei-Ascend910", "910b": "huawei-Ascend910", "310p": "huawei-Ascend310P"}
FORMS = {
    ("910", 8): "module",
    ("910", 4): "half",
    ("910", 2): "card",
    ("910b", 16): "module-910b-16",
    ("910b", 8): "module-910b-8",
    ("910b", 2): "card-910b-2",
}


@dataclass(frozen=True)
class NpuPlan:
    settings: NpuSettings
    state: State
    hardware: list[NpuStep]
    software: list[NpuStep]
    addressing: Addressing
    adapters: list[Installer]
    warnings: list[Finding]

    @property
    def upgrades(self) -> list[NpuStep]:
        return [step for step in self.hardware + self.software if step.replaces]

    @property
    def is_disruptive(self) -> bool:
        """Whether it interrupts the cards. Such hosts are changed one at a time, when idle."""
        is_flashing = self.hardware and self.state.versions("driver")
        return bool(self.upgrades or self.addressing.replaced or is_flashing)

    @property
    def python_receipt(self) -> str:
        if not self.settings.npu_python_version:
            return ""
        return python_packages.receipt(self.settings, self.state.machine, self.adapters)

    def refuse_unallowed_reboot(self) -> None:
        if not self.settings.npu_allow_reboot:
            parts = self.state.awaiting_reboot
            raise cards.unallowed_reboot(self.state.host, parts, "npu_allow_reboot")

    def for_roles(self) -> dict[str, Any]:
        state = self.state
        labels = _node_labels(state.chip, len(state.devices), state.machine)
        return {
            "chip": state.chip,
            "has_account": state.raw["has_account"],
            # Firmware is written through the driver, so that has to be running.
            "hardware": [] if "driver" in state.awaiting_reboot else list(map(str, self.hardware)),
            "awaiting_reboot": state.awaiting_reboot,
            "software": list(map(str, self.software)),
            "lacks_addresses": bool(self.addressing.calls),
            "lacks_python": self.python_receipt not in ("", state.raw["python_receipt"]),
            "is_disruptive": self.is_disruptive,
            "is_well": not state.health_findings,
            "has_runtime": bool(state.versions("docker-runtime")),
            "labels": labels | self.settings.npu_node_labels,
        }


def make_plan(
    settings: NpuSettings,
    state: State,
    engine: str | None,
    read_driver: DriverReader,
    table: Table | None = None,
) -> NpuPlan:
    listed = catalog.recognise(settings.npu_installers, state.host)
    chosen = catalog.choose(listed, state.chip, state.machine, state.host)
    python = settings.npu_python_version
    warnings = raise_on_errors(conflicts(chosen, state, python, read_driver, table or read_table()))
    plan = NpuPlan(
        settings,
        state,
        hardware_steps(chosen, state),
        software_steps(chosen, state, engine),
        addressing(settings, state),
        [chosen[kind] for kind in catalog.WHEELS if kind in chosen],
        warnings,
    )
    raise_on_errors(_check_allowed(plan))
    return plan


def _check_allowed(plan: NpuPlan) -> Iterator[Finding]:
    settings, state, replaced = plan.settings, plan.state, plan.addressing.replaced
    if plan.upgrades and not settings.npu_allow_upgrade:
        switch = "npu_allow_upgrade"
        yield cards.unallowed_upgrade(state.host, "npu_installers", plan.upgrades, switch)
    if replaced and not settings.npu_allow_readdress:
        more = f", and {len(replaced) - 1} more" if replaced[1:] else ""
        yield Finding(
            state.host,
            f"npu_subnets would change {replaced[0]}{more}",
            "To allow that, one host at a time, set npu_allow_readdress: true. If the host has "
            "only moved in the inventory, give it its old place as npu_host_number.",
        )
    will_reboot = state.awaiting_reboot and settings.npu_allow_reboot
    if (plan.is_disruptive or will_reboot) and state.busy_cards:
        yield cards.in_use(state.host, state.busy_cards)


def _node_labels(chip: str, count: int, machine: str) -> dict[str, str]:
    """Return the labels by which the vendor's device plugin and scheduler know the host."""
    form = FORMS.get((chip, count))
    return {
        "node-role.kubernetes.io/worker": "worker",
        "workerselector": "dls-worker-node",
        "host-arch": "huawei-arm" if machine == "aarch64" else "huawei-x86",
        "accelerator": ACCELERATORS[chip],
        **({"accelerator-type": form} if form else {}),
    }
