from __future__ import annotations

import fcntl
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_cards import FOLDERS, holders, pci_listing, read
from ansible.module_utils.trainops_markers import PACKAGES_LOCK

DOCUMENTATION = """
module: trainops_gpu_state
short_description: Read the state of a host's NVIDIA cards and packages
description: Returns `state`, for the other trainops_gpu plugins. Changes nothing.
options:
  files: {type: list, elements: str, default: [], description: Files to read.}
  programs: {type: list, elements: str, default: [], description: Programs to look for.}
  units: {type: list, elements: str, default: [], description: Services to ask systemd about.}
  probe:
    type: list
    elements: str
    required: true
    description: The text of a Python program that asks nvidia-smi, and its arguments.
"""

ARGUMENTS = {
    "files": {"type": "list", "elements": "str", "default": []},
    "programs": {"type": "list", "elements": "str", "default": []},
    "units": {"type": "list", "elements": "str", "default": []},
    "probe": {"type": "list", "elements": "str", "required": True},
}
# Every CUDA process opens this. The daemons that only watch the cards do not.
COMPUTE_DEVICE = re.compile(r"(/dev/nvidia-uvm)(?: \(deleted\))?")
SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")


def output(module: Any, *words: str) -> str:
    return str(module.run_command(list(words), check_rc=True, expand_user_and_vars=False)[1])


def packages(module: Any) -> str:
    if module.get_bin_path("apt-get"):
        columns = "${Package} ${Version} ${db:Status-Abbrev}\n"
        return output(module, "dpkg-query", "--show", f"--showformat={columns}")
    return output(module, "rpm", "--query", "--all", "--qf=%{NAME} %{VERSION}-%{RELEASE} ii\n")


def unit_state(module: Any, name: str) -> dict[str, bool]:
    asked = {key: ["systemctl", key.replace("_", "-"), name] for key in ("is_active", "is_enabled")}
    return {key: module.run_command(words)[0] == 0 for key, words in asked.items()}


def read_state(module: Any) -> dict[str, Any]:
    params = module.params
    answers = output(module, sys.executable, "-I", "-c", *params["probe"])
    return {
        "pci": pci_listing(module, "-nn"),
        "packages": packages(module),
        "files": {path: read(Path(path)) for path in params["files"]},
        "programs": {n: module.get_bin_path(n, opt_dirs=FOLDERS) for n in params["programs"]},
        "units": {name: unit_state(module, name) for name in params["units"]},
        "smi": json.loads(answers.strip().rpartition("\n")[2]),
        "holders": [pid for _, pid in holders(COMPUTE_DEVICE)],
        "has_nouveau": Path("/sys/module/nouveau").exists(),
        "has_headers": Path("/lib/modules", os.uname().release, "build").exists(),
        # Four bytes of attributes, and then the value.
        "has_secure_boot": SECURE_BOOT.exists() and SECURE_BOOT.read_bytes()[4:] == b"\1",
    }


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    # An installation that a killed playbook started may still be running.
    with PACKAGES_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        module.exit_json(state=read_state(module))


if __name__ == "__main__":
    main()
