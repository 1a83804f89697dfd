"""A replica's part of a checked resume: it starts its command with the lead's checkpoint."""

import os
import re
import threading
from typing import Callable, List, Optional

from trainops_supervisor import folder
from trainops_supervisor.folder import Json, Launch

VARIABLE = "TRAINOPS_CHECKPOINT"
PLACEHOLDER = "<trainops:checkpoint>"
"""What `${checkpoint}` is in a plan."""
_FLAG = re.compile(r"--?\w[\w.-]*")


def with_checkpoint(command: List[str], path: str) -> List[str]:
    """Fill in the path. With none, leave out each word that needs it, and a flag before it."""
    words: List[str] = []
    for before, word in zip(["", *command], command):
        if path or PLACEHOLDER not in word:
            words.append(word.replace(PLACEHOLDER, path))
        elif _FLAG.fullmatch(before) and not (word.startswith("-") or "=" in word):
            words.pop()
    return words


class Starter:
    def __init__(self, launch: Launch, plan: Json, name: str, say: Callable[[str], None]) -> None:
        self.launch, self.plan, self.name, self.say = launch, plan, name, say
        self.problem: Optional[str] = None
        """Why this host could not be given the checkpoint."""
        self._listed = ""
        self._copying: Optional[threading.Thread] = None
        self._copied_for = 0

    def listing(self, order: Optional[Json]) -> Optional[Json]:
        """Return this host's checkpoints, once, if the lead has asked for them."""
        request = _resume(order).get("list")
        if not request or request == self._listed or not self._is_apart():
            return None
        from trainops_supervisor.checkpoints import copying

        self._listed = request
        try:
            return {"id": request, "found": copying.list_own(self.plan["output_dir"])}
        except OSError:
            return {"id": request, "found": {}}

    def is_ready(self, order: Json) -> bool:
        """Whether any copy of the checkpoint has ended. The first call begins it."""
        if self._copying and self._copying.is_alive():
            return False
        port = _resume(order).get("port")
        if self._copied_for == order["attempt"]:
            return True
        if not (port and self._is_apart()):
            self.problem = None
            return True
        self._copied_for, self.problem = order["attempt"], "it was cut short"
        self._copying = threading.Thread(target=self._copy, args=(port,), daemon=True)
        self._copying.start()
        return False

    def process(self, replica: Json, order: Json) -> Json:
        name = _resume(order).get("checkpoint")
        top = self.plan["output_dir"]
        is_here = name and (not self._is_apart() or os.path.exists(folder.path_of(top, name)))
        path = os.path.join(top, str(name)) if is_here else ""
        command = replica["command"]
        if self.plan.get("strict_checkpoints"):
            command = with_checkpoint(command, path)
        return dict(replica, command=command, env={**replica.get("env", {}), VARIABLE: path})

    def _copy(self, port: int) -> None:
        from trainops_supervisor.checkpoints import copying

        try:
            for line in copying.agree(self.launch, self.plan, self.name, self._copied_for, port):
                self.say("trainops: " + line)
            self.problem = None
        except OSError as error:
            self.problem = str(error)

    def _is_apart(self) -> bool:
        return self.name in (self.plan.get("channel") or {}).get("relayed", ())


def _resume(order: Optional[Json]) -> Json:
    return (order or {}).get("resume") or {}
