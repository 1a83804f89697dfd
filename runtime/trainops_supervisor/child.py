"""The command that a supervisor is running, once or for each rank, with all of its descendants."""

import select
import signal
import time
from typing import Collection, Dict, List, Optional, Sequence, Set

from trainops_supervisor import memory, tree
from trainops_supervisor.output import Output
from trainops_supervisor.process import Process

DYING_SECONDS, SEQUEL_SECONDS = 30, 2
"""How long a large process takes to die when it is killed, and its parent to fail after it."""
TRICKLE_BYTES, GATHER_SECONDS = 16 * 1024, 0.12
"""While little is printed, lines gather for this long. Waking for each slows the training."""


class Child:
    def __init__(
        self,
        command: List[str],
        env: Dict[str, str],
        cwd: str,
        output: Output,
        cpus: Collection[int] = (),
        ranks: Sequence[int] = (),
    ) -> None:
        self.output = output
        self.exit_code: Optional[int] = None
        self.failed: List[Process] = []
        """The processes that failed before we ended any, in that order."""
        self.unfinished: Set[str] = set()
        """The files that its processes had open for writing when we ended them."""
        self._kill_at: Optional[float] = None
        self._kills = memory.kills()
        self._last_kill: Optional[float] = None
        self._poll, self._ends = select.poll(), select.poll()
        self._open: Dict[int, Process] = {}
        self._copied = 0
        outputs = output.for_ranks(ranks) if len(ranks) > 1 else [output]
        self._processes = list(map(Process, outputs, ranks)) or [Process(output)]
        for place, process in enumerate(self._processes):
            own = {"RANK": str(process.rank), "LOCAL_RANK": str(place)} if ranks else {}
            process.start(command, {**env, **own}, cwd, cpus)
            for descriptor in (process.pipe, process.signals):
                self._open[descriptor] = process
                self._poll.register(descriptor, select.POLLIN)
                self._ends.register(descriptor, select.POLLHUP)
        self.failed += [process for process in self._processes if process.has_failed]
        if len(self.failed) == len(self._processes):
            self._finish()

    @property
    def ran_out_of_memory(self) -> bool:
        codes = [process.exit_code for process in self._processes if process.exit_code]
        if not codes or self._last_kill is None:
            return False
        if len(memory.groups()) == 1 and self._kill_at is None:  # A container of its own.
            return True
        # Other programs share the count of kills, so the end must have followed from one.
        is_killed = -signal.SIGKILL in codes or 128 + signal.SIGKILL in codes
        return time.monotonic() < self._last_kill + (DYING_SECONDS if is_killed else SEQUEL_SECONDS)

    def terminate(self, grace_seconds: float) -> None:
        if self.exit_code is None and self._kill_at is None:
            self._kill_at = time.monotonic() + grace_seconds
            tree.send(self._victims(), signal.SIGTERM)

    def kill_overdue(self, grace_seconds: float) -> None:
        """Kill the ranks that have outlived a SIGTERM that someone else sent."""
        for process in self._processes if self._kill_at is None else ():
            process.kill_if_overdue(grace_seconds)

    def work(self, seconds: float) -> None:
        """Copy output for about this long, and set `exit_code` once every process has ended."""
        self._copy(seconds)
        statuses = tree.reap()
        before, self._kills = self._kills, memory.kills()
        if self._kills > before:
            self._last_kill = time.monotonic()
        ended = [process for process in self._processes if process.take_status(statuses)]
        if ended and self._kill_at is None:
            self._copy(0.02)  # Their last words.
            self.failed += [process for process in ended if process.has_failed]
        if self._kill_at is not None and time.monotonic() > self._kill_at:
            tree.kill_all(self._victims)
        has_ended = all(process.exit_code is not None for process in self._processes)
        # On SIGTERM a wrapping shell dies at once, while the trainer below it is still saving.
        if has_ended and (self._kill_at is None or not tree.descendants()):
            tree.kill_all(self._victims)
            tree.reap()
            if self._open:
                self._copy(1)
            self._finish()

    def _victims(self) -> List[int]:
        pids = tree.descendants()
        self.unfinished |= tree.files_being_written(pids)
        return pids

    def _copy(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        before, self._copied = self._copied, 0
        if not self._open:
            time.sleep(0.01)
        while self._open and time.monotonic() < deadline:
            for descriptor, _ in self._poll.poll(max(deadline - time.monotonic(), 0) * 1000):
                size = self._open[descriptor].read(descriptor)
                self._copied += size
                if not size:
                    self._poll.unregister(descriptor)
                    self._ends.unregister(descriptor)
                    del self._open[descriptor]
            if self._open and before + self._copied < TRICKLE_BYTES:
                self._ends.poll(min(max(deadline - time.monotonic(), 0), GATHER_SECONDS) * 1000)

    def _finish(self) -> None:
        for process in self._processes:
            process.close()
        codes = (process.exit_code for process in self.failed + self._processes)
        self.exit_code = next(filter(None, codes), 0)
