"""What is left to do on an NVIDIA host."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trainops.errors import Finding
from trainops.provision import cards
from trainops.provision.gpu import catalog
from trainops.provision.gpu.catalog import DEPENDENCY, DRIVER, FABRIC, TOOLKIT, Package, kind_of
from trainops.provision.gpu.settings import GpuSettings
from trainops.provision.gpu.state import (
    FABRIC_MANAGER,
    INITRAMFS,
    PERSISTENCE,
    RECEIPT,
    RUNTIME,
    SWITCHES,
    State,
)
from trainops.provision.platforms import Platform

LABEL = {"trainops/accelerator": "nvidia"}
"""Of the nodes that run the device plugin."""


@dataclass(frozen=True)
class GpuPlan:
    settings: GpuSettings
    state: State
    platform: Platform
    listed: list[Package]
    """Those of the inventory that are for the host's platform."""
    warnings: list[Finding] = field(default_factory=list)

    @property
    def needs_fabric_manager(self) -> bool:
        stated = self.settings.gpu_fabric_manager
        return bool(self.state.devices(SWITCHES)) if stated is None else stated

    @property
    def listed_driver(self) -> str:
        return catalog.driver_version(catalog.versions_of(self.listed))

    @property
    def has_other_driver(self) -> bool:
        """Whether the host has a driver that we did not install. It is never changed."""
        state = self.state
        return state.has_run_file or (bool(state.driver) and not state.has_our_driver)

    @property
    def manages_driver(self) -> bool:
        return not self.has_other_driver and bool(self.listed_driver or self.state.has_our_driver)

    @cached_property
    def due(self) -> list[Package]:
        left_out = {DRIVER: self.has_other_driver, FABRIC: not self.needs_fabric_manager}
        return [one for one in self.listed if not left_out.get(one.kind) and self._lacks(one)]

    @property
    def replaced(self) -> list[str]:
        """Our packages of another driver. Some distributions put the branch in their names."""
        if not self.changes_driver or self.platform.family != "debian":
            return []
        unlisted = (self.state.ours & self.state.packages.keys()) - {p.name for p in self.listed}
        return sorted(name for name in unlisted if kind_of(name) in (DRIVER, FABRIC))

    @property
    def changes_driver(self) -> bool:
        there = self.state.driver
        return bool(there and catalog.driver_versions(catalog.versions_of(self.due))) and (
            self.listed_driver != there or self._changes_modules
        )

    @property
    def upgrades(self) -> list[str]:
        """One line for each kind whose version changes."""
        state = self.state
        lines: dict[str, str] = {}
        for one in self.due:
            if (there := state.packages.get(one.name, one.version)) != one.version:
                lines.setdefault(one.kind, f"replace {one.kind} {there} with {one.version}")
        if self.changes_driver:
            other = ", with other kernel modules" if self._changes_modules else ""
            lines[DRIVER] = f"replace driver {state.driver} with {self.listed_driver}{other}"
        return list(lines.values())

    @property
    def will_reboot(self) -> bool:
        is_new = self.manages_driver and not self.state.driver
        is_taken = is_new and self.state.raw["has_nouveau"]
        return bool(self.state.awaiting_reboot or self.changes_driver or is_taken)

    @property
    def outcome(self) -> dict[str, str]:
        """The host's packages, once the plan is carried out."""
        kept = {n: v for n, v in self.state.packages.items() if n not in self.replaced}
        return kept | catalog.versions_of(self.due)

    @property
    def has_toolkit(self) -> bool:
        return bool(self.state.raw["programs"][RUNTIME]) or TOOLKIT in map(kind_of, self.outcome)

    @property
    def changes(self) -> list[str]:
        there = self.state.packages
        return [f"remove {name} {there[name]}" for name in self.replaced] + [
            f"replace {one.name} {there[one.name]} with {one.version}"
            if there.get(one.name, one.version) != one.version
            else f"install {one.name} {one.version}"
            for one in self.due
        ]

    def refuse_unallowed_reboot(self) -> None:
        if not self.settings.gpu_allow_reboot:
            raise cards.unallowed_reboot(self.state.host, [DRIVER], "gpu_allow_reboot")

    def for_roles(self) -> dict[str, Any]:
        state, programs = self.state, self.state.raw["programs"]
        ours = sorted(state.ours | {one.name for one in self.due if one.kind != DEPENDENCY})
        unheld = [name for name in ours if name in self.outcome and name not in state.held]
        is_debian = self.platform.family == "debian"
        gets_daemon = bool(programs[PERSISTENCE]) or DRIVER in (one.kind for one in self.due)
        keeps_awake = self.manages_driver and self.settings.gpu_persistence and gets_daemon
        wanted = {PERSISTENCE: keeps_awake, FABRIC_MANAGER: self._runs_fabric_manager}
        receipt = json.dumps({"format": 1, "packages": ours}, indent=2) + "\n"
        rebuilds = [[name, *words] for name, words in INITRAMFS.items() if programs[name]]
        return {
            "packages": self.changes,
            "receipt": {"path": RECEIPT, "content": receipt},
            "is_disruptive": bool(self.upgrades),
            "manages_driver": self.manages_driver,
            "has_nouveau": state.raw["has_nouveau"],
            "rebuild_initramfs": next(iter(rebuilds), []),
            "apt_holds": unheld if is_debian else [],
            "dnf_config": state.dnf_config,
            "dnf_excludes": state.dnf_excludes + unheld if unheld and not is_debian else [],
            "has_persistence": keeps_awake,
            "idle_services": [name for name in wanted if wanted[name] and self._is_idle(name)],
            "awaiting_reboot": state.awaiting_reboot,
            "will_reboot": self.will_reboot,
            "is_well": not state.driver_findings,
            "has_toolkit": self.has_toolkit,
            "docker_has_runtime": state.docker_has_runtime,
            "labels": LABEL if self.settings.gpu_device_plugin else {},
        }

    @property
    def _changes_modules(self) -> bool:
        listed = catalog.kernel_modules(one.name for one in self.listed)
        there = catalog.kernel_modules(self.state.packages)
        return bool(listed and there) and listed != there

    @property
    def _runs_fabric_manager(self) -> bool:
        is_ours = FABRIC in map(kind_of, self.state.ours | {one.name for one in self.due})
        return self.needs_fabric_manager and is_ours

    def _is_idle(self, service: str) -> bool:
        unit = self.state.raw["units"][service]
        is_up = unit["is_active"] or self.state.awaiting_reboot
        return not (is_up and unit["is_enabled"])

    def _lacks(self, package: Package) -> bool:
        there = self.state.packages.get(package.name)
        if there is None or package.name in self.state.unfinished:
            return True
        return there != package.version and package.kind != DEPENDENCY
