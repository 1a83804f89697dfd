"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_common_io_account
short_description: Write the MaxCompute account to ~/.odps_config.ini
description: >-
  The file gets mode 0600, and --diff never shows its contents. A file that trainops did not write
  is kept as a backup. The task is skipped if the environment has no account.
"""

CONFIG = Path.home() / ".odps_config.ini"
# The checksum of what we wrote. The vendor's parser is not known to allow a comment as a mark.
RECEIPT = Path.home() / ".odps_config.ini.trainops"


def write_private(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=path.name)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
    Path(draft).replace(path)


def checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def main() -> None:
    arguments = {"content": {"type": "str", "required": True, "no_log": True}}
    module = AnsibleModule(argument_spec=arguments, supports_check_mode=True)
    wanted = module.params["content"].encode()
    found = CONFIG.read_bytes() if CONFIG.exists() else b""
    if found == wanted and CONFIG.stat().st_mode & 0o777 == 0o600:
        module.exit_json(changed=False)

    files = {CONFIG: wanted, RECEIPT: checksum(wanted)}
    change = f"write {CONFIG} with mode 0600"
    is_ours = found == wanted or (RECEIPT.exists() and RECEIPT.read_bytes() == checksum(found))
    if found and not is_ours:
        backup = CONFIG.with_name(f"{CONFIG.name}.{time.strftime('%Y%m%d-%H%M%S')}")
        files = {backup: found, **files}
        change += f", keeping the present one as {backup.name}"
    if not module.check_mode:
        for path, content in files.items():
            write_private(path, content)
    module.exit_json(changed=True, diff={"prepared": change + "\n"})


if __name__ == "__main__":
    main()
