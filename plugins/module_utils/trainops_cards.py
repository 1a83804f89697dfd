"""What the modules that read a host's cards share, whoever made the cards."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDERS = ["/usr/local/sbin", "/usr/local/bin"]


def read(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def pci_listing(module: Any, flag: str) -> str:
    """Run lspci. A bare host has none, and its devices are listed as by `lspci -n`."""
    if lspci := module.get_bin_path("lspci", opt_dirs=FOLDERS):
        return str(module.run_command([lspci, flag])[1])
    lines = []
    for device in sorted(Path("/sys/bus/pci/devices").glob("*")):
        kind, vendor, model = (read(device / name)[2:6] for name in ("class", "vendor", "device"))
        lines.append(f"{device.name} {kind}: {vendor}:{model}\n")
    return "".join(lines)


def holders(device: re.Pattern[str]) -> list[tuple[str, int]]:
    """The first group of each open file that matches, and its process, with no driver's help."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if match := device.fullmatch(os.readlink(descriptor)):  # noqa: PTH115
                        found.add((match[1], int(process.name)))
    return sorted(found)
