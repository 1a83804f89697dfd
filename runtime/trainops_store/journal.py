"""A record of earlier transfers between two places, which survives a kill at any point."""

import errno
import fcntl
import hashlib
import json
import os
import threading
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional, Union

from trainops_store.errors import DiskFull, on_disk

TICK_SECONDS = 0.02
"""Longer than a step of the clock that Linux stamps files with."""


class Journal:
    """A dictionary stored as JSON lines. A second process that opens it waits for the first.

    On a full disk it goes on in memory: that is when a run's outputs most need to get out.
    """

    def __init__(self, state_dir: str, *identity: str) -> None:
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        self._path = os.path.join(state_dir, name + ".jsonl")
        self._entries: Dict[str, Dict[str, Any]] = {}
        self._lock = threading.Lock()
        self._lines = 0
        self._descriptor: Optional[int] = None
        with suppress(DiskFull), on_disk(self._path):
            os.makedirs(state_dir, exist_ok=True)
            self._descriptor = open_locked(self._path)
            with open(self._descriptor, "rb", closefd=False) as lines:
                for line in lines:
                    self._lines += 1
                    with suppress(ValueError, TypeError):  # Cut short by a kill or a full disk.
                        self._apply(*json.loads(line.decode()))

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            descriptor, self._descriptor = self._descriptor, None
            if descriptor is not None:
                with suppress(OSError):
                    self._tidy()
                with suppress(OSError):
                    os.close(descriptor)

    def get(self, table: str, name: str) -> Any:
        return self._entries.get(table, {}).get(name)

    def names(self, table: str) -> List[str]:
        with self._lock:
            return list(self._entries.get(table, ()))

    def set(self, table: str, name: str, value: Any) -> None:
        """Set an entry. None removes it."""
        with self._lock, suppress(DiskFull), on_disk(self._path):
            if value == self.get(table, name):
                return
            self._apply(table, name, value)
            self._lines += 1
            if self._descriptor is not None:
                end = os.lseek(self._descriptor, 0, os.SEEK_END)
                write_all(self._descriptor, _line(table, name, value), end)

    def clear(self, table: str) -> None:
        for name in self.names(table):
            self.set(table, name, None)

    def _tidy(self) -> None:
        count = sum(map(len, self._entries.values()))
        if not count:
            os.unlink(self._path)
        elif self._lines > 2 * count + 100:
            with open(self._path + ".new", "wb") as draft:
                for table, entries in self._entries.items():
                    draft.writelines(_line(table, *entry) for entry in entries.items())
            os.replace(draft.name, self._path)

    def _apply(self, table: str, name: str, value: Any) -> None:
        if value is None:
            self._entries.get(table, {}).pop(name, None)
        else:
            self._entries.setdefault(table, {})[name] = value


def _line(*fields: object) -> bytes:
    # The break comes first, to end a line that was cut short.
    return b"\n" + json.dumps(fields).encode()


def write_all(descriptor: int, content: Union[bytes, memoryview], position: int) -> None:
    rest = memoryview(content)
    while rest:
        count = os.pwrite(descriptor, rest, position)
        rest, position = rest[count:], position + count


def open_locked(path: str) -> int:
    """Open or create a file, and wait for its lock. The holder may rename or remove it."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError as error:  # Some network file systems have no locks.
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)


def stamp(status: os.stat_result) -> str:
    """A string that changes whenever the file does, even if the writer sets the time back."""
    return "{0.st_size} {0.st_mtime_ns} {0.st_ctime_ns} {0.st_ino}".format(status)


def settled_stamp(status: os.stat_result) -> Optional[str]:
    """The file's stamp, or None if it is so new that another write might not change it."""
    tick = TICK_SECONDS if status.st_ctime_ns % 10**9 else 2
    return stamp(status) if abs(time.time() - status.st_ctime) > tick else None
