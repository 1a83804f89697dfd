"""A launch's token: a file of random text in its folder, readable only by the run's user.

It is the key of the control channel. A replica that cannot see it does not have the run's storage.
"""

import binascii
import os
from typing import Optional

from trainops_supervisor import folder
from trainops_supervisor.folder import Json, Launch

DEFAULT_NAME = "token"
"""Where the plan names none. The lead makes that one if it is not there."""


def issue(launch: Launch, name: str = "", text: str = "") -> str:
    """Write a token, and return its name. That is new each time, so two deploys cannot clash."""
    name = name or "token-" + _random()[:16]
    folder.write_bytes(os.path.join(launch.dir, name), (text or _random()).encode(), mode=0o600)
    return name


def read(launch: Launch, plan: Json) -> Optional[bytes]:
    return (
        folder.read_bytes(os.path.join(launch.dir, plan.get("token_file") or DEFAULT_NAME)) or None
    )


def _random() -> str:
    return binascii.hexlify(os.urandom(32)).decode()
