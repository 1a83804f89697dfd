"""A run's folder, through which its supervisors talk to each other and to trainops."""

import errno
import json
import os
import time
import uuid
from typing import Any, Callable, Dict, Optional

Json = Dict[str, Any]
FULL_SECONDS = 30 * 60.0


class Launch:
    """The paths of one launch of a run. `resume` starts a new launch, with fresh state."""

    def __init__(self, run_dir: str, number: int) -> None:
        self.run_dir = run_dir
        self.number = number
        self.dir = os.path.join(run_dir, "launches", str(number))
        self.logs = os.path.join(run_dir, "logs")
        self.plan = os.path.join(self.dir, "plan.json")
        self.order = os.path.join(self.dir, "order.json")
        self.verdict = os.path.join(self.dir, "verdict.json")
        self.stop = os.path.join(self.dir, "stop.json")

    def report(self, replica: str) -> str:
        return os.path.join(self.dir, "replicas", replica + ".json")

    def log(self, name: str) -> str:
        return os.path.join(self.logs, name + ".log")


def read(path: str) -> Optional[Json]:
    try:
        with open(path, encoding="utf-8") as file:
            content: Json = json.load(file)
    except FileNotFoundError:
        return None
    return content


def write(path: str, content: Json, durable: bool = True) -> None:
    """Write JSON atomically: a reader sees the old or the new, even if the writer dies."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = "{}.{}.tmp".format(path, uuid.uuid4().hex)
    try:
        with open(draft, "w", encoding="utf-8") as file:
            json.dump(content, file, indent=2)
            file.write("\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def point(link: str, target: str) -> None:
    """Point a symbolic link at `target` atomically. It is relative, to work on any mount."""
    os.makedirs(os.path.dirname(link), exist_ok=True)
    draft = "{}.{}.tmp".format(link, uuid.uuid4().hex)
    os.symlink(os.path.relpath(target, os.path.dirname(link)), draft)
    os.replace(draft, link)


def retry_on_full_disk(change: Callable[[], None]) -> None:
    """Call `change`, retrying while the disk is full, for up to FULL_SECONDS."""
    deadline = time.monotonic() + FULL_SECONDS
    while True:
        try:
            return change()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or time.monotonic() > deadline:
                raise
            time.sleep(1)
