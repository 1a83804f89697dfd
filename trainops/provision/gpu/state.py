"""An NVIDIA host as it is, read from what the module trainops_gpu_state brings back."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trainops.errors import Finding, InputError, listing
from trainops.provision.cards import LEAVE_OUT
from trainops.provision.gpu import catalog
from trainops_nvidia import survey
from trainops_nvidia.cards import Info, Unreadable

RECEIPT = "/etc/trainops/gpu-packages.json"
"""The packages that gpu.yml has installed, or has begun to."""
DNF_CONFIGS = ("/etc/dnf/dnf.conf", "/etc/yum.conf")
FILES = (RECEIPT, *DNF_CONFIGS, "/etc/docker/daemon.json")
PERSISTENCE, FABRIC_MANAGER = "nvidia-persistenced", "nvidia-fabricmanager"
RUNTIME, RUN_FILE_SIGN = "nvidia-container-runtime", "nvidia-uninstall"
INITRAMFS = {"update-initramfs": ["-u", "-k", "all"], "dracut": ["--force"]}
PROGRAMS = (PERSISTENCE, RUNTIME, RUN_FILE_SIGN, *INITRAMFS)
CARDS, SWITCHES = "030[02]", "0680"
"""PCI classes."""
MISMATCH = "Driver/library version mismatch"


def devices_in(listed: str, pci_class: str) -> list[str]:
    """NVIDIA's devices of a class, each by its model if lspci knows that."""
    pattern = rf"(?m)^\S+ (?:.*\[)?{pci_class}\]?: (.*?)\[?10de:[\da-f]{{4}}"
    names = re.findall(pattern, listed)
    return [found[1] if (found := re.search(r"\[(.+)\]", name)) else "" for name in names]


@dataclass(frozen=True)
class State:
    host: str
    raw: Mapping[str, Any]

    def devices(self, pci_class: str) -> list[str]:
        return devices_in(self.raw["pci"], pci_class)

    @cached_property
    def packages(self) -> dict[str, str]:
        """The version of each that is installed, in whole or in part."""
        return {name: re.sub(r"^\d+:", "", version) for name, version, _ in self._rows}

    @property
    def unfinished(self) -> set[str]:
        return {name for name, _, status in self._rows if status[1] != "i"}

    @cached_property
    def ours(self) -> set[str]:
        text = self.raw["files"].get(RECEIPT)
        try:
            receipt = json.loads(text or '{"format": 1, "packages": []}')
            if receipt["format"] == 1:
                return set(receipt["packages"])
        except (ValueError, LookupError, TypeError):
            pass
        problem = "is damaged, or is in a format newer than this trainops"
        remedy = (
            "Upgrade trainops. If you delete the file, the driver counts as not installed by us."
        )
        raise InputError.at(f"{self.host}:{RECEIPT}", problem, remedy)

    @property
    def dnf_config(self) -> str:
        return next((path for path in DNF_CONFIGS if self.raw["files"].get(path)), DNF_CONFIGS[0])

    @property
    def dnf_excludes(self) -> list[str]:
        main = re.search(r"(?ms)^\[main\](.*?)(^\[|\Z)", self.raw["files"].get(self.dnf_config, ""))
        lines = re.findall(r"(?m)^exclude\s*=(.*(?:\n[ \t]+\S.*)*)", main[1] if main else "")
        return " ".join(lines).replace(",", " ").split()

    @property
    def held(self) -> set[str]:
        return {name for name, _, status in self._rows if status[0] == "h"} | {*self.dnf_excludes}

    @property
    def docker_has_runtime(self) -> bool:
        return bool(re.search(r'"nvidia"\s*:\s*\{', self.raw["files"].get(FILES[-1], "")))

    @cached_property
    def info(self) -> Info | Finding:
        """What nvidia-smi says, or a finding that says why it does not."""
        try:
            return survey.read(self.raw["smi"], self.host)
        except Unreadable as error:
            return Finding(*error.args)

    @property
    def running_driver(self) -> str:
        return "" if isinstance(self.info, Finding) else self.info.driver or ""

    @property
    def driver(self) -> str:
        """The installed version, however it came there."""
        return catalog.driver_version(self.packages) or self.running_driver

    @property
    def has_run_file(self) -> bool:
        """Whether NVIDIA's .run installer was used, whose files no package manager knows."""
        return bool(self.raw["programs"][RUN_FILE_SIGN])

    @property
    def has_our_driver(self) -> bool:
        return not self.ours.isdisjoint(catalog.driver_versions(self.packages))

    @property
    def awaiting_reboot(self) -> list[str]:
        """A driver of ours waits for one while nouveau, or its older self, has the cards."""
        is_stale = MISMATCH in self.raw["smi"]["text"] or self.running_driver not in (
            "",
            self.driver,
        )
        return ["driver"] if self.has_our_driver and (is_stale or self.raw["has_nouveau"]) else []

    @property
    def driver_findings(self) -> list[Finding]:
        if isinstance(self.info, Finding):
            return [self.info]
        seen, fitted = len(self.info.cards), len(self.devices(CARDS))
        problem = f"the driver sees {seen} of {fitted} cards"
        return [Finding(self.host, problem, f"See dmesg. {LEAVE_OUT}")] if seen < fitted else []

    @property
    def health_findings(self) -> list[Finding]:
        cards = () if isinstance(self.info, Finding) else self.info.cards
        return self.driver_findings + [
            Finding(self.host, f"card {card.id}: {fault.problem}", f"See dmesg. {LEAVE_OUT}")
            for card in cards
            for fault in card.faults
            if fault.is_critical
        ]

    @property
    def busy_cards(self) -> str:
        """Which cards are held and by whom, or nothing."""
        if isinstance(self.info, Finding):
            names = [f"a card by process {pid}" for pid in self.raw["holders"]]
        else:
            held = (card for card in self.info.cards if not card.is_idle)
            names = [f"card {card.id} by {survey.holders(card)}" for card in held]
        return listing(names) if names else ""

    @cached_property
    def _rows(self) -> list[tuple[str, str, str]]:
        """Name, version and dpkg's two letters of status."""
        rows = re.findall(r"(?m)^(\S+) (\S+) (\w\w)", self.raw["packages"])
        return [row for row in rows if row[2][1] not in "nc"]
