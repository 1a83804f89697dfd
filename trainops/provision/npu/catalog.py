"""The vendor's files: what each is, by its name, and which of them a host takes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from trainops.ascend.versions import is_same
from trainops.config.settings import PinnedFile
from trainops.errors import Finding, InputError, listing, raise_on_errors
from trainops.provision.pinned import name_of

CHIPS = ("910", "910b", "310p")
HARDWARE = ("driver", "firmware")
CANN = ("toolkit", "nnae", "nnrt")
ADD_ONS = ("kernels", "nnal", "tfplugin")
"""Each is made for CANN of its own version."""
SOFTWARE = (*CANN, *ADD_ONS, "docker-runtime")
"""In the order in which they are installed."""
WHEELS = ("npu_bridge", "npu_device")
"""The TensorFlow adapters of CANN 8 and later."""

CHIP = r"(?P<chip>[a-z\d]+)"
MACHINE = r"(?P<machine>aarch64|x86[-_]64)"
VERSION = r"(?P<version>\d[a-z\d.]*(?:-(?!linux|aarch64|arm64|x86)[a-z\d.]+)?)"
# A browser numbers a second download, as in "NAME (1).run".
END = rf"_{VERSION}(?:_linux(?:-{MACHINE})?)?(?: ?\(\d+\))?\.run"
NAMES = (
    rf"ascend-hdk-{CHIP}-npu-(?P<kind>driver|firmware){END}",
    rf"atlas-{CHIP}-(?:hdk-npu|cann)-(?P<kind>driver|firmware|kernels){END}",
    rf"ascend-(?:cann|fwk)-(?P<kind>toolkit|nnae|nnrt|nnal|tfplugin){END}",
    rf"ascend-cann-(?P<kind>kernels)-{CHIP}{END}",
    rf"ascend-cann-{CHIP}-(?P<kind>ops){END}",
    rf"ascend-(?P<kind>docker-runtime){END}",
    rf"(?P<kind>npu_bridge|npu_device)-(?P<version>[^-]+)-.*?{MACHINE}?\.whl",
)
KEEP_THE_NAME = (
    "Keep the vendor's own file name, such as Ascend-hdk-910-npu-driver_23.0.7_linux-aarch64.run. "
    "docs/operate/ascend-setup.md lists them."
)


@dataclass(frozen=True)
class Label:
    """What a file's name says."""

    kind: str
    version: str
    chip: str | None
    machine: str | None


@dataclass(frozen=True)
class Installer(Label):
    file: PinnedFile

    @property
    def name(self) -> str:
        return name_of(self.file)


def label_of(name: str) -> Label | None:
    for pattern in NAMES:
        if found := re.fullmatch(pattern, name, re.IGNORECASE):
            parts = {key: value.lower() for key, value in found.groupdict().items() if value}
            kind = "kernels" if parts["kind"] == "ops" else parts["kind"]
            machine = parts.get("machine", "").replace("-", "_") or None
            return Label(kind, found["version"], parts.get("chip"), machine)
    return None


def recognise(files: Iterable[PinnedFile], where: str) -> list[Installer]:
    labels = [(file, label_of(name_of(file))) for file in files]
    raise_on_errors(
        Finding(where, f"{name_of(file)} is no Ascend installer that is known", KEEP_THE_NAME)
        for file, label in labels
        if label is None
    )
    return [Installer(**vars(label), file=file) for file, label in labels if label]


def choose(listed: list[Installer], chip: str, machine: str, host: str) -> dict[str, Installer]:
    """Choose the host's installer of each kind. The list may also hold other hosts'."""
    if chip not in CHIPS:
        remedy = (
            f"npu.yml prepares {listing(CHIPS)} hosts. Prepare this one with the vendor's tools."
        )
        raise InputError.at(host, f"has {chip} chips", remedy)
    chosen: dict[str, Installer] = {}
    for one in listed:
        if one.chip in (None, chip) and one.machine in (None, machine):
            other = chosen.setdefault(one.kind, one)
            if not is_same(one.version, other.version):
                problem = f"npu_installers has both {other.name} and {one.name}"
                raise InputError.at(host, problem, "Keep one version of each kind.")
    raise_on_errors(
        Finding(
            host,
            f"has {chip} chips on {machine}, and no {kind} in npu_installers is for those",
            "Add the one for this host, or give its group a list of its own.",
        )
        for kind in dict.fromkeys(one.kind for one in listed)
        if kind not in chosen
    )
    return chosen
