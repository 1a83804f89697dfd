"""Waits for free cards, in no promised order. A note lets `top` show who does."""

import glob
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

from trainops.config.environment import Environment
from trainops.errors import InputError, NoRoom
from trainops.images.code import copy_code
from trainops.progress import Progress
from trainops.remote.liveness import found_down
from trainops.runners.agent import Caller
from trainops.runners.capacity import Waiter
from trainops.runs.reasons import WAITING
from trainops.runs.record import Record
from trainops.target import Target
from trainops_supervisor import agent, host_agent

POLL_SECONDS = 5
T = TypeVar("T")


@dataclass(frozen=True)
class WaitingList:
    environment: Environment
    host: Caller
    root: str
    """The environment's folder on that host."""

    def wait(self, allocate: Callable[[], T], record: Record, progress: Progress) -> T:
        path, told = f"{self.root}/waiting/{record.id}", None
        while True:
            try:
                placement = allocate()
                break
            except InputError as error:
                # A host that goes down during the wait is probably restarting.
                if not (isinstance(error, NoRoom) or (told and found_down(self.environment))):
                    raise
                finding = replace(error.findings[0], remedy=WAITING, severity="warning")
            if told is None:
                self.host.call(host_agent.hold, f"{path}.lock")
            if finding != told:
                progress.warn(told := finding)
                waiter = Waiter(record.id, record.job, record.user, finding.problem)
                self.host.call(
                    host_agent.write_json, f"{path}.json", {"format": 1, **asdict(waiter)}
                )
            time.sleep(POLL_SECONDS * random.uniform(0.5, 1.5))
        if told:
            self.host.call(host_agent.release, f"{path}.lock")
            self.host.call(agent.remove_files, [f"{path}.json", f"{path}.lock"])
        return placement

    def waiters(self) -> Iterator[Waiter]:
        """A note counts while its deploy holds the lock beside it."""
        paths = list(self.host.call(host_agent.find, f"{glob.escape(self.root)}/waiting/*.json"))
        for path, text in sorted(self.host.call(host_agent.read_files, paths).items()):
            if self.host.call(host_agent.is_held, f"{path.removesuffix('.json')}.lock"):
                with suppress(ValueError, LookupError, TypeError):
                    note = json.loads(text)
                    yield Waiter(*(str(note[key]) for key in ("id", "job", "user", "reason")))


def with_copy_of_code(target: Target, cleanup: ExitStack) -> Target:
    """Go on with a copy of the job, since its user may edit it during a long wait."""
    job = target.job
    if job.folder != job.home:
        return target
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), job.name)
    copy_code(job, copy)
    return replace(target, job=replace(job, file=copy / job.file.name))
