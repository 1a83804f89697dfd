"""Readers for the vendor's output that trainops does not use.

The tests hold the stand-ins and the real tools' samples to the same layouts with them.
"""

import re
from dataclasses import dataclass

from trainops.ascend.hccn import TOOL, _find
from trainops.ascend.output import fields, not_understood
from trainops.ascend.smi import _raise_on_failure
from trainops.ascend.versions import VersionFile, is_same
from trainops.compatibility.table import read_table


@dataclass(frozen=True)
class Board:
    driver: str
    firmware: str | None
    compatibility: str | None
    board_id: str | None
    pci_id: str | None
    """Such as 19e5:d801."""


@dataclass(frozen=True)
class Health:
    status: str
    codes: tuple[str, ...]


def parse_list(text: str, where: str = "npu-smi info -l") -> dict[int, int]:
    """The number of chips, by NPU id."""
    _raise_on_failure(text, where)
    numbers = [(key, int(value)) for key, value in fields(text) if value.isdecimal()]
    totals = [value for key, value in numbers if key in ("total count", "card count")]
    npus = [value for key, value in numbers if key == "npu id"]
    chips = [value for key, value in numbers if key == "chip count"]
    if not npus or totals != [len(npus)] or len(chips) != len(npus):
        raise not_understood(where, "whole list of cards", text)
    return dict(zip(npus, chips, strict=True))


def parse_board(text: str, where: str = "npu-smi info -t board") -> Board:
    _raise_on_failure(text, where)
    found = {key: value for key, value in fields(text) if value != "NA"}
    if "software version" not in found:
        raise not_understood(where, "driver version", text)
    ids = [found.get(f"pci {part} id", "").lower()[2:] for part in ("vendor", "device")]
    return Board(
        found["software version"],
        found.get("firmware version"),
        found.get("compatibility"),
        found.get("board id"),
        ":".join(ids) if all(ids) else None,
    )


def parse_health(text: str, where: str = "npu-smi info -t health") -> Health:
    """The health of the first chip, where a board has several."""
    _raise_on_failure(text, where)
    found = dict(reversed(fields(text)))
    if not (status := found.get("health status") or found.get("health")):
        raise not_understood(where, "health status", text)
    return Health(status, tuple(re.findall(r"\b(?:0x)?[\dA-F]{8}\b", found.get("error code", ""))))


def parse_net_health(text: str, where: str = TOOL) -> str:
    """The port's health. Only `Success` is healthy. The tool exits 0 whatever it says."""
    return _find(r"net health status *: *(.+)", text, where, "network health")[1]


def cann_fits(driver: VersionFile, cann: VersionFile) -> bool | None:
    """Whether either lists the other's line of releases; None if they do not say.

    The vendor documents no such rule, so False is ground for a warning only.
    """
    if is_same(read_table().driver_for(cann.version), driver.version):
        return True
    verdicts = [
        low <= line[0] <= high
        for one, other in ((driver, cann), (cann, driver))
        if (line := re.match(r"V\d+R\d+C\d+", one.values.get("innerversion", "")))
        for low, high in other.ranges("compatible_version")
    ]
    return any(verdicts) if verdicts else None
