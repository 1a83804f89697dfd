"""A file that is being pushed. Reading it raises Changed if it changed after it was opened."""

import os
import select
import socket
import ssl
from typing import Iterable, Iterator, List, Optional

from trainops_store import checksums
from trainops_store.checksums import Checksum, Span
from trainops_store.errors import Changed, on_disk
from trainops_store.journal import settled_stamp, stamp
from trainops_store.workers import Workers


class Source:
    def __init__(self, path: str, descriptor: int, workers: Workers) -> None:
        self.path = path
        self.descriptor = descriptor
        self.status = os.fstat(descriptor)
        self.size = self.status.st_size
        self.settled = settled_stamp(self.status)
        self.md5s: List[str] = []
        self.content: Optional[bytes] = None
        """A one-part file's bytes. They are read once, so a busy log has little time to change."""
        self._workers = workers

    def hash(self, part_size: int) -> Checksum:
        spans = checksums.spans(self.size, part_size)
        if len(spans) == 1:
            self.content = b"".join(self.read(spans[0]))
            self.md5s = [checksums.md5([self.content])]
            return Checksum(self.md5s[0], part_size)
        self.md5s, crcs = [""] * len(spans), [0] * len(spans)

        def work(index: int) -> None:
            def chunks() -> Iterator[bytes]:
                for chunk in self.read(spans[index]):
                    crcs[index] = checksums.extend_crc32(chunk, crcs[index])
                    yield chunk

            with self._workers.slot:
                self.md5s[index] = checksums.md5(chunks())

        self._workers.each(work, range(len(spans)))
        quick = checksums.chained(["{:08x}".format(crc) for crc in crcs])
        return Checksum(checksums.chained(self.md5s), part_size, quick)

    def read(self, span: Span) -> Iterator[bytes]:
        count = 0
        with on_disk(self.path):
            for chunk in checksums.read(self.descriptor, span, self._workers.check):
                self.check()
                count += len(chunk)
                yield chunk
        if count != span.size:
            raise changed(self.path)

    def send(self, span: Span, peer: socket.socket) -> None:
        """Send a span to a socket. Send its MD5 too: the kernel may read after this returns."""
        sent = 0 if isinstance(peer, ssl.SSLSocket) else self._send_uncopied(span, peer)
        for chunk in self.read(Span(span.number, span.start + sent, span.size - sent)):
            peer.sendall(chunk)

    def _send_uncopied(self, span: Span, peer: socket.socket) -> int:
        """Send by sendfile, and return the count. Copying the rest shows what failed, if any."""
        sent, room, timeout = 0, select.poll(), peer.gettimeout()
        room.register(peer, select.POLLOUT)
        while sent < span.size:
            if not room.poll(timeout and timeout * 1000):
                raise socket.timeout("timed out")
            self.check()
            try:
                count = os.sendfile(
                    peer.fileno(), self.descriptor, span.start + sent, span.size - sent
                )
            except OSError:
                break
            if not count:
                break
            sent += count
        return sent

    def check(self) -> None:
        self._workers.check()
        if stamp(os.fstat(self.descriptor)) != stamp(self.status):
            raise changed(self.path)

    def check_part(self, span: Span, chunks: Iterable[bytes]) -> None:
        """Raise Changed if a part's MD5 differs. A write through mmap may not change mtime."""
        if checksums.md5(chunks) != self.md5s[span.number - 1]:
            raise changed(self.path)


def changed(path: str) -> Changed:
    return Changed(path, "changed while it was read", "Push it again once it is written.")
