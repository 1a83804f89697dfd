"""The tables of `npu-smi info`. Their headers say what each cell holds, so widths do not matter."""

import re
from collections import Counter
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from trainops_files.tool_output import last_line, lines_of

# A log or a quotation may put something of its own before each line.
ROW = re.compile(r"[^|]*\|(.*)\|")
BORDER = re.compile(r"(?:[^|]*\s)?([+|][-=+]+\|?)")
LABEL = re.compile(r"npu id|chip id|npu util\S*|[^\s(]+(?: ?\([^)]*\))?")
VALUE = re.compile(r"N/A(?: */ *N/A)?|[^\s/]+ */ *[^\s/]+|\S+")
USAGE = re.compile(r"(\d+) */ *(\d+)")
ALIASES = {
    "npu id": "npu",
    "chip id": "chip",
    "phy-id": "id",
    "device": "id",
    "bus-id": "bus",
    "hbm-usage": "hbm",
    "memory-usage": "memory",
    "ddr-usage": "memory",
    "hugepages-usage": "hugepages",
}
SAVE_AGAIN = "Save all that `npu-smi info` prints, once: npu-smi info > FILE."
WORKING = ("ok", "warning")
"""The healths of a card that works. `Warning` is a minor alarm."""


class Unreadable(ValueError):
    """Its arguments are the place, the problem and the remedy."""


class Chip(NamedTuple):
    id: int
    """The physical id: the N of /dev/davinciN."""
    npu: int
    """The board, as `npu-smi -i` names it."""
    chip: int
    name: str
    health: str
    bus: Optional[str]
    memory_used_mb: Optional[int]
    memory_total_mb: Optional[int]
    pids: Tuple[int, ...] = ()

    def as_json(self) -> Dict[str, object]:
        names = ("id", "name", "health", "memory_used_mb", "memory_total_mb")
        return dict({name: getattr(self, name) for name in names}, pids=list(self.pids))


class Info(NamedTuple):
    driver: Optional[str]
    chips: Tuple[Chip, ...]
    lists_processes: bool
    """Whether the process table mentions every NPU. Old drivers print none."""

    def as_json(self) -> Dict[str, object]:
        return {"driver": self.driver, "chips": [chip.as_json() for chip in self.chips]}


class _Row(NamedTuple):
    where: str
    cells: List[str]

    @property
    def titles(self) -> List[str]:
        return [" ".join(cell.lower().split()) for cell in self.cells]

    @property
    def is_header(self) -> bool:
        return self.titles[0].split()[:1] == ["npu"]

    def error(self, problem: str) -> Unreadable:
        remedy = f"{SAVE_AGAIN} If that is what this is, trainops does not know the layout."
        return Unreadable(self.where, problem, remedy)


def read_tables(text: str, where: str) -> Info:
    lines = lines_of(text)
    rows = [
        _Row(f"{where}:{number}", [cell.strip() for cell in found[1].split("|")])
        for number, found in enumerate(map(ROW.fullmatch, lines), 1)
        if found and not BORDER.fullmatch(found[0])
    ]
    starts = [n for n, row in enumerate(rows) if row.is_header and "health" in row.titles]
    if not starts:
        raise Unreadable(where, f"holds no table of cards: {last_line(text)}", SAVE_AGAIN)
    if len(starts) > 1:
        raise Unreadable(rows[starts[1]].where, "a second table of cards begins", SAVE_AGAIN)
    banner = " ".join(cell for row in rows[: starts[0]] for cell in row.cells)
    version = re.search(r"Version: *(\S+)", banner) or re.search(r"npu-smi +(\d\S*)", banner)
    rows = rows[starts[0] :]
    end = next((n for n, row in enumerate(rows) if n and row.is_header), len(rows))
    last = _last_table_line(lines, where)
    chips = _chips(rows[:end])
    counts = list(Counter(chip.npu for chip in chips).values())
    # A thin rule parts the chips of one board, and a thick one closes the board.
    if end == len(rows) and "=" not in last and counts[-1] < min(counts[:-1], default=0):
        raise Unreadable(rows[-1].where, "the table is cut off", SAVE_AGAIN)
    chips, mentioned = _with_processes(chips, rows[end:])
    driver = version[1] if version else None
    return Info(driver, tuple(chips), mentioned >= {chip.npu for chip in chips})


def _last_table_line(lines: List[str], where: str) -> str:
    """Return the table's last line, or raise if it is cut off. An excerpt has no borders."""
    table = [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line[:1] == "|" or line == "+" or ROW.fullmatch(line) or BORDER.fullmatch(line)
    ]
    broken = [n for n, line in table if line[0] == "|" and not ROW.fullmatch(line)]
    number, last = table[-1]
    if ROW.fullmatch(last) and not BORDER.fullmatch(last):
        is_whole = not BORDER.fullmatch(table[0][1]) and "npu-smi" not in table[0][1]
    else:
        # Copies that were edited by hand have rules of slightly different widths.
        rules = (BORDER.fullmatch(line) for _, line in table)
        widths = [len(rule[1]) if rule else 0 for rule in rules]
        is_whole = last.endswith(("+", "|")) and widths[-1] > 0.9 * max(widths) and not widths[-2]
    if broken:
        problem = "the row does not end with |, so the table is cut off, wrapped or edited"
        raise Unreadable(f"{where}:{broken[0]}", problem, SAVE_AGAIN)
    if not is_whole:
        raise Unreadable(f"{where}:{number}", "the table is cut off", SAVE_AGAIN)
    return last


