"""Keep what a script has put in the place of a `saves_to` link, as by renaming a file onto it."""

import contextlib
import os
import shutil
import threading
import uuid
from typing import Optional

from trainops_supervisor import folder
from trainops_supervisor.folder import Json


class Collector(threading.Thread):
    """Moves it into the output. That may be a long copy, during which reports must go on."""

    def __init__(self, plan: Json) -> None:
        super().__init__(daemon=True)
        self.plan = plan
        self.problem: Optional[str] = None

    def is_done(self, seconds: float) -> bool:
        """Begin if need be, and wait about this long."""
        if self.ident is None:
            self.start()
        self.join(seconds)
        return not self.is_alive()

    def run(self) -> None:
        for name in self.plan.get("saves_to", ()):
            link = folder.path_of(self.plan["work_dir"], name.rstrip("/"))
            if os.path.exists(link) and not os.path.islink(link):
                try:
                    _collect(link, folder.path_of(self.plan["output_dir"], name.rstrip("/")))
                except OSError as error:
                    self.problem = "{} cannot be kept as output: {}".format(name, error)


def _collect(link: str, target: str) -> None:
    """Replicas on one host share the working folder. The first to rename the path has it."""
    taken = _draft(link)
    try:
        os.rename(link, taken)
    except FileNotFoundError:
        return
    with contextlib.suppress(FileExistsError):
        os.symlink(os.path.relpath(target, os.path.dirname(link)), link)
    if os.path.islink(taken):
        os.unlink(taken)
    else:
        _move(taken, target)


def _move(source: str, target: str) -> None:
    if os.path.isdir(source) and not os.path.islink(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            _move(os.path.join(source, name), os.path.join(target, name))
        os.rmdir(source)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(shutil.move(source, _draft(target)), target)


def _draft(path: str) -> str:
    return os.path.join(os.path.dirname(path), ".{}.tmp".format(uuid.uuid4().hex))
