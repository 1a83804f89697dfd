from __future__ import annotations

import json
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_cards import FOLDERS, holders, pci_listing, read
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

CARD = re.compile(r"/dev/davinci(\d+)")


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
        "pci": pci_listing(module, "-n"),
        "files": {path: read(Path(path)) for path in module.params["files"]},
        "has_account": False,
        "smi": run(module, smi, "info") if smi else None,
        "cards": cards,
        "holders": [(int(card), pid) for card, pid in holders(CARD)],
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
