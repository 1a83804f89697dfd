"""The layouts of nvidia-smi: its table, `-q`, `-L`, and the CSV of cards and of processes.

Each reader finds its own layout in a text that may hold others. All name what they find by the
fields of `--query-gpu`, so the rest of the package knows no layout.
"""

import csv
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

BUS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d"
LOST = re.compile(
    r"Unable to determine the device handle for GPU ?(?:(\d{1,2}): )?(%s)?" % BUS, re.I
)
# A log or a quotation may put something of its own before each line.
TABLE_ROW = re.compile(r"[^|]*\|(.*)\|\s*")
TABLE_CARD = re.compile(r"(\d+) +(.+?)(?: +(?:On|Off|N/A|ERR!|TCC|WDDM|MCDM))?")
TABLE_PROCESS = re.compile(r"(\d+) +(?:(?:\d+|N/A) +){0,2}?(\d+) +([CGMO+]+) +(.*?)(?: +\S+)?")
LISTED = re.compile(r"GPU (\d+): (.+) \(UUID: (GPU-[\w-]+)\)")
VERSIONS = {
    "driver_version": r"(?:Driver|KMD) Version *: *(\d[\d.]*)",
    "cuda_version": r"CUDA (?:UMD )?Version *: *(\d[\d.]*)",
}
QUERY_FIELDS = {
    "Product Name": "name",
    "GPU UUID": "uuid",
    "Compute Mode": "compute_mode",
    "MIG Mode/Current": "mig.mode.current",
    "GPU Recovery Action": "gpu_recovery_action",
    "GPU Reset Status/Reset Required": "reset_status.reset_required",
    "FB Memory Usage/Total": "memory.total",
    "FB Memory Usage/Used": "memory.used",
    "Performance State": "pstate",
    "Temperature/GPU Current Temp": "temperature.gpu",
    "Remapped Rows/Pending": "remapped_rows.pending",
    "Remapped Rows/Remapping Failure Occurred": "remapped_rows.failure",
    "Retired Pages/Pending": "retired_pages.pending",
    "Retired Pages/Pending Page Blacklist": "retired_pages.pending",
    "Clocks Event Reasons/HW Slowdown": "clocks_event_reasons.hw_slowdown",
    "Clocks Throttle Reasons/HW Slowdown": "clocks_event_reasons.hw_slowdown",
    "Fabric/State": "fabric.state",
    "Fabric/Status": "fabric.status",
}
ECC = "ecc.errors.uncorrected.volatile.total"
QUERY_ECC = re.compile(r"ECC Errors/Volatile/(Double Bit/Total|[SD]RAM Uncorrectable.*)")
ALIASES = {
    "gpu_name": "name",
    "gpu_uuid": "uuid",
    "gpu_bus_id": "pci.bus_id",
    "kmd_version": "driver_version",
    "clocks_throttle_reasons.hw_slowdown": "clocks_event_reasons.hw_slowdown",
}
CSV_NAMES = {"index", "name", "uuid", "pci.bus_id", "memory.used", "memory.total", "pid"}


class CutShort(ValueError):
    """Its arguments are a line's number, and what is wrong there."""


class Process(NamedTuple):
    pid: int
    kind: str
    """C for compute, G for graphics, C+G for both. Empty if the layout does not say."""
    name: str


class Entry(NamedTuple):
    """What one output says of one card."""

    line: int
    fields: Dict[str, str]
    processes: Optional[List[Process]] = None
    """None if this output lists none."""


class ProcessList(NamedTuple):
    """The compute processes of all cards, each with the fields that name its card."""

    line: int
    rows: List[Dict[str, str]]


def versions(text: str) -> Dict[str, str]:
    found = {name: re.findall(pattern, text) for name, pattern in VERSIONS.items()}
    return {name: values[-1] for name, values in found.items() if values}


