"""One object, fetched in ranges into a partial file that gets its name only once it is checked."""

import itertools
import os
import re
import threading
from contextlib import suppress
from typing import Dict, Iterator, List

from trainops_store import checksums, comparing
from trainops_store.address import Address
from trainops_store.bucket import Bucket, Item, etag_in
from trainops_store.checksums import PART_SIZE, Span
from trainops_store.errors import Changed, Corrupt, Unsuitable, on_disk
from trainops_store.files import partial_of
from trainops_store.http_client import Headers
from trainops_store.journal import Journal, open_locked, write_all
from trainops_store.reserving import reserve
from trainops_store.stats import Stats
from trainops_store.workers import CONCURRENCY

PARTIALS = "partials"
"""A journal table. By path, the ETag of the object that is partly downloaded there."""
MOST_PARTS_A_REQUEST = 8


class _Advanced(Exception):
    """A request broke off after some of its parts, so its next try should be for the rest only."""


class _Body:
    """An answer's chunks, cut where parts end."""

    def __init__(self, chunks: Iterator[memoryview]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def take(self, size: int) -> Iterator[memoryview]:
        while size:
            chunk = self._rest or next(self._chunks, memoryview(b""))
            if not chunk:
                return
            self._rest = chunk[size:]
            yield chunk[:size]
            size -= min(size, len(chunk))


class Download:
    def __init__(
        self, bucket: Bucket, journal: Journal, address: Address, item: Item, path: str
    ) -> None:
        self._bucket = bucket
        self._journal = journal
        self._address = address
        self._item = item
        self._path = path
        self._headers: Headers = {}
        self._sums: Dict[Span, str] = {}
        """Each range's checksum: a CRC-32 if the object has those to compare, or else an MD5."""
        self._write_lock = threading.Lock()
        """Serializes writes: the kernel lets one thread write a file, and the others would spin."""

    def run(self, stats: Stats) -> os.stat_result:
        partial = partial_of(self._path)
        descriptor = open_locked(partial)
        try:
            self._fill(descriptor, stats)
            os.ftruncate(descriptor, self._item.size)
            is_verified = self._verify(descriptor)
            if os.path.lexists(self._path):
                os.fsync(descriptor)  # The old content must not go before the new is safe.
            os.close(os.dup(descriptor))  # NFS reports a full disk only when a file is closed.
            os.replace(partial, self._path)
            status = os.fstat(descriptor)
        except BaseException as error:
            if isinstance(error, (Changed, Corrupt)) or self._item.size <= PART_SIZE:
                discard(self._journal, self._path)
            raise
        finally:
            os.close(descriptor)
        _forget(self._journal, self._path)
        stats.add(unverified=not is_verified)
        return status

    def _fill(self, descriptor: int, stats: Stats) -> None:
        spans = checksums.spans(self._item.size, PART_SIZE)
        if self._journal.get(PARTIALS, self._path) != [self._item.etag, self._item.size]:
            self._journal.clear(_ranges(self._path))
            if os.fstat(descriptor).st_size:  # ext4 flushes a truncated file when it is closed.
                os.ftruncate(descriptor, 0)
            self._journal.set(PARTIALS, self._path, [self._item.etag, self._item.size])
        if len(spans) > 1:
            reserve(descriptor, self._item.size)

        def fetch(group: List[Span]) -> None:
            with self._bucket.workers.slot:
                for span in group:
                    self._recover(descriptor, span, stats)
                while any(span not in self._sums for span in group):
                    rest = itertools.dropwhile(self._sums.__contains__, group)
                    missing = list(itertools.takewhile(lambda span: span not in self._sums, rest))
                    with suppress(_Advanced):
                        self._fetch(descriptor, missing, stats)

        # Longer requests cost the store less, but every worker should have two.
        count = max(1, min(len(spans) // (2 * CONCURRENCY), MOST_PARTS_A_REQUEST))
        self._bucket.workers.each(
            fetch, (spans[i : i + count] for i in range(0, len(spans), count))
        )

    def _recover(self, descriptor: int, span: Span, stats: Stats) -> None:
        """Keep a part that an earlier pull wrote. After a power cut, the journal may be wrong."""
        noted = self._journal.get(_ranges(self._path), str(span.number))
        digest = checksums.crc32 if noted and len(noted) == 8 else checksums.md5
        if noted and digest(checksums.read(descriptor, span, self._bucket.workers.check)) == noted:
            self._sums[span] = noted
            stats.add(span.size)

    def _fetch(self, descriptor: int, parts: List[Span], stats: Stats) -> None:
        """Fetch adjacent parts in one request, and note each as it arrives."""
        whole = parts[0]._replace(size=sum(span.size for span in parts))
        is_whole = whole.size == self._item.size
        wanted = "{}-{}".format(whole.start, whole.start + whole.size - 1)

        def written(body: _Body, span: Span) -> Iterator[memoryview]:
            position = span.start
            for chunk in body.take(span.size):
                with self._write_lock, on_disk(self._path):
                    write_all(descriptor, chunk, position)
                position += len(chunk)
                yield chunk
            if position != span.start + span.size or (span == parts[-1] and any(body.take(1))):
                raise Corrupt(self._address, "did not arrive at its size", "Run the command again.")

        def sink(headers: Headers, chunks: Iterator[memoryview]) -> None:
            if parts[0] in self._sums:
                raise _Advanced
            if not self._is_same_object(headers):
                raise Changed(self._address, "changed while it was read", "Run the command again.")
            if not (is_whole or "content-range" in headers):
                remedy = "Check trainops_store_endpoint, and any proxy on the way."
                raise Unsuitable(self._address, "came whole when a range was asked for", remedy)
            if not (is_whole or wanted in re.findall(r"\d+-\d+", headers["content-range"])):
                raise Corrupt(self._address, "came in the wrong range", "Run the command again.")
            self._headers = headers
            checksum, body = self._bucket.checksum(headers), _Body(chunks)
            digest = checksums.crc32 if checksum and checksum.crcs else checksums.md5
            for span in parts:
                self._sums[span] = digest(written(body, span))
                if not is_whole:
                    self._journal.set(_ranges(self._path), str(span.number), self._sums[span])
                stats.add(span.size, received=span.size)

        self._bucket.get(self._address, self._item.etag, None if is_whole else whole, sink)

    def _is_same_object(self, headers: Headers) -> bool:
        # US3 promises little of its ETags, so there an answer is compared only to earlier ones.
        is_firm = self._bucket.rules.checks_md5
        expected = self._item.etag if is_firm else etag_in(self._headers or headers)
        size = headers.get("content-range", headers.get("content-length", "")).rpartition("/")[2]
        is_same_size = size in ("", "*", str(self._item.size))
        return is_same_size and etag_in(headers).lower() in ("", expected.lower())

    def _verify(self, descriptor: int) -> bool:
        headers = self._headers or self._bucket.head(self._address)
        checksum = self._bucket.checksum(headers)
        if checksum is None:
            return False
        sums = [each for _, each in sorted(self._sums.items())]
        if checksums.chained(sums) in (checksum.crcs, checksum.value) or sums == [checksum.value]:
            return True
        # Its parts may not be our ranges.
        spans = comparing.parts_of(self._bucket, self._address, self._item.size, checksum)
        if spans and not checksum.matches(
            checksums.md5s_of(descriptor, spans, self._bucket.workers)
        ):
            remedy = "Nothing was replaced. Run the command again; if that fails, push it again."
            raise Corrupt(self._address, "does not match its checksum", remedy)
        return bool(spans)


def discard(journal: Journal, path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(partial_of(path))
    _forget(journal, path)


def _forget(journal: Journal, path: str) -> None:
    journal.clear(_ranges(path))
    journal.set(PARTIALS, path, None)


def _ranges(path: str) -> str:
    return "ranges of " + path
