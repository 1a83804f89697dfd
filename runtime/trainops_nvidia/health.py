"""What is wrong with a card, going by nvidia-smi's fields and the kernel's log."""

import re
from collections import Counter
from typing import Dict, Iterator, List, NamedTuple, Tuple

from trainops_nvidia.layouts import ECC

RESET = "End what uses it, and reset it as root: nvidia-smi --gpu-reset -i INDEX. Or reboot."
REBOOT = "Reboot the host. If it comes back, check the card's power and seating."
REPLACE = "Have the card replaced. nvidia-bug-report.sh collects what the vendor asks for."
FABRIC = "Start nvidia-fabricmanager, at the driver's version. playbooks/gpu.yml installs it."
AFTER_XID = "Reboot the host, or reload the driver. After a reset alone, it is left out for a day."


class Fault(NamedTuple):
    problem: str
    remedy: str
    is_critical: bool = True


RULES = (
    ("remapped_rows.failure", "Yes|1", Fault("a row of its memory could not be remapped", REPLACE)),
    ("remapped_rows.pending", "Yes|1", Fault("a row of its memory waits to be remapped", RESET)),
    ("retired_pages.pending", "Yes", Fault("a page of its memory waits to be retired", RESET)),
    (ECC, r"[1-9]\d*", Fault("it has uncorrected ECC errors: {}", RESET)),
    ("reset_status.reset_required", "Yes", Fault("it requires a reset", RESET)),
    ("gpu_recovery_action", ".*(Reset|Drain).*", Fault("its driver asks for: {}", RESET)),
    ("gpu_recovery_action", ".*Reboot.*", Fault("its driver asks for: {}", REBOOT)),
    ("fabric.state", "In Progress|Not Started", Fault("it waits for the fabric manager", FABRIC)),
    (
        "fabric.status",
        r"(?!Success|\[|N/A|NVML_SUCCESS|Not Supported).+",
        Fault("it has not joined the NVLink fabric: {}", FABRIC, False),
    ),
    (
        "clocks_event_reasons.hw_slowdown",
        "Active",
        Fault("its hardware has slowed it down", "Check its cooling and power.", False),
    ),
    (
        "fan.speed",
        "ERR!|.*Unknown Error.*",
        Fault("its fan cannot be read", "Check the fan.", False),
    ),
)
"""A field, the values that are a fault, and the fault."""
VITAL = ("name", "temperature.gpu", "pstate", "memory.used", "utilization.gpu")
"""An error in one of these means that the card has stopped answering."""
EVIDENCE = {field for field, _, _ in RULES} | {"temperature.gpu", "pstate"}

XID = re.compile(r"(?:\[ *(\d+)\.\d+\])?.*NVRM: Xid \((?:PCI:)?([0-9a-fA-F:]+)[.\d]*\): (\d+)")
SERIOUS_XIDS = {
    48: "double-bit ECC error",
    62: "micro-controller halt",
    64: "row remapping failed",
    74: "NVLink error",
    79: "fallen off the bus",
    95: "uncontained ECC error",
    109: "context switch timeout",
    119: "GSP timeout",
    120: "GSP error",
    140: "unrecovered ECC error",
}
"""The others are a job's own errors, such as 13, 31 and 43, or need no action."""
ONLY_IF_REPEATED = {109}
XID_SECONDS = 24 * 3600
"""A reset leaves no line in the log, so an older Xid of a card that answers is only a warning."""


def field_faults(fields: Dict[str, str]) -> Iterator[Fault]:
    values = " ".join(fields.values())
    if "GPU is lost" in values:
        yield Fault("it is lost: the driver cannot reach it", REBOOT)
    elif "requires reset" in values:
        yield Fault("it requires a reset", RESET)
    elif any(re.search("ERR!|Unknown Error", fields.get(name, "")) for name in VITAL):
        yield Fault("nvidia-smi cannot read it", RESET)
    for name, pattern, fault in RULES:
        if re.fullmatch(pattern, fields.get(name, ""), re.IGNORECASE):
            yield fault._replace(problem=fault.problem.format(fields[name]))


def slot(bus: str) -> Tuple[int, ...]:
    """Return a PCI address as numbers. The kernel and nvidia-smi write it differently."""
    return tuple(int(part, 16) for part in re.findall(r"[0-9a-fA-F]+", bus)[:3])


def xid_faults(log: str, uptime: float) -> Dict[Tuple[int, ...], List[Fault]]:
    """Return the serious Xids since the driver was loaded, by the card's `slot`."""
    counts: "Counter[Tuple[Tuple[int, ...], int]]" = Counter()
    is_recent = {}
    for found in filter(None, map(XID.match, log.rpartition("NVRM: loading")[2].splitlines())):
        seconds, bus, xid = found.groups()
        counts[slot(bus), int(xid)] += 1
        is_recent[slot(bus), int(xid)] = not seconds or uptime - int(seconds) < XID_SECONDS
    faults: Dict[Tuple[int, ...], List[Fault]] = {}
    for (card, number), count in counts.items():
        if number in SERIOUS_XIDS and (count > 1 or number not in ONLY_IF_REPEATED):
            problem = "the kernel's log has Xid {} ({})".format(number, SERIOUS_XIDS[number])
            fault = Fault(problem, AFTER_XID)
            if not is_recent[card, number]:
                fault = Fault(problem + ", over a day old", "Reboot, unless it was reset.", False)
            faults.setdefault(card, []).append(fault)
    return faults
