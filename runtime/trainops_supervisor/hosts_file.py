"""hosts.json, in which an SSH run's coordinator says where the run is, and answers the lead."""

import os
import time
from typing import Optional

from trainops_supervisor import state
from trainops_supervisor.folder import Json, Launch

FORMAT = 1
HOSTS, OUTPUT, FAULTS = "hosts", "output", "faults"
"""What the lead may ask for: a healthy host for each replica; its output on each; their faults."""
SHAPE: state.Shape = {
    "format": state.one_of(FORMAT),
    "hosts": lambda hosts: state.list_of(state.text)(hosts) and bool(hosts),
    "cards": state.by_name(state.list_of(state.count)),
    "answered": state.optional(state.text),
    "problem": state.optional(state.text),
    "fault": state.optional(state.text),
    "gone": state.list_of(state.text),
}


def path(launch: Launch) -> str:
    return os.path.join(launch.dir, "hosts.json")


def read(launch: Launch) -> Optional[Json]:
    return state.read(path(launch), SHAPE)


class Watcher:
    """The lead's view of the file. On another runner there is none, and it stays empty."""

    def __init__(self, launch: Launch, plan: Json) -> None:
        self._launch, self._exists = launch, bool(plan.get("hosts"))
        self._content: Json = {"gone": []}
        self._read_at = float("-inf")

    def look(self, max_age: float = 1.0) -> Json:
        if self._exists and time.monotonic() > self._read_at + max_age:
            self._content, self._read_at = read(self._launch) or self._content, time.monotonic()
        return self._content
