"""The command that a supervisor is running, with all of its descendants."""

import os
import select
import signal
import subprocess
import time
from functools import partial
from typing import Collection, Dict, List, Optional, Set

from trainops_supervisor import memory, tree
from trainops_supervisor.output import Output

NOT_FOUND = 127
DYING_SECONDS, SEQUEL_SECONDS = 30, 2
"""How long a large process takes to die when it is killed, and its parent to fail after it."""


class Child:
    def __init__(
        self,
        command: List[str],
        env: Dict[str, str],
        cwd: str,
        output: Output,
        cpus: Collection[int] = (),
    ) -> None:
        self.output = output
        self.exit_code: Optional[int] = None
        self.unfinished: Set[str] = set()
        """The files that its processes had open for writing when we ended them."""
        self._kill_at: Optional[float] = None
        self._own_code: Optional[int] = None
        self._kills = memory.kills()
        self._last_kill: Optional[float] = None
        self._pipe, writer = os.pipe()
        self._is_open = True
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        try:
            # Bytes, because Python 3.6 takes a bare container's locale for ASCII.
            self._process = subprocess.Popen(
                [_bytes(word) for word in command],
                env={**os.environb, **{_bytes(k): _bytes(v) for k, v in env.items()}},
                cwd=_bytes(cwd),
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                start_new_session=True,
                preexec_fn=partial(_set_up_child, cpus),
            )
        except (OSError, ValueError) as error:
            output.say("cannot start {}: {}".format(command[0], getattr(error, "strerror", error)))
            self._finish(NOT_FOUND)
        finally:
            os.close(writer)

    @property
    def ran_out_of_memory(self) -> bool:
        if not self.exit_code or self._last_kill is None:
            return False
        if len(memory.groups()) == 1 and self._kill_at is None:  # A container of its own.
            return True
        # Other programs share the count of kills, so the end must have followed from one.
        is_killed = self.exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)
        return time.monotonic() < self._last_kill + (DYING_SECONDS if is_killed else SEQUEL_SECONDS)

    def terminate(self, grace_seconds: float) -> None:
        if self.exit_code is None and self._kill_at is None:
            self._kill_at = time.monotonic() + grace_seconds
            tree.send(self._victims(), signal.SIGTERM)

    def work(self, seconds: float) -> None:
        """Copy output for about this long, and set `exit_code` once the command has ended."""
        self._copy(seconds)
        ended = tree.reap()
        before, self._kills = self._kills, memory.kills()
        if self._kills > before:
            self._last_kill = time.monotonic()
        if self._process.pid in ended:
            self._own_code = self._process.returncode = ended[self._process.pid]
        if self._kill_at is not None and time.monotonic() > self._kill_at:
            tree.kill_all(self._victims)
        # On SIGTERM a wrapping shell dies at once, while the trainer below it is still saving.
        if self._own_code is not None and (self._kill_at is None or not tree.descendants()):
            tree.kill_all(self._victims)
            tree.reap()
            if self._is_open:
                self._copy(1)
            self._finish(self._own_code)

    def _victims(self) -> List[int]:
        pids = tree.descendants()
        self.unfinished |= tree.files_being_written(pids)
        return pids

    def _copy(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        if not self._is_open:
            time.sleep(0.01)
        while self._is_open and time.monotonic() < deadline:
            if self._poll.poll(max(deadline - time.monotonic(), 0) * 1000):
                data = os.read(self._pipe, 1 << 16)
                self._is_open = bool(data)
                self.output.feed(data)

    def _finish(self, exit_code: int) -> None:
        os.close(self._pipe)
        self.output.close()
        self.exit_code = exit_code


def _set_up_child(cpus: Collection[int]) -> None:
    tree.on_parent_death(signal.SIGKILL)()
    allowed = os.sched_getaffinity(0).intersection(cpus)
    if allowed:
        os.sched_setaffinity(0, allowed)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
