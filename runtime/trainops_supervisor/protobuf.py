"""Protobuf's wire format, as far as summaries and checkpoints need it."""

import mmap
from typing import Iterator, Tuple, Union

VARINT, FIXED_64, DELIMITED, FIXED_32 = 0, 1, 2, 5

Data = Union[bytes, mmap.mmap]


def fields(message: bytes) -> Iterator[Tuple[int, bytes]]:
    """Yield each field's number and bytes. An integer is eight, little-endian."""
    for number, kind, start, end in spans(message, 0, len(message)):
        if kind == VARINT:
            yield number, (varint(message, start)[0] % (1 << 64)).to_bytes(8, "little")
        else:
            yield number, message[start:end]


def spans(data: Data, at: int, end: int) -> Iterator[Tuple[int, int, int, int]]:
    """Yield each field's number, kind, start and end. Raises ValueError or IndexError."""
    while at < end:
        key, start = varint(data, at)
        kind = key & 7
        if kind == VARINT:
            at = varint(data, start)[1]
        elif kind == DELIMITED:
            size, start = varint(data, start)
            at = start + size
        elif kind in (FIXED_32, FIXED_64):
            at = start + (4 if kind == FIXED_32 else 8)
        else:
            raise ValueError("not protobuf")
        if at > end:
            raise ValueError("a field is cut short")
        yield key >> 3, kind, start, at


def varint(data: Data, at: int) -> Tuple[int, int]:
    """Return the integer at an offset, and the offset after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("not protobuf")