def lost_cards(lines: Sequence[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        found = LOST.search(line)
        if found:
            names = zip(("index", "pci.bus_id"), found.groups())
            yield Entry(number, dict({k: v for k, v in names if v}, pstate="GPU is lost"), [])


def listed_cards(lines: Sequence[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        found = LISTED.search(line)
        if found:
            yield Entry(number, dict(zip(("index", "name", "uuid"), found.groups())))


def table_cards(lines: Sequence[str]) -> Iterator[Entry]:
    rows = [(number, TABLE_ROW.fullmatch(line)) for number, line in enumerate(lines, 1)]
    tables: List[List[Tuple[int, List[str]]]] = []
    for number, row in ((number, row) for number, row in rows if row):
        cells = [cell.strip() for cell in row.group(1).split("|")]
        if cells[0].startswith("NVIDIA-SMI") or not tables:
            tables.append([])
        tables[-1].append((number, cells))
    for table in tables:
        processes = _table_processes(table, lines)
        for place, (number, cells) in enumerate(table):
            if len(cells) == 3 and re.match(BUS, cells[1]):
                fields = _table_card(number, [row for _, row in table[place : place + 3]])
                own = None if processes is None else processes.get(fields["index"], [])
                yield Entry(number, fields, own)


def _table_card(number: int, rows: List[List[str]]) -> Dict[str, str]:
    """A card has two rows, and since MIG a third."""
    first = TABLE_CARD.fullmatch(rows[0][0])
    if not first or len(rows) < 2 or len(rows[1]) != 3 or re.match(BUS, rows[1][1]):
        raise CutShort(number, "this card's rows are not whole")
    (_, bus, ecc), (sensors, memory, use) = rows[:2]
    fields = {"index": first.group(1), "name": first.group(2), "pci.bus_id": bus.split()[0]}
    fields.update(zip(("fan.speed", "temperature.gpu", "pstate"), sensors.split()))
    fields.update(zip(("utilization.gpu", "compute_mode"), use.split(None, 1)))
    fields.update(zip(("memory.used", "memory.total"), map(str.strip, memory.split("/"))))
    if len(rows) == 3 and len(rows[2]) == 3 and not rows[2][0]:
        fields["mig.mode.current"] = rows[2][2]
    return dict(fields, **{ECC: ecc})


def _table_processes(
    table: List[Tuple[int, List[str]]], lines: Sequence[str]
) -> Optional[Dict[str, List[Process]]]:
    """By the card's index. None if the list is absent, has no last rule, or is not supported."""
    rows = [(number, "|".join(cells)) for number, cells in table]
    start = next((n for n, (_, row) in enumerate(rows) if row.startswith("Processes")), None)
    if start is None or "+--" not in "".join(lines[rows[-1][0] : rows[-1][0] + 2]):
        return None
    found: Dict[str, List[Process]] = {}
    for _, row in rows[start:]:
        if re.fullmatch(r"\d+ +Not Supported", row):
            return None
        process = TABLE_PROCESS.fullmatch(row)
        if process:
            index, pid, kind, name = process.groups()
            found.setdefault(index, []).append(Process(int(pid), kind, name))
    return found


def query_cards(lines: Sequence[str]) -> Iterator[Entry]:
    """`nvidia-smi -q`, whose sections are known by their indentation. It gives no index."""
    for number, line in enumerate(lines, 1):
        title = re.fullmatch(r"(.*?)GPU (%s)" % BUS, line)
        if title and not LOST.search(line):
            yield _query_card(number, title.group(2), _query_items(lines[number:], title.end(1)))


def _query_items(lines: Sequence[str], margin: int) -> Iterator[Tuple[str, str]]:
    """Yield each `Section/Key` with its value, up to the first line that is not indented."""
    sections: List[Tuple[int, str]] = []
    for line in (line[margin:] for line in lines if line[margin:].strip()):
        depth = len(line) - len(line.lstrip())
        if not depth:
            return
        key, _, value = (part.strip() for part in line.partition(":"))
        sections = [each for each in sections if each[0] < depth] + [(depth, key)]
        yield "/".join(name for _, name in sections), value


def _query_card(number: int, bus: str, items: Iterator[Tuple[str, str]]) -> Entry:
    fields = {"pci.bus_id": bus}
    processes: Optional[List[Process]] = None
    path = None
    for path, value in items:
        if path in QUERY_FIELDS:
            fields[QUERY_FIELDS[path]] = value
        elif QUERY_ECC.fullmatch(path):
            fields[ECC] = str(int(fields.get(ECC, 0)) + (int(value) if value.isdecimal() else 0))
        elif path == "Processes" and value in ("", "None"):
            processes = []
        elif processes is not None and path.endswith("/Process ID") and value.isdecimal():
            processes.append(Process(int(value), "", ""))
        elif processes and path.endswith(("/Type", "/Name")):
            last = processes[-1]
            processes[-1] = (
                last._replace(kind=value) if path[-4:] == "Type" else last._replace(name=value)
            )
    if path is None:
        raise CutShort(number, "nothing is indented under this card")
    return Entry(number, fields, processes)


def csv_cards(lines: Sequence[str]) -> Iterator[Entry]:
    for names, _, rows in _csv_tables(lines):
        if "pid" not in names and not any(name.startswith("retired_pages.a") for name in names):
            yield from (Entry(number, fields) for number, fields in rows)


def csv_processes(lines: Sequence[str]) -> Iterator[ProcessList]:
    for names, line, rows in _csv_tables(lines):
        if "pid" in names and "max_memory_usage" not in names:  # Those have ended.
            yield ProcessList(line, [fields for _, fields in rows])


def _csv_tables(
    lines: Sequence[str],
) -> Iterator[Tuple[List[str], int, List[Tuple[int, Dict[str, str]]]]]:
    """Yield each table's names, line and rows. With `noheader`, the command line names them."""
    headers = [(number, _csv_header(line)) for number, line in enumerate(lines, 1)]
    starts = {number: header for number, header in headers if header}
    for start, (names, delimiter) in starts.items():
        rows = []
        for number, line in enumerate(lines[start:], start + 1):
            cells = _cells(line, delimiter)
            if not any(cells) or LOST.search(line):
                continue
            if number in starts or len(cells) == 1 or re.search(r"^ *#|nvidia-smi +-", line):
                break
            if len(cells) < len(names):
                raise CutShort(number, "has {} of {} values".format(len(cells), len(names)))
            rows.append((number, dict(zip(names, cells))))
        yield names, start, rows


def _csv_header(line: str) -> Optional[Tuple[List[str], str]]:
    command = re.search(r"--query-(?:gpu|compute-apps)[= ]['\"]?([\w.,]+)", line)
    if command and "noheader" in line:
        line = command.group(1)
    for delimiter in ",;\t":
        names = [re.sub(r" *\[.*\]", "", cell).lower() for cell in _cells(line, delimiter)]
        names = [ALIASES.get(name, name) for name in names]
        is_plain = all(re.fullmatch(r"[\w.]*", name) for name in names)
        if len(names) > 1 and is_plain and CSV_NAMES.intersection(names):
            while not names[-1]:
                names.pop()
            return names, delimiter
    return None


def _cells(line: str, delimiter: str) -> List[str]:
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)]
