"""A host's cards, from any text that nvidia-smi printed."""

import itertools
import re
from collections import Counter
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple, Union

from trainops_files.tool_output import ESCAPES, last_line
from trainops_nvidia import health, layouts
from trainops_nvidia.health import Fault
from trainops_nvidia.layouts import Entry, Process, ProcessList

SAVE_AGAIN = (
    "Save all that one of these prints: nvidia-smi, nvidia-smi -q, or "
    "nvidia-smi --query-gpu=index,name,... --format=csv with its header."
)
PREPARE = "Prepare the host: run playbooks/gpu.yml."
FAILURES = {
    "Driver/library version mismatch": "The driver was upgraded while it ran. Reboot the host.",
    "couldn't communicate with the NVIDIA driver": (
        "The driver is not loaded. Reboot if it was just installed. After a new kernel, or with "
        "Secure Boot, see `dkms status` and dmesg."
    ),
    "Driver Not Loaded": "Reboot if the driver was just installed; else see dmesg.",
    "couldn't find libnvidia-ml": PREPARE,
    "No devices were found": "See whether `lspci -d 10de:` lists a card, and then dmesg.",
    "Insufficient Permissions": "Let this user open /dev/nvidia*. The group is often `video`.",
    "Failed to initialize NVML": "In a container, start it again. On a host, see dmesg.",
    "is not a valid field to query": "This driver lacks that field. Leave it out.",
}
READERS = (layouts.table_cards, layouts.query_cards, layouts.csv_cards, layouts.listed_cards)
IDENTITY = ("pci.bus_id", "uuid", "index")
MPS_SERVER = "mps-server"
HELD_SHARE = 0.25
"""With this much of its memory in use a card is held, even if no process can be seen."""


class Unreadable(ValueError):
    """Its arguments are the place, the problem and the remedy."""


class Gpu(NamedTuple):
    id: int
    """nvidia-smi's index."""
    name: str
    uuid: Optional[str]
    bus: Optional[str]
    compute_capability: Optional[str]
    memory_used_mb: Optional[int]
    memory_total_mb: Optional[int]
    pids: Tuple[int, ...]
    """Its compute processes. A desktop's, which also draw, do not count."""
    mode: Optional[str]
    """`MIG` or `Prohibited`, if it is set so that no job can have all of it."""
    faults: Tuple[Fault, ...]
    is_examined: bool
    """Whether the text has any field that could show a fault."""

    @property
    def health(self) -> str:
        if self.faults:
            return "Critical" if any(fault.is_critical for fault in self.faults) else "Warning"
        return "OK" if self.is_examined else "UNKNOWN"

    @property
    def is_usable(self) -> bool:
        return self.health != "Critical" and not self.mode

    @property
    def is_idle(self) -> bool:
        used, total = self.memory_used_mb, self.memory_total_mb
        return not self.pids and not (used and total and used > total * HELD_SHARE)

    def as_json(self) -> Dict[str, object]:
        content = dict(self._asdict(), health=self.health, pids=list(self.pids))
        del content["is_examined"]
        return dict(content, faults=[fault.problem for fault in self.faults])


class Info(NamedTuple):
    driver: Optional[str]
    cuda: Optional[str]
    """The newest CUDA that the driver supports."""
    cards: Tuple[Gpu, ...]
    warnings: Tuple[Tuple[str, str], ...]
    """Problems, each with its remedy."""


class _Card:
    """All that the text has said of one card so far."""

    def __init__(self) -> None:
        self.fields: Dict[str, str] = {}
        self.processes: Optional[List[Process]] = None

    def is_named_by(self, fields: Dict[str, str]) -> Optional[bool]:
        """None if the two have no kind of name in common."""
        for key in (key for key in IDENTITY if key in fields and key in self.fields):
            if key == "pci.bus_id":
                return health.slot(fields[key]) == health.slot(self.fields[key])
            return fields[key] == self.fields[key]
        return None

    def update(self, entry: Entry) -> None:
        name = self.fields.get("name")
        self.fields.update(entry.fields)
        if name and self.fields["name"].endswith("..."):  # The table shortens it.
            self.fields["name"] = name
        if entry.processes is not None:
            self.processes = entry.processes

    def as_gpu(self, unused: Iterator[int]) -> Gpu:
        """A card whose index is not given takes the first that is unused."""
        fields, index = self.fields, _number(self.fields.get("index"))
        mode = "Prohibited" if fields.get("compute_mode") == "Prohibited" else None
        holders = (
            p for p in self.processes or () if "G" not in p.kind and MPS_SERVER not in p.name
        )
        return Gpu(
            id=next(unused) if index is None else index,
            name=_known(fields.get("name")) or "unknown",
            uuid=_known(fields.get("uuid")),
            bus=_known(fields.get("pci.bus_id")),
            compute_capability=_known(fields.get("compute_cap")),
            memory_used_mb=_number(fields.get("memory.used")),
            memory_total_mb=_number(fields.get("memory.total")),
            pids=tuple(sorted({process.pid for process in holders})),
            mode="MIG" if fields.get("mig.mode.current", "").startswith("Enabled") else mode,
            faults=tuple(dict.fromkeys(health.field_faults(fields))),
            is_examined=not health.EVIDENCE.isdisjoint(fields),
        )


