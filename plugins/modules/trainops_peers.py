"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import os
import pwd
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_peers
short_description: Let the SSH user log in from one trainer to another
description: >-
  Without identities, returns the user's public key and the host's keys as `identity`. With them,
  writes ~/.ssh/trainops/ and the marked lines of authorized_keys. The private key never leaves the
  host.
options:
  create: {type: bool, default: false, description: Create the user's key if there is none.}
  identities:
    type: dict
    description: Each trainer's identity by host name. One that is left out keeps its old lines.
"""

ACCOUNT = pwd.getpwuid(os.getuid())
FOLDER = Path(ACCOUNT.pw_dir, ".ssh/trainops")
KEY = FOLDER / "id_ed25519"
MARK = " trainops-peer:"


def make_key(module: Any) -> None:
    for folder in (FOLDER.parent, FOLDER):
        folder.mkdir(mode=0o700, exist_ok=True)
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "trainops", "-f", str(KEY)]
    module.run_command(command, check_rc=True)


def host_keys(module: Any) -> list[str]:
    """The host keys of the sshd that this session came through, wherever it keeps them."""
    address, port = os.environ.get("SSH_CONNECTION", "127.0.0.1 22").split()[-2:]
    _, stdout, stderr = module.run_command(["ssh-keyscan", "-p", port, address])
    keys = [line.split(" ", 1)[1] for line in stdout.splitlines() if not line.startswith("#")]
    if not keys:
        module.fail_json(
            msg=f"its own sshd at {address}, port {port}, gave no host key: {stderr.strip()}",
            remedy="Let the host connect to its own SSH port.",
        )
    return sorted(keys)


def identity(module: Any) -> dict[str, Any] | None:
    if not KEY.exists():
        return None
    public = module.run_command(["ssh-keygen", "-y", "-f", str(KEY)], check_rc=True)[1]
    key = " ".join(public.split()[:2])
    return {"user": ACCOUNT.pw_name, "public_key": key, "host_keys": host_keys(module)}


def read(path: Path) -> str:
    return path.read_text(errors="surrogateescape") if path.exists() else ""


def with_peers(text: str, peers: dict[str, list[str] | None]) -> str:
    old = text.splitlines()
    ours = []
    for name, lines in peers.items():
        kept = [line for line in old if line.endswith(MARK + name)]
        ours += kept if lines is None else [line + MARK + name for line in lines]
    new = [line for line in old if MARK not in line or line in ours]
    new += [line for line in ours if line not in old]
    return text if new == old else "".join(f"{line}\n" for line in new)


def write_peers(module: Any) -> list[dict[str, str]]:
    """Write the files that differ, and return their diffs. They hold only public keys."""
    wanted = {FOLDER / "config": module.params["config"]}
    for path in (FOLDER / "known_hosts", FOLDER.parent / "authorized_keys"):
        wanted[path] = with_peers(read(path), module.params[path.name])
    diffs = []
    for path, text in wanted.items():
        if (before := read(path)) == text:
            continue
        diffs.append({"before": shown(before), "after": shown(text), "after_header": str(path)})
        if not module.check_mode:
            draft = path.resolve().with_name(f"{path.name}.{os.getpid()}")
            draft.touch(mode=0o600)
            draft.write_text(text, errors="surrogateescape")
            module.atomic_move(str(draft), str(path.resolve()))
    return diffs


def shown(text: str) -> str:
    """Replace bytes that are not UTF-8, which Ansible refuses in a result."""
    return text.encode(errors="replace").decode()


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "create": {"type": "bool", "default": False},
            "config": {"type": "str"},
            "known_hosts": {"type": "dict"},
            "authorized_keys": {"type": "dict", "no_log": False},
        },
        required_together=[("config", "known_hosts", "authorized_keys")],
        supports_check_mode=True,
    )
    if module.params["config"]:
        diffs = write_peers(module)
        module.exit_json(changed=bool(diffs), diff=diffs)
    is_new = module.params["create"] and not KEY.exists()
    if is_new and not module.check_mode:
        make_key(module)
    diff = {"prepared": f"create the key {KEY}\n" if is_new else ""}
    module.exit_json(changed=is_new, diff=diff, identity=identity(module))


if __name__ == "__main__":
    main()
