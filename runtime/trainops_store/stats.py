"""Counters and progress of a transfer, shared by its threads."""

import threading
from collections import Counter
from typing import Callable, NamedTuple, Optional

Progress = Callable[[int, int], object]
"""Takes the bytes that are done, and all the bytes. It is called from one thread at a time."""


class Summary(NamedTuple):
    files: int = 0
    """The files now at the destination, whether they were transferred or skipped."""
    bytes: int = 0
    """The size of those files."""
    sent: int = 0
    received: int = 0
    """Bytes that were moved this time."""
    skipped: int = 0
    """Files that were there already."""
    unsettled: int = 0
    """Files that a live push left for the next one."""
    removed: int = 0
    unverified: int = 0
    """Pulled files that had no checksum, so that only their size was checked."""


class Stats:
    def __init__(self, total: int, progress: Optional[Progress]) -> None:
        self._total = total
        self._progress = progress
        self._done = 0
        self._counts: "Counter[str]" = Counter()
        self._lock = threading.Lock()
        self.add()

    def add(self, done: int = 0, **counts: int) -> None:
        with self._lock:
            self._done += done
            self._counts.update(counts)
            if self._progress:
                self._progress(min(self._done, self._total), self._total)

    def summary(self) -> Summary:
        return Summary(**self._counts)