def _chips(rows: List[_Row]) -> List[Chip]:
    height = next((n for n, row in enumerate(rows) if row.cells[0][:1].isdecimal()), 0)
    if not height:
        raise rows[-1].error("the table lists no card")
    titles = " ".join(cell for row in rows[:height] for cell in row.cells)
    other = re.search(r"(Memory|HBM|DDR)\S* ?\((?!Mi?B\))\w+\)", titles)
    if other:
        raise rows[0].error(f"{other[0]} is not in MB")
    header = [[_labels(title) for title in row.titles] for row in rows[:height]]
    chips: Dict[int, Chip] = {}
    for start in range(height, len(rows), height):
        group = rows[start : start + height]
        if len(group) < height:
            raise group[-1].error("the table is cut off, or a chip lacks a row")
        found: Dict[str, str] = {}
        for labels, row in zip(header, group):
            if len(row.cells) != len(labels):
                raise row.error(f"has {len(row.cells)} cells under a header of {len(labels)}")
            for names, cell in zip(labels, row.cells):
                found.update(_values(names, cell, row))
        if found.get("name", "").lower() != "mcu":
            chip = _chip(found, group[0])
            if chips.setdefault(chip.id, chip) is not chip:
                raise group[0].error(f"device {chip.id} is listed twice")
    if not chips:
        raise rows[-1].error("the table lists no card")
    return list(chips.values())


def _labels(title: str) -> List[str]:
    names = [label.split("(")[0].strip() for label in LABEL.findall(title)]
    return [ALIASES.get(name, name) for name in names]


def _values(names: List[str], cell: str, row: _Row) -> Dict[str, str]:
    if names[-1:] in (["name"], ["health"]):
        return dict(zip(names, cell.split(maxsplit=len(names) - 1)))
    values = VALUE.findall(cell)
    amounts = [name for name in names if name in ("hugepages", "memory", "hbm")]
    if len(values) != len(names) and amounts:
        # With a reading left blank, only the shape `used / total` tells the rest apart.
        names, values = amounts, [value for value in values if "/" in value]
        if len(values) != len(names) and names != ["hugepages"]:
            raise row.error(f'"{cell}" does not fit the header above it')
    return dict(zip(names, values))


def _chip(found: Dict[str, str], row: _Row) -> Chip:
    numbers = [found.get("id", found.get("npu", "")), found.get("npu", ""), found.get("chip", "0")]
    bus = found.get("bus", "NA")
    is_sound = all(map(str.isdecimal, numbers)) and found.get("name")
    if not (is_sound and re.fullmatch(r"[A-Za-z][A-Za-z /]*|-", found.get("health", ""))):
        raise row.error("is not a chip's id, name and health")
    if not re.fullmatch(r"[\dA-Fa-f:.]+|N/?A|-+", bus):
        raise row.error(f'"{bus}" stands where the chip\'s bus id should')
    used, total = _memory([found[name] for name in ("hbm", "memory") if name in found], row)
    device, npu, chip = map(int, numbers)
    name = " ".join(found["name"].split())
    return Chip(device, npu, chip, name, found["health"], bus if ":" in bus else None, used, total)


def _memory(readings: List[str], row: _Row) -> Tuple[Optional[int], Optional[int]]:
    """Used and total MB of the first kind of memory that the chip has. A failed one has none."""
    if not readings:
        raise row.error("the table has no column for memory")
    for reading in readings:
        usage = USAGE.fullmatch(reading)
        if usage and int(usage[2]):
            return int(usage[1]), int(usage[2])
        if re.search("[1-9]", reading):
            raise row.error(f'"{reading}" is not an amount of memory, as used / total')
    return None, None


def _with_processes(chips: List[Chip], rows: List[_Row]) -> Tuple[List[Chip], Set[int]]:
    """Return the chips with their pids, and the NPUs that the process table mentions."""
    if not rows:
        return chips, set()
    header, *body = rows
    column = next((n for n, t in enumerate(header.titles) if t in ("process id", "pid")), 0)
    if not column or not body:
        raise header.error("the table is cut off" if column else "is not a table of processes")
    pids: Dict[int, List[int]] = {chip.id: [] for chip in chips}
    mentioned = set()
    for row in body:
        if row.cells[0].lower().startswith("no running process"):
            mentioned |= set(map(int, re.findall(r"\d+", row.cells[0]))) or {c.npu for c in chips}
            continue
        words = " ".join(row.cells[:column]).split()
        pid = row.cells[column] if len(row.cells) > column else ""
        if not words or not all(map(str.isdecimal, [*words, pid])):
            raise row.error("is not a process")
        place = tuple(map(int, words))
        owners = [chip for chip in chips if (chip.npu, chip.chip)[: len(place)] == place]
        if not owners:
            raise row.error(f"process {pid} is on a chip that the table does not list")
        mentioned.add(place[0])
        for chip in owners:
            pids[chip.id].append(int(pid))
    return [chip._replace(pids=tuple(dict.fromkeys(pids[chip.id]))) for chip in chips], mentioned
