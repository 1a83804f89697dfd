"""Bytes in chunks, hashed while they are read and written."""

import hashlib
import queue
import threading
from typing import Callable, Iterator, List, Optional

from trainops_parts.errors import explained

CHUNK = 1 << 20

# Called with the bytes done so far, and the bytes in all.
Progress = Optional[Callable[[int, int], None]]


def chunks_of(path: str) -> Iterator[bytes]:
    with explained(path), open(path, "rb", buffering=0) as file:
        yield from iter(lambda: file.read(CHUNK), b"")


class Hasher:
    """Hashes consecutive segments with SHA-256, in a thread, as hashlib releases the GIL.

    `digests` is complete once the `with` block has ended.
    """

    def __init__(self) -> None:
        self.digests: List[str] = []
        # Bounded, so that memory stays flat when the disk is faster than the hash.
        self._waiting: "queue.Queue[Optional[bytes]]" = queue.Queue(8)
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> "Hasher":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._thread.join()

    def add(self, chunk: bytes) -> None:
        if chunk:
            self._waiting.put(chunk)

    def end_segment(self) -> None:
        self._waiting.put(b"")

    def _work(self) -> None:
        digest = hashlib.sha256()
        for chunk in iter(self._waiting.get, None):
            if chunk:
                digest.update(chunk)
            else:
                self.digests.append(digest.hexdigest())
                digest = hashlib.sha256()


class Reader:
    """Chunks as a file that can only be read forwards."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._used = 0
        self._position = 0

    def take(self, size: int) -> Iterator[bytes]:
        """The next `size` bytes, or as many as are left."""
        while size > 0:
            if self._used == len(self._chunk):
                chunk = next(self._chunks, None)
                if chunk is None:
                    return
                self._chunk, self._used = chunk, 0
            piece = self._chunk[self._used : self._used + size]
            self._used += len(piece)
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("it points backwards")
        for _ in self.take(position - self._position):
            pass
