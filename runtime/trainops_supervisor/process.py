"""One process of a replica: its pipes, and how it has ended."""

import os
import signal
import subprocess
import time
from functools import partial
from typing import Collection, Dict, List, Optional

from trainops_supervisor import tree
from trainops_supervisor.output import Output

NOT_FOUND = 127
SIGNALS_VARIABLE = "TRAINOPS_SIGNALS_FD"
"""A descriptor to which a rank writes the number of each signal that it catches."""


class Process:
    def __init__(self, output: Output, rank: Optional[int] = None) -> None:
        self.output, self.rank = output, rank
        self.exit_code: Optional[int] = None
        self.caught_sigterm = False
        self._caught_at: Optional[float] = None
        self.pipe, self._writer = os.pipe()
        self.signals, self._signals_writer = os.pipe()
        self._popen: Optional[subprocess.Popen[bytes]] = None

    def start(
        self, command: List[str], env: Dict[str, str], cwd: str, cpus: Collection[int]
    ) -> None:
        passed = [] if self.rank is None else [self._signals_writer]
        env = {**env, SIGNALS_VARIABLE: str(self._signals_writer)} if passed else env
        try:
            # Bytes, because Python 3.6 takes a bare container's locale for ASCII.
            self._popen = subprocess.Popen(
                [_bytes(word) for word in command],
                env={**os.environb, **{_bytes(k): _bytes(v) for k, v in env.items()}},
                cwd=_bytes(cwd),
                stdin=subprocess.DEVNULL,
                stdout=self._writer,
                stderr=self._writer,
                pass_fds=passed,
                start_new_session=True,
                preexec_fn=partial(_set_up_child, cpus),
            )
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", error)
            self.output.say("cannot start {}: {}".format(command[0], problem))
            self.exit_code = NOT_FOUND
        finally:
            os.close(self._writer)
            os.close(self._signals_writer)

    @property
    def has_failed(self) -> bool:
        """Lightning, and many a handler, exit 0 on SIGTERM with the training unfinished."""
        return self.exit_code is not None and (self.exit_code != 0 or self.caught_sigterm)

    def read(self, descriptor: int) -> int:
        """Take what one of its pipes holds. Return its size, which is 0 at that pipe's end."""
        data = os.read(descriptor, 1 << 16)
        if descriptor == self.pipe:
            self.output.feed(data)
        elif signal.SIGTERM in data and not self.caught_sigterm:
            self.caught_sigterm, self._caught_at = True, time.monotonic()
        return len(data)

    def take_status(self, ended: Dict[int, int]) -> bool:
        """Return whether it is among the processes that have just ended."""
        if self._popen is None or self.exit_code is not None or self._popen.pid not in ended:
            return False
        self.exit_code = self._popen.returncode = ended[self._popen.pid]
        return True

    def kill_if_overdue(self, grace_seconds: float) -> None:
        """With Lightning, a rank that alone gets SIGTERM waits for its peers, and they for it."""
        is_due = self._caught_at is not None and time.monotonic() > self._caught_at + grace_seconds
        if is_due and self._popen is not None and self.exit_code is None:
            self._caught_at = None
            self.output.say("trainops: it has not exited on SIGTERM, so it is killed")
            tree.send([self._popen.pid], signal.SIGKILL)

    def close(self) -> None:
        os.close(self.pipe)
        os.close(self.signals)
        self.output.close()


def _set_up_child(cpus: Collection[int]) -> None:
    tree.on_parent_death(signal.SIGKILL)()
    allowed = os.sched_getaffinity(0).intersection(cpus)
    if allowed:
        os.sched_setaffinity(0, allowed)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
