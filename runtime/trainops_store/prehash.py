"""Hash a large file in the background, while the caller opens the environment and its store."""

import os
import threading
from contextlib import ExitStack, suppress
from typing import Optional

from trainops_store import checksums
from trainops_store.checksums import Checksum
from trainops_store.errors import StoreError
from trainops_store.journal import stamp
from trainops_store.source import Source
from trainops_store.workers import Stopped, Workers


class Prehash(ExitStack):
    """It reports no trouble: the push reads the file itself then, and meets the same."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._source: Optional[Source] = None
        self._checksum: Optional[Checksum] = None
        self._thread = threading.Thread(target=self._hash, daemon=True)
        with suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) > checksums.PART_SIZE:
                descriptor, workers = os.open(path, os.O_RDONLY | os.O_NONBLOCK), Workers()
                self.callback(os.close, descriptor)
                self._source = Source(path, descriptor, workers)
                self._thread.start()
                self.callback(self._thread.join)
                self.callback(workers.stop)

    def hash(self, source: Source, part_size: int) -> Checksum:
        """As `source.hash`, which is left to do it unless this is the same file, unchanged."""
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
