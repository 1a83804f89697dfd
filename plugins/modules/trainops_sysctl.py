"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_sysctl
short_description: Set sysctls, now and at every boot
description: >-
  Uses ansible.posix.sysctl for those that differ. --diff shows the old and new values, in the file
  and in the running kernel.
options:
  values: {type: dict, required: true, description: The values by name.}
  path:
    type: str
    required: true
    description: The file that keeps them. Its other keys are left alone.
"""


def saved_values(path: Path) -> dict[str, str]:
    lines = path.read_text().splitlines() if path.exists() else []
    pairs = (line.partition("=") for line in lines)
    return {name.strip(): value for name, _, value in pairs}


def live_values(names: list[str]) -> dict[str, str]:
    """Read the kernel's values. A key is missing until the module that has it is loaded."""
    values = {}
    for name in names:
        # In a dotted name, a slash stands for a dot, as in net.ipv4.conf.eth0/100.forwarding.
        is_dotted = "/" not in name.partition(".")[0]
        file = name.translate(str.maketrans("./", "/.")) if is_dotted else name
        with suppress(OSError):
            values[name] = Path("/proc/sys", file).read_text()
    return values


def main() -> None:
    arguments = {"names": {"type": "list", "elements": "str"}, "path": {"type": "path"}}
    module = AnsibleModule(argument_spec=arguments, supports_check_mode=True)
    names, saved = module.params["names"], saved_values(Path(module.params["path"]))
    module.exit_json(
        saved={name: saved[name] for name in names if name in saved}, live=live_values(names)
    )


if __name__ == "__main__":
    main()
