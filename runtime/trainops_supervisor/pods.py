"""What only a supervisor in a pod needs: its node, and a guard against a second copy of itself.

Kubernetes replaces a pod that may still be running if it is deleted by force, or its node is
given up. Such a pod can do harm only if it reaches the storage, so that is where it is told to go.
"""

import contextlib
import os
import time
import uuid
from typing import List, Optional

from trainops_supervisor import folder
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json, Launch

NODE_VARIABLE = "TRAINOPS_NODE"
LOOK_SECONDS = 0.5
TAKEOVER_SECONDS = 3.0
"""How long a replacement gives the pod before it to see that, and to kill its processes."""
BLAMED = ("replica_failed", "replica_lost")
"""An eviction, a lack of memory or a missed rule is no fault of a node."""


def node() -> Optional[str]:
    return os.environ.get(NODE_VARIABLE) or None


class Claim:
    """The newest supervisor of a replica has its name in a file."""

    def __init__(self, launch: Launch, name: str) -> None:
        self._path = os.path.join(launch.dir, "claims", name)
        self._next_launch = Launch(launch.run_dir, launch.number + 1).dir
        self._own: Optional[bytes] = None
        self._looked = 0.0

    def take(self) -> None:
        was_taken, own = folder.exists(self._path), uuid.uuid4().hex.encode()
        with contextlib.suppress(OSError):  # A full disk must not keep it from its verdict.
            folder.write_bytes(self._path, own, durable=False)
            self._own = own
        time.sleep(TAKEOVER_SECONDS if was_taken else 0)

    def is_lost(self) -> bool:
        """Whether another pod has this replica now, or the run has been resumed."""
        if self._own is None or time.monotonic() < self._looked + LOOK_SECONDS:
            return False
        self._looked = time.monotonic()
        with contextlib.suppress(OSError):
            holder = folder.read_bytes(self._path, size=100) or self._own
            return holder != self._own or folder.exists(self._next_launch)
        return False


def with_failure(order: Json, attempt: int, failure: Failure, reports: Json) -> List[Json]:
    """Return the order's `failures`, with the node of the replica that ended this attempt."""
    others = [each for each in order.get("failures") or () if each["attempt"] != attempt]
    where = (reports.get(failure.source or "") or {}).get("node")
    if not (where and failure.code in BLAMED):
        return others
    return [*others, {"attempt": attempt, "replica": failure.source, "node": where}]
