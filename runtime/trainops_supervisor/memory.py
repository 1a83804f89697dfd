"""Whether the kernel killed a process for lack of memory. Its exit code cannot say."""

import contextlib
import functools
import json
import os
import re
import threading
import time
from typing import Callable, List, Optional, Tuple

from trainops_supervisor.folder import Json

GROUPS = "/sys/fs/cgroup"
FASTEST_GROWTH = 4 << 30
"""Bytes a second. The gauge looks again before a job this fast could use up what is left."""
SHORTAGE_SECONDS = 2.0


@functools.lru_cache(maxsize=None)
def groups() -> List[str]:
    """Return the folders of our control group and of those above it. A container sees only one."""
    paths = dict(line.split(":", 2)[1:] for line in _read("/proc/self/cgroup").splitlines())
    first = [path for kinds, path in paths.items() if "memory" in kinds.split(",")]  # Version 1.
    top, path = (GROUPS + "/memory", first[0]) if first else (GROUPS, paths.get("", "/"))
    parts = [part for part in path.split("/") if part]
    if not os.path.isdir(os.path.join(top, *parts)):
        return [top]
    return [os.path.join(top, *parts[:depth]) for depth in range(len(parts), -1, -1)]


def kills() -> int:
    texts = (_read(group + "/memory.events", group + "/memory.oom_control") for group in groups())
    return _field(next(filter(None, texts), ""), "oom_kill")


def limit() -> Optional[int]:
    return min((size for size, _ in _limits()), default=None)


def _limits() -> List[Tuple[int, str]]:
    texts = ((_read(g + "/memory.max", g + "/memory.limit_in_bytes").strip(), g) for g in groups())
    return [(int(text), group) for text, group in texts if text.isdigit() and int(text) < 1 << 60]


def room(limits: List[Tuple[int, str]]) -> Tuple[int, int, Optional[int]]:
    """Return the bytes that can still be had, out of how many, and the limit if that is why."""
    machine = _read("/proc/meminfo")
    swap = _field(machine, "SwapFree:") << 10
    left, total = (_field(machine, name) << 10 for name in ("MemAvailable:", "MemTotal:"))
    found: List[Tuple[int, int, Optional[int]]] = [(left + swap if left else 1 << 60, total, None)]
    for size, group in limits:
        used = int(_read(group + "/memory.current", group + "/memory.usage_in_bytes") or 0)
        stat, names = _read(group + "/memory.stat"), ("active_file", "inactive_file")
        cache = sum(_field(stat, "total_" + name) or _field(stat, name) for name in names)
        found.append((size - used + cache + (swap and _swap_left(group, swap)), size, size))
    return min(found, key=lambda each: each[0])


def _swap_left(group: str, free: int) -> int:
    most, used = (_read(group + "/memory.swap." + name).strip() for name in ("max", "current"))
    return min(free, int(most) - int(used or 0)) if most.isdigit() else free


class Gauge:
    """Keeps a file that says whether memory is about to run out.

    On cgroup v2 the kernel may kill the supervisor with its child, and nothing is left to say why.
    So a supervisor that dies while this file says so is taken to have run out of memory.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.on_change: Callable[[Json], None] = lambda shortage: None
        self._process: Optional[str] = None
        self._file: Optional[int] = None
        self._shortage: Optional[Json] = None
        self._lock = threading.Lock()

    def watch(self, process: Optional[str]) -> None:
        """Name the replica or step that is about to run, or None once it has ended."""
        if self._file is None:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666)
                threading.Thread(target=self._measure, daemon=True).start()
        self._process = process
        self._note(False, None)

    def _measure(self) -> None:
        limits, before, short_until = _limits(), 0, 0.0
        while True:
            left, total, size = room(limits)
            margin = max(total // 50, min(total // 8, 32 << 20))
            if left < max(margin, min(2 * (before - left), total // 2)):
                short_until = time.monotonic() + SHORTAGE_SECONDS
            is_short, before = time.monotonic() < short_until, left
            self._note(is_short, size)
            pause = min(max(left / FASTEST_GROWTH, 0.004), 0.25)
            time.sleep(0.1 if is_short or not self._process else pause)

    def _note(self, is_short: bool, size: Optional[int]) -> None:
        with self._lock, contextlib.suppress(OSError):
            shortage = {"process": self._process, "limit": size} if is_short else {}
            shortage = shortage if self._process else {}
            if shortage != self._shortage and self._file is not None:
                was_short, self._shortage = self._shortage, shortage
                # In place, since there may be no time to make and rename a file.
                os.pwrite(self._file, json.dumps(shortage).encode().ljust(256), 0)
                self.on_change(shortage)
                if shortage or was_short:  # For a reader on another node.
                    os.fsync(self._file)


def _field(text: str, name: str) -> int:
    match = re.search(r"(?m)^{}\s+(\d+)".format(name), text)
    return int(match.group(1)) if match else 0


def _read(*paths: str) -> str:
    """Read the first of these files that exists: that of version 2, then that of version 1."""
    for path in paths:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            return file.read()
    return ""
