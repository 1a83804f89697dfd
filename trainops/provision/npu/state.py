"""An NPU host as it is, read from what the module trainops_npu_state brings back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from trainops.ascend import hccn, installers, pci, smi
from trainops.ascend.versions import VersionFile, parse_version_file
from trainops.errors import Finding, InputError, StageError, listing
from trainops.provision.cards import LEAVE_OUT
from trainops.provision.npu.catalog import HARDWARE, label_of

ASCEND = "/usr/local/Ascend"
HCCN_CONF = "/etc/hccn.conf"
VERSION_FILES = {
    "driver": ["driver/version.info"],
    "firmware": ["firmware/version.info"],
    "toolkit": [
        "cann/{machine}-linux/ascend_toolkit_install.info",
        "ascend-toolkit/latest/{machine}-linux/ascend_toolkit_install.info",
    ],
    "nnae": ["nnae/latest/ascend_nnae_install.info"],
    "nnrt": [
        "nnrt/latest/ascend_nnrt_install.info",
        "nnrt/latest/arm64-linux/ascend_nnrt_install.info",
        "nnrt/latest/{machine}-linux/ascend_nnrt_install.info",
    ],
    "kernels": ["cann/{machine}-linux/ascend_ops_install.info"],
    "nnal": ["nnal/atb/latest/version.info"],
    "tfplugin": ["tfplugin/latest/ascend_tfplugin_install.info"],
    "docker-runtime": ["Ascend-Docker-Runtime/ascend_docker_runtime_install.info"],
}
NOTED = ("kernels", "nnal", "tfplugin")
"""Not every release of these is known to write its version, so our note of installing it counts."""
ENV_SCRIPTS = {"toolkit": ("ascend-toolkit", "cann"), "nnae": ("nnae",), "nnrt": ("nnrt",)}
"""The folders that may hold each kind's set_env.sh."""


def version_files(kind: str, machine: str) -> list[str]:
    return [f"{ASCEND}/{path.format(machine=machine)}" for path in VERSION_FILES.get(kind, [])]


def env_scripts(kind: str) -> tuple[str, ...]:
    return tuple(f"{ASCEND}/{folder}/set_env.sh" for folder in ENV_SCRIPTS[kind])


def files_to_read(machine: str) -> list[str]:
    return [HCCN_CONF, *(path for kind in VERSION_FILES for path in version_files(kind, machine))]


@dataclass(frozen=True)
class State:
    host: str
    machine: str
    raw: Mapping[str, Any]

    @cached_property
    def devices(self) -> list[pci.Device]:
        return pci.parse_listing(self.raw["pci"], f"{self.host}: lspci")

    @property
    def chip(self) -> str:
        return pci.chip_of(self.devices, self.host)

    def version_files(self, kind: str) -> list[VersionFile]:
        texts = ((p, self.raw["files"].get(p)) for p in version_files(kind, self.machine))
        return [parse_version_file(text, f"{self.host}:{path}") for path, text in texts if text]

    def versions(self, kind: str) -> list[str]:
        """List the installed versions. Two CANN releases may be installed side by side."""
        found = [file.version for file in self.version_files(kind)]
        # Only tfplugin's file is known to give the version that is in the installer's name.
        if kind in NOTED and self._outcome(kind) and not (found and kind == "tfplugin"):
            label = label_of(self.raw["notes"][kind]["file"])
            found += [label.version] if label else []
        return list(dict.fromkeys(found))

    def has_failed(self, kind: str) -> bool:
        """Whether the last installer failed, which it may do after writing its version file."""
        return kind in self.raw["notes"] and not self._outcome(kind)

    @property
    def awaiting_reboot(self) -> list[str]:
        return [
            kind
            for kind in HARDWARE
            if (outcome := self._outcome(kind))
            and outcome.needs_reboot
            and self.raw["notes"][kind]["boot"] == self.raw["boot"]
        ]

    @cached_property
    def chips(self) -> tuple[smi.Chip, ...] | Finding:
        """The chips that npu-smi lists, or a finding that says why it does not."""
        if self.raw["smi"] is None:
            return Finding(self.host, "has no npu-smi", "Add its driver to npu_installers.")
        try:
            return smi.parse_info(_text(self.raw["smi"]), self.host).chips
        except InputError as error:
            return error.findings[0]

    @property
    def health_findings(self) -> list[Finding]:
        if isinstance(self.chips, Finding):
            return [self.chips]
        remedy = f"See dmesg and `npu-smi info -t health` there. {LEAVE_OUT}"
        problems = [
            f"card {chip.id} has the health {chip.health}"
            for chip in self.chips
            if chip.health.lower() not in ("ok", "warning")
        ]
        if len(self.chips) < len(self.devices):
            problems += [f"the driver sees {len(self.chips)} of {len(self.devices)} cards"]
        return [Finding(self.host, problem, remedy) for problem in problems]

    @property
    def busy_cards(self) -> str:
        """Which cards are held and by whom, or nothing."""
        held = {(card, pid) for card, pid in self.raw["holders"]}
        if not isinstance(self.chips, Finding):
            held |= {(chip.id, pid) for chip in self.chips for pid in chip.pids}
        names = [f"card {card} by process {pid}" for card, pid in sorted(held)]
        return listing(names) if names else ""

    @property
    def ports(self) -> dict[int, hccn.Port]:
        ports = {}
        for card, raw in self.raw["ports"].items():
            where = f"{self.host}, card {card}"
            port = hccn.parse_ip(_text(raw["ip"]), where)
            if port.address and "gateway" in raw:
                gateway = hccn.parse_gateway(_text(raw["gateway"]), where)
                detect = raw["netdetect"]["status"] == 0 and _text(raw["netdetect"])
                netdetect = hccn.parse_netdetect(detect, where) if detect else None
                port = replace(port, gateway=gateway, netdetect=netdetect)
            ports[int(card)] = port
        return ports

    @property
    def saved_ports(self) -> dict[int, hccn.Port]:
        return hccn.parse_conf(self.raw["files"].get(HCCN_CONF, ""), f"{self.host}:{HCCN_CONF}")

    def _outcome(self, kind: str) -> installers.InstallResult | None:
        try:
            note = self.raw["notes"][kind]
            return installers.outcome(note["output"], note["status"], self.host)
        except (KeyError, StageError):
            return None


def _text(done: Mapping[str, Any]) -> str:
    return f"{done['stdout']}\n{done['stderr']}"
