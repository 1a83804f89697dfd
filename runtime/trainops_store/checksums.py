"""How content is cut into parts, and the checksum that is made of theirs."""

import hashlib
import os
import re
import sys
from typing import Callable, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Union

from trainops_store.workers import Workers

try:  # The same values in a quarter of the time. The toolkit has it, and a job's Python need not.
    from zlib_ng import zlib_ng as zlib
except ImportError:
    import zlib  # type: ignore[no-redef,unused-ignore]

Bytes = Union[bytes, memoryview]
extend_crc32: Callable[[Bytes, int], int] = zlib.crc32

PART_SIZE = 8 * 2**20
"""The only size that US3 takes. The AWS tools use it too, so their ETags equal ours."""
MOST_PARTS = 10000
CHUNK = 2**20
"""Bytes read at a time. It is large because each read and each hash waits for the GIL."""
HEADER = "x-amz-meta-trainops-checksum"


class Span(NamedTuple):
    number: int
    start: int
    size: int


class Checksum(NamedTuple):
    """A checksum in the form of an S3 ETag: an MD5, or the MD5 of the parts' MD5s and a count."""

    value: str
    part_size: int
    crcs: str = ""
    """The parts' CRC-32s, chained like the MD5s. A pull checks these in a fifth of the time."""

    def __str__(self) -> str:
        return "{}/{}/{}".format(*self).rstrip("/")

    def spans(self, size: int) -> List[Span]:
        return spans(size, self.part_size if "-" in self.value else size)

    def matches(self, md5s: Sequence[str]) -> bool:
        return self.value == (chained(md5s) if "-" in self.value else md5s[0])


def parse(text: str) -> Optional[Checksum]:
    found = re.fullmatch(r"([0-9a-f]{32}(?:-\d+)?)/([1-9]\d{5,})/?(.*)", text)
    return Checksum(found.group(1), int(found.group(2)), found.group(3)) if found else None


def chained(md5s: Sequence[str]) -> str:
    return "{}-{}".format(md5(map(bytes.fromhex, md5s)), len(md5s))


def md5(chunks: Iterable[Bytes]) -> str:
    # Hosts in FIPS mode refuse MD5 unless they are told what it is for.
    options = {"usedforsecurity": False} if sys.version_info >= (3, 9) else {}
    digest = hashlib.md5(b"", **options)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def crc32(chunks: Iterable[Bytes]) -> str:
    value = 0
    for chunk in chunks:
        value = extend_crc32(chunk, value)
    return "{:08x}".format(value)


def part_size_for(size: int) -> int:
    part_size = PART_SIZE
    while size > part_size * MOST_PARTS:
        part_size *= 2
    return part_size


def spans(size: int, part_size: int) -> List[Span]:
    """Cut a size into parts. An empty file has one part of no bytes."""
    starts = range(0, size, part_size) if size else range(1)
    return [Span(n, start, min(part_size, size - start)) for n, start in enumerate(starts, 1)]


def read(descriptor: int, span: Span, check: Callable[[], None]) -> Iterator[bytes]:
    """Yield a span of a file in chunks, stopping early if the file ends."""
    position, end = span.start, span.start + span.size
    while position < end:
        check()
        chunk = os.pread(descriptor, min(CHUNK, end - position), position)
        if not chunk:
            return
        position += len(chunk)
        yield chunk


def md5s_of(descriptor: int, parts: Sequence[Span], workers: Workers) -> List[str]:
    found = {}

    def work(span: Span) -> None:
        with workers.slot:
            found[span] = md5(read(descriptor, span, workers.check))

    workers.each(work, parts)
    return [found[span] for span in parts]
