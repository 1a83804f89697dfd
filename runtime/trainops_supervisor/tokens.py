"""A launch's token: a file of random text in its folder, readable only by the run's user.

It is the key of the control channel. A replica that cannot see it does not have the run's storage.
"""

import binascii
import contextlib
import os
from typing import Optional

from trainops_supervisor import folder
from trainops_supervisor.folder import Json, Launch

DEFAULT_NAME = "token"
"""Where the plan names none. The lead makes that one if it is not there."""


def issue(launch: Launch, name: str = "", key: bytes = b"") -> str:
    """Write a token, and return its name. That is new each time, so two deploys cannot clash."""
    name = name or "token-" + _random()[:16]
    folder.write_bytes(os.path.join(launch.dir, name), key or _random().encode(), mode=0o600)
    return name


def name_in(plan: Json) -> str:
    return str(plan.get("token_file") or DEFAULT_NAME)


def read(launch: Launch, plan: Json) -> Optional[bytes]:
    with contextlib.suppress(OSError):
        return folder.read_bytes(os.path.join(launch.dir, name_in(plan)), size=1024) or None
    return None


def _random() -> str:
    return binascii.hexlify(os.urandom(32)).decode()
