"""Whether a file on this machine has the content of an object."""

from typing import List

from trainops_store import checksums
from trainops_store.address import Address
from trainops_store.bucket import Bucket
from trainops_store.checksums import Checksum, Span
from trainops_store.errors import StoreError, Unreachable


def parts_of(bucket: Bucket, address: Address, size: int, checksum: Checksum) -> List[Span]:
    """The spans that the checksum was made of, or none if the store will not tell.

    Another tool's ETag gives only their number, so the store is asked for their sizes.
    """
    if checksum.part_size:
        return checksum.spans(size)
    count = int(checksum.value.partition("-")[2])
    sizes = [0] * min(count, checksums.MOST_PARTS)

    def ask(index: int) -> None:
        with bucket.workers.slot:
            sizes[index] = int(bucket.head(address, index + 1).get("content-length", 0))

    try:
        bucket.workers.each(ask, range(len(sizes)))
    except Unreachable:
        raise
    except StoreError:
        return []
    spans, start = [], 0
    for number, length in enumerate(sizes, 1):
        spans.append(Span(number, start, length))
        start += length
    return spans if start == size else []


def is_same(bucket: Bucket, address: Address, descriptor: int, size: int) -> bool:
    """Whether a file matches an object of the same size. False if it has no checksum."""
    checksum = bucket.checksum(bucket.head(address))
    spans = parts_of(bucket, address, size, checksum) if checksum else []
    if not (checksum and spans):
        return False
    return checksum.matches(checksums.md5s_of(descriptor, spans, bucket.workers))
