from __future__ import annotations

import json
import os
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_npu import (
    HCCN_TOOL,
    NOTES,
    PYTHON_PACKAGES,
    boot_id,
    hccn_tool,
    npu_lock,
    run,
)

DOCUMENTATION = """
module: trainops_npu_state
short_description: Read the state of a host's Ascend cards and software
description: Returns unparsed text as `state`, for the other trainops_npu plugins. Changes nothing.
options:
  files:
    type: list
    elements: str
    default: []
    description: Files to read.
  port_settings:
    type: list
    elements: str
    default: []
    description: What to ask hccn_tool about each card, such as ip.
"""

ARGUMENTS = {
    "files": {"type": "list", "elements": "str", "default": []},
    "port_settings": {"type": "list", "elements": "str", "default": []},
}

FOLDERS = ["/usr/local/sbin", "/usr/local/bin"]
CARD = re.compile(r"/dev/davinci(\d+)")


def read(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def pci_listing(module: Any) -> str:
    """List the PCI devices as `lspci -n` does, since a bare host has no lspci."""
    if lspci := module.get_bin_path("lspci", opt_dirs=FOLDERS):
        return str(run(module, lspci, "-n")["stdout"])
    lines = []
    for device in sorted(Path("/sys/bus/pci/devices").glob("*")):
        kind, vendor, model = (read(device / name)[2:6] for name in ("class", "vendor", "device"))
        lines.append(f"{device.name} {kind}: {vendor}:{model}\n")
    return "".join(lines)


def holders() -> list[tuple[int, int]]:
    """Cards and the processes that have them open, which holds even if npu-smi fails."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if card := CARD.fullmatch(os.readlink(descriptor)):  # noqa: PTH115
                        found.add((int(card[1]), int(process.name)))
    return sorted(found)


def ports(module: Any, cards: list[int]) -> dict[str, Any]:
    return {
        str(card): {
            name: hccn_tool(module, "-i", str(card), f"-{name}", "-g")
            for name in module.params["port_settings"]
        }
        for card in (cards if HCCN_TOOL.exists() else [])
    }


def read_state(module: Any) -> dict[str, Any]:
    smi = module.get_bin_path("npu-smi", opt_dirs=FOLDERS)
    nodes = (CARD.fullmatch(str(path)) for path in Path("/dev").iterdir())
    cards = sorted(int(node[1]) for node in nodes if node)
    return {
        "pci": pci_listing(module),
        "files": {path: read(Path(path)) for path in module.params["files"]},
        "has_account": False,
        "smi": run(module, smi, "info") if smi else None,
        "cards": cards,
        "holders": holders(),
        "ports": ports(module, cards),
        "boot": boot_id(),
        "notes": {path.stem: json.loads(path.read_text()) for path in NOTES.glob("*.json")},
        "python_receipt": read(PYTHON_PACKAGES / "receipt"),
    }


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    with npu_lock():
        state = read_state(module)
    with suppress(KeyError):
        state["has_account"] = bool(pwd.getpwnam("HwHiAiUser"))
    module.exit_json(state=state)


if __name__ == "__main__":
    main()