def read(text: str, where: str) -> Info:
    """Read every output in the text. Of several readings of a card, the last one counts."""
    text = re.sub("[\ufeff\u200b\0]", "", ESCAPES.sub("", text)).replace("\xa0", " ")
    lines = [line.rstrip() for line in re.split(r"\r*\n|\r", text)]
    try:
        found = [list(reader(lines)) for reader in READERS]
        lists = list(layouts.csv_processes(lines))
    except layouts.CutShort as error:
        raise Unreadable("{}:{}".format(where, error.args[0]), error.args[1], SAVE_AGAIN) from error
    entries = [entry for each in (*found, layouts.lost_cards(lines)) for entry in each]
    if not entries:
        raise failure(text, where)
    cards = _merge([*entries, *lists])
    given = {_number(card.fields.get("index")) for card in cards}
    unused = (number for number in itertools.count() if number not in given)
    gpus = sorted((card.as_gpu(unused) for card in cards), key=lambda gpu: gpu.id)
    versions = layouts.versions(text)
    drivers = [_known(card.fields.get("driver_version")) for card in cards]
    driver = versions.get("driver_version") or next(filter(None, drivers), None)
    warnings = _warnings(text, cards, has_repeats=any(map(_has_repeats, found)))
    return Info(driver, versions.get("cuda_version"), tuple(gpus), warnings)


def failure(text: str, where: str) -> Unreadable:
    """Return the error for a text that shows no card."""
    for sign, remedy in FAILURES.items():
        for line in (line for line in text.splitlines() if sign in line):
            return Unreadable(where, "nvidia-smi failed: " + last_line(line), remedy)
    return Unreadable(where, "shows no card: " + last_line(text), SAVE_AGAIN)


def _merge(outputs: Sequence[Union[Entry, ProcessList]]) -> List[_Card]:
    cards: List[_Card] = []
    recent: List[_Card] = []  # With `-i`, a list of processes is only of the card before it.
    for output in sorted(outputs, key=lambda output: output.line):
        if isinstance(output, ProcessList):
            _add_processes(list(dict.fromkeys(recent or cards)), output)
            recent = []
            continue
        card = next((card for card in cards if card.is_named_by(output.fields)), None)
        if card is None:
            card = _Card()
            cards.append(card)
        card.update(output)
        recent.append(card)
    return cards


def _add_processes(cards: List[_Card], listed: ProcessList) -> None:
    """In a container, this list has processes that the table leaves out. It has no types."""
    for card in cards:
        named = [(card.is_named_by(row), row) for row in listed.rows]
        if len(cards) > 1 and any(is_own is None for is_own, _ in named):
            continue
        kinds = {process.pid: process.kind for process in card.processes or ()}
        pids = [(_number(row["pid"]), row) for is_own, row in named if is_own is not False]
        card.processes = [
            Process(pid, kinds.get(pid, ""), row.get("process_name", ""))
            for pid, row in pids
            if pid is not None
        ]


def _has_repeats(entries: List[Entry]) -> bool:
    names = Counter(tuple(entry.fields.get(key) for key in IDENTITY) for entry in entries)
    return any(count > 1 and any(name) for name, count in names.items())


def _warnings(text: str, cards: List[_Card], has_repeats: bool) -> Tuple[Tuple[str, str], ...]:
    warnings = []
    if has_repeats:
        problem = "holds several readings of a card, and the last one is shown"
        warnings.append((problem, "Save one host's output, once."))
    if len(cards) > 1 and any(card.fields.keys().isdisjoint(IDENTITY) for card in cards):
        problem = "does not say which card each row is, so each is shown as a card"
        warnings.append((problem, "Add `index` to the query."))
    attached = max(map(int, re.findall(r"Attached GPUs *: *(\d{1,4})", text)), default=0)
    if attached > len(cards):
        problem = "shows {} of its {} cards, so their numbers may be wrong"
        warnings.append((problem.format(len(cards), attached), SAVE_AGAIN))
    if any(card.processes is None for card in cards):
        problem = "does not list the processes of every card, so a busy one may look idle"
        warnings.append((problem, "Plain nvidia-smi lists them. Else the text may be cut short."))
    return tuple(warnings)


def _known(value: Optional[str]) -> Optional[str]:
    is_missing = not value or re.match(
        r"\[|N/A|ERR!|Unknown Error|Not Supported|GPU is lost", value
    )
    return None if is_missing else value


def _number(value: Optional[str]) -> Optional[int]:
    found = re.fullmatch(r"(\d{1,12})(?:\.0+)? *(?:MiB|MB)?", value or "")
    return int(found.group(1)) if found else None
