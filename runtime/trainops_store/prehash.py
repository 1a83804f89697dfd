"""Hash a large file in the background, while the caller opens the environment and its store."""

import os
import threading
from contextlib import suppress
from typing import Optional

from trainops_store import checksums
from trainops_store.checksums import Checksum
from trainops_store.errors import StoreError
from trainops_store.journal import stamp
from trainops_store.source import Source
from trainops_store.workers import Stopped, Workers


class Prehash:
    """Hashes a file in a thread. Errors are ignored: the push rereads the file and reports them."""

    def __init__(self, path: str) -> None:
        self._source: Optional[Source] = None
        self._checksum: Optional[Checksum] = None
        self._workers = Workers()
        self._thread = threading.Thread(target=self._hash, daemon=True)
        with suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) > checksums.PART_SIZE:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                self._source = Source(path, descriptor, self._workers)
                self._thread.start()

    def __enter__(self) -> "Prehash":
        return self

    def __exit__(self, *_: object) -> None:
        if self._source:
            self._workers.stop()
            self._thread.join()
            os.close(self._source.descriptor)

    def hash(self, source: Source, part_size: int) -> Checksum:
        """Return the checksum, from the thread's work if `source` is the same file, unchanged."""
        own = self._source
        is_same = own and os.path.samestat(own.status, source.status)
        if own and is_same and own.settled == stamp(source.status):
            self._thread.join()
            if self._checksum and self._checksum.part_size == part_size:
                source.md5s = own.md5s
                return self._checksum
        return source.hash(part_size)

    def _hash(self) -> None:
        with suppress(StoreError, Stopped):
            if self._source and self._source.settled:
                self._checksum = self._source.hash(checksums.part_size_for(self._source.size))
